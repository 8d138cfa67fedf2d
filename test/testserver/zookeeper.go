package testserver

import (
	"encoding/binary"
	"fmt"
	"hash/adler32"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// ZooKeeper is one ZooKeeper server. It allows sessions of 0.4 s to 2 minutes,
// sweeps empty container nodes twice a second, and does not sync to disk.
type ZooKeeper struct{ *Server }

// StartZooKeeper starts a lone server, with further lines for zoo.cfg.
func StartZooKeeper(tb testing.TB, config ...string) *ZooKeeper {
	tb.Helper()
	z := newZooKeeper(tb, config)
	z.Restart(tb)
	return z
}

// An AgedNode is a persistent node that has had many children, and has none now.
type AgedNode struct {
	Path, Data   string
	NextSequence int32
}

// StartAgedZooKeeper starts a lone server with these nodes, parents first. No request
// sets a sequence counter, so it writes a transaction log for the server to replay.
func StartAgedZooKeeper(tb testing.TB, nodes ...AgedNode) *ZooKeeper {
	tb.Helper()
	const opCreate, opDelete, allPermissions = int32(1), int32(2), int32(31)
	log, zxid := append([]byte("ZKLG"), encodeJute(tb, int32(2), int64(0))...), int64(0)
	add := func(op int32, fields ...any) {
		zxid++
		entry := encodeJute(tb, append([]any{int64(1), int32(zxid), zxid, int64(0), op}, fields...)...)
		log = append(log, encodeJute(tb, int64(adler32.Checksum(entry)), string(entry), byte('B'))...)
	}
	for _, n := range nodes {
		add(opCreate, n.Path, n.Data, int32(1), allPermissions, "world", "anyone", false, int32(-1))
		add(opCreate, n.Path+"/last", "", int32(1), allPermissions, "world", "anyone", false, n.NextSequence)
		add(opDelete, n.Path+"/last")
	}
	z := newZooKeeper(tb, []string{"snapshot.trust.empty=true"})
	check(tb, os.Mkdir(z.path("version-2"), 0o700))
	z.write(tb, "version-2/log.1", string(log))
	z.Restart(tb)
	return z
}

// encodeJute writes numbers, booleans and strings in ZooKeeper's wire format.
func encodeJute(tb testing.TB, fields ...any) (data []byte) {
	tb.Helper()
	for _, field := range fields {
		if text, ok := field.(string); ok {
			data, field = binary.BigEndian.AppendUint32(data, uint32(len(text))), []byte(text)
		}
		var err error
		data, err = binary.Append(data, binary.BigEndian, field)
		check(tb, err)
	}
	return data
}

// Ensemble is three ZooKeeper servers.
type Ensemble struct {
	Servers []*ZooKeeper
}

// StartEnsemble starts three servers, and returns once they have a leader.
func StartEnsemble(tb testing.TB, config ...string) *Ensemble {
	tb.Helper()
	const size = 3
	config = slices.Clone(config)
	for id := 1; id <= size; id++ {
		config = append(config, fmt.Sprintf("server.%d=%s:%d:%d", id, host, FreePort(tb), FreePort(tb)))
	}
	e := new(Ensemble)
	for id := 1; id <= size; id++ {
		z := newZooKeeper(tb, config)
		z.write(tb, "myid", fmt.Sprint(id))
		z.launch(tb)
		e.Servers = append(e.Servers, z)
	}
	for _, z := range e.Servers {
		z.awaitReady(tb)
	}
	return e
}

// Addrs lists the addresses of the servers.
func (e *Ensemble) Addrs() (addrs []string) {
	for _, z := range e.Servers {
		addrs = append(addrs, z.Addr)
	}
	return addrs
}

// Leader waits until one of the servers leads, and returns it.
func (e *Ensemble) Leader(tb testing.TB) (leader *ZooKeeper) {
	tb.Helper()
	check(tb, poll(func() (err error) {
		for _, leader = range e.Servers {
			if err = leader.reports("Mode: leader"); err == nil {
				break
			}
		}
		return err
	}))
	return leader
}

// Command sends a four-letter command, such as mntr, and returns the answer.
func (z *ZooKeeper) Command(word string) (string, error) {
	conn, err := net.Dial("tcp", z.Addr)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(2 * time.Second)); err != nil {
		return "", err
	}
	if _, err := io.WriteString(conn, word); err != nil {
		return "", err
	}
	answer, err := io.ReadAll(conn)
	return string(answer), err
}

func (z *ZooKeeper) reports(want string) error {
	status, err := z.Command("srvr")
	if err == nil && !strings.Contains(status, want) {
		err = fmt.Errorf("the status of %s lacks %q: %s", z.Addr, want, status)
	}
	return err
}

func newZooKeeper(tb testing.TB, config []string) *ZooKeeper {
	tb.Helper()
	classPath := zooKeeperClassPath(tb)
	java := Program(tb, "java", "/opt/homebrew/opt/openjdk/bin", "/usr/local/opt/openjdk/bin")

	z := &ZooKeeper{newServer(tb)}
	z.write(tb, "zoo.cfg", strings.Join(append([]string{
		"dataDir=" + z.Dir, "clientPortAddress=" + host, fmt.Sprint("clientPort=", z.Port),
		"tickTime=200", "initLimit=150", "syncLimit=25", "maxSessionTimeout=120000",
		"maxClientCnxns=0", "forceSync=no", "preAllocSize=1024",
		"admin.enableServer=false", "4lw.commands.whitelist=*",
	}, config...), "\n")+"\n")
	z.command = func() *exec.Cmd {
		return exec.Command(java, "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
			"-Dznode.container.checkIntervalMs=500", "-Dznode.container.maxPerMinute=6000000",
			"-cp", classPath, "org.apache.zookeeper.server.quorum.QuorumPeerMain", "zoo.cfg")
	}
	z.ready = func() error { return z.reports("Mode: ") }
	return z
}

// zooKeeperClassPath looks under $ZOOKEEPER_HOME, then where Debian and
// Homebrew put the jars.
func zooKeeperClassPath(tb testing.TB) string {
	tb.Helper()
	if home := os.Getenv("ZOOKEEPER_HOME"); home != "" {
		return filepath.Join(home, "lib", "*")
	}
	const debian = "/usr/share/java/zookeeper.jar" // its manifest names the rest
	if _, err := os.Stat(debian); err == nil {
		return debian
	}
	for _, prefix := range []string{"/opt/homebrew", "/usr/local", "/home/linuxbrew/.linuxbrew"} {
		if jars := newestFirst(prefix + "/opt/zookeeper/libexec/*.jar"); len(jars) > 0 {
			return strings.Join(jars, string(os.PathListSeparator))
		}
	}
	Missing(tb, "ZooKeeper")
	return ""
}
