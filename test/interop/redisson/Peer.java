import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import org.redisson.Redisson;
import org.redisson.api.RAtomicLong;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;

/**
 * A service that uses Redisson at its default settings, driven by the Go tests.
 * Its arguments are "single" or "cluster", and an address.
 */
public class Peer {
    private static RedissonClient redisson;

    public static void main(String[] args) throws Exception {
        Config config = new Config();
        if (args[0].equals("cluster")) {
            config.useClusterServers().addNodeAddress("redis://" + args[1]);
        } else {
            config.useSingleServer().setAddress("redis://" + args[1]);
        }
        redisson = Redisson.create(config);

        BufferedReader commands = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        try {
            for (String line; (line = commands.readLine()) != null; ) {
                System.out.println(run(line.split("\t")));
            }
        } catch (Exception e) {
            e.printStackTrace();
        }
        System.exit(0); // Redisson's threads would keep the JVM alive
    }

    private static Object run(String[] command) throws Exception {
        RLock lock = redisson.getLock(command[1]);
        switch (command[0]) {
            case "try":
                return lock.tryLock();
            case "lock":
                return lock.tryLock(20, TimeUnit.SECONDS);
            case "unlock":
                lock.unlock();
                return true;
            case "write":
                return redisson.getReadWriteLock(command[1]).writeLock().tryLock();
            case "force":
                return lock.forceUnlock();
            case "count":
                return count(lock, redisson.getAtomicLong(command[2]), Integer.parseInt(command[3]), Long.parseLong(command[4]));
            default:
                throw new IllegalArgumentException(command[0]);
        }
    }

    /** Has some threads add to the counter for a while, and returns how often they did. */
    private static long count(RLock lock, RAtomicLong counter, int threads, long millis) throws Exception {
        long end = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(millis);
        Callable<Long> worker = () -> {
            long turns = 0;
            for (; System.nanoTime() < end; turns++) {
                lock.lock();
                try {
                    long seen = counter.get();
                    Thread.sleep(1);
                    counter.set(seen + 1);
                } finally {
                    lock.unlock();
                }
            }
            return turns;
        };
        ExecutorService pool = Executors.newFixedThreadPool(threads);
        long turns = 0;
        for (Future<Long> result : pool.invokeAll(Collections.nCopies(threads, worker))) {
            turns += result.get();
        }
        pool.shutdown();
        return turns;
    }
}
