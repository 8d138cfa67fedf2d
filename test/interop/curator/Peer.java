import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.TimeUnit;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessLock;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessReadWriteLock;
import org.apache.curator.framework.recipes.locks.InterProcessSemaphoreMutex;
import org.apache.curator.retry.RetryNTimes;

/**
 * A Java service for the Go tests to contend with. It answers each line of its input, whose
 * fields are separated by tabs, with true or false:
 *
 * <pre>
 * acquire KIND PATH MILLISECONDS
 * release
 * count PATH FILE TIMES    adds one to the number in FILE, under the mutex, TIMES times
 * </pre>
 */
public class Peer {
    private final CuratorFramework client;
    private InterProcessLock held;

    private Peer(CuratorFramework client) {
        this.client = client;
    }

    public static void main(String[] args) throws Exception {
        try (var client = CuratorFrameworkFactory.newClient(args[0], new RetryNTimes(5, 200))) {
            client.start();
            client.blockUntilConnected();
            var peer = new Peer(client);
            var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
            for (String line; (line = input.readLine()) != null; ) {
                System.out.println(peer.obey(line.split("\t")));
            }
        }
    }

    private boolean obey(String[] fields) throws Exception {
        switch (fields[0]) {
            case "acquire":
                held = lock(fields[1], fields[2]);
                return held.acquire(Long.parseLong(fields[3]), TimeUnit.MILLISECONDS);
            case "release":
                held.release();
                return true;
            case "count":
                count(lock("mutex", fields[1]), Path.of(fields[2]), Integer.parseInt(fields[3]));
                return true;
            default:
                throw new IllegalArgumentException(fields[0]);
        }
    }

    private InterProcessLock lock(String kind, String path) {
        switch (kind) {
            case "mutex":
                return new InterProcessMutex(client, path);
            case "read":
                return new InterProcessReadWriteLock(client, path).readLock();
            case "write":
                return new InterProcessReadWriteLock(client, path).writeLock();
            case "semaphore":
                return new InterProcessSemaphoreMutex(client, path);
            default:
                throw new IllegalArgumentException(kind);
        }
    }

    private static void count(InterProcessLock lock, Path file, int times) throws Exception {
        for (int i = 0; i < times; i++) {
            lock.acquire();
            try {
                int n = Integer.parseInt(Files.readString(file));
                Thread.sleep(1);
                Files.writeString(file, Integer.toString(n + 1));
            } finally {
                lock.release();
            }
        }
    }
}
