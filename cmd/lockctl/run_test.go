//go:build unix

package main

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/test/testserver"
)

func holders(t *testing.T, store driver.Inspector, key string) []driver.Holder {
	t.Helper()
	l, err := store.Lock(t.Context(), key)
	check(t, err)
	return l.Holders
}

func wantFree(t *testing.T, store driver.Inspector, key string) {
	t.Helper()
	if h := holders(t, store, key); len(h) > 0 {
		t.Errorf("%s is still held: %+v", key, h)
	}
}

// worker is a script whose own child ignores SIGTERM and reads its input until
// it is killed.
const worker = `trap 'echo terminated' TERM; sh -c 'trap "" TERM; echo ready; exec cat' <&3 & wait`

// startWorker returns a lockctl that runs worker, and a function that waits
// until the worker's child has gone.
func startWorker(t *testing.T, url string, flags ...string) (p *process, awaitDeath func()) {
	fifo := filepath.Join(t.TempDir(), "fifo")
	check(t, syscall.Mkfifo(fifo, 0o600))
	p = start(t, url, append(append([]string{"run"}, flags...), "k", "--", "sh", "-c", `exec 3<"$0"; `+worker, fifo)...)
	input, err := os.OpenFile(fifo, os.O_WRONLY, 0)
	check(t, err)
	t.Cleanup(func() { _ = input.Close() })
	p.awaits("ready")
	return p, func() {
		t.Helper()
		eventually(t, "the program's child has gone", func() bool {
			_, err := io.WriteString(input, ".")
			return errors.Is(err, syscall.EPIPE)
		})
	}
}

func TestRunPassesOnInputOutputAndStatus(t *testing.T) {
	t.Parallel()
	store, url := onRedis(t)
	p := start(t, url, "run", "--", "-k", "--", "sh", "-c", `cat; echo "$@" >&2; exit 3`, "sh", "-json", "--").answer("input").exits(3)
	if out, errs := p.stdout.String(), p.stderr.String(); out != "input" || errs != "-json --\n" {
		t.Errorf("stdout %q, stderr %q", out, errs)
	}
	wantFree(t, store, "-k")
	lockctl(t, 128+int(syscall.SIGKILL), url, "run", "k", "--", "sh", "-c", "kill -KILL $$")
	lockctl(t, exitNoProgram, url, "run", "-atleast=1h", "k", "--", "no-such-program").says("no-such-program")
	lockctl(t, exitCannotRun, url, "run", "k", "--", t.TempDir())
	wantFree(t, store, "k")
}

func TestRunRefusesBadPermits(t *testing.T) {
	t.Parallel()
	_, url := onRedis(t)
	lockctl(t, exitUsage, url, "run", "-permits=0", "k", "--", "true").says("from 1 to 1000")
	lockctl(t, exitUsage, url, "run", "-permits=2", "-read", "k", "--", "true").says("cannot be used with")
}

func TestRunsExcludeEachOtherWithRisingTokens(t *testing.T) {
	t.Parallel()
	_, url := onRedis(t)
	log := filepath.Join(t.TempDir(), "log")
	const script = `echo $LOCKCTL_FENCING_TOKEN >>"$0"; sleep 0.1; echo $LOCKCTL_FENCING_TOKEN >>"$0"`
	var runs []*process
	for range 4 {
		runs = append(runs, start(t, url, "run", "k", "-wait", "-1", "--", "sh", "-c", script, log))
	}
	for _, p := range runs {
		p.exits(0)
	}
	text, err := os.ReadFile(log)
	check(t, err)
	lines, last := strings.Fields(string(text)), int64(0)
	if len(lines) != 2*len(runs) {
		t.Fatalf("log: %q", lines)
	}
	for i := 0; i < len(lines); i += 2 {
		token, _ := strconv.ParseInt(lines[i], 10, 64)
		if token <= last || lines[i+1] != lines[i] {
			t.Fatalf("log: %q", lines)
		}
		last = token
	}
}

func TestRunOnABusyKey(t *testing.T) {
	t.Parallel()
	store, url := onRedis(t)
	hold(t, newManager(t, store), "k", lock.Read)
	lockctl(t, exitBusy, url, "run", "-wait=0", "k", "--", "echo", "it ran").says("somebody else holds k").omits("it ran")
	if p := lockctl(t, 0, url, "run", "-skip-if-busy", "k", "--", "echo", "it ran"); p.printed() != "" {
		t.Errorf("a skipped run printed %q", p.printed())
	}
	lockctl(t, 0, url, "run", "-read", "k", "--", "echo", "it ran").says("it ran")

	waiting := start(t, url, "run", "-wait=-1", "k", "--", "echo", "it ran")
	awaitWaiter(t, store, "k")
	check(t, waiting.Process.Signal(os.Interrupt))
	waiting.exits(128 + int(syscall.SIGINT)).omits("it ran")
	if l, err := store.Lock(t.Context(), "k"); err != nil || l.Waiters > 0 {
		t.Errorf("after the interrupt: %+v, %v", l, err)
	}
}

func TestRunAtLeast(t *testing.T) {
	t.Parallel()
	store, url := onRedis(t)
	lockctl(t, 0, url, "run", "-atleast=1h", "-name=nightly", "k", "--", "true")
	if h := holders(t, store, "k"); len(h) != 1 || h[0].Name != "nightly" || h[0].LeaseLeft < 50*time.Minute {
		t.Errorf("holders: %+v", h)
	}
}

// The shell dies at once, and leaves a child that is still tidying up.
func TestRunHoldsTheKeyUntilASignalledProgramHasFinished(t *testing.T) {
	t.Parallel()
	store, url := onRedis(t)
	const inner = `trap '"$0" show k; exit' TERM; echo ready; while :; do sleep 0.1; done`
	p := start(t, url, "run", "-name=tidy", "k", "--", "sh", "-c", `sh -c "$1" "$0"; echo unreachable`, os.Args[0], inner).awaits("ready")
	check(t, p.Process.Signal(syscall.SIGTERM))
	p.exits(128 + int(syscall.SIGTERM)).says(" tidy ").omits("unreachable")
	wantFree(t, store, "k")
}

func TestRunUnderNohup(t *testing.T) {
	t.Parallel()
	_, url := onRedis(t)
	cmd := exec.Command("nohup", os.Args[0], "run", "k", "--", "sh", "-c", "kill -HUP $PPID $$; echo alive")
	cmd.Env = environment(url)
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "alive") {
		t.Errorf("%v: %s", err, out)
	}
}

func TestRunStopsEverythingOnALoss(t *testing.T) {
	t.Parallel()
	store, url := onRedis(t)
	p, awaitDeath := startWorker(t, url, "-lease=6s", "-grace=3s")
	lockctl(t, 0, url, "release", "k", "-yes", "-owner", holders(t, store, "k")[0].Owner)
	awaitDeath()
	p.exits(exitLost).says("terminated", "lock was lost")
}

func TestRunStopsEverythingWhenTheStoreGoesSilent(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	p, awaitDeath := startWorker(t, "redis://"+server.Addr, "-lease=4s")
	server.Pause(t)
	awaitDeath()
	server.Resume(t)
	p.exits(exitLost).says("the lease ran out")
}

func TestALossOutranksTheProgramsSuccess(t *testing.T) {
	t.Parallel()
	_, url := onRedis(t)
	lockctl(t, exitLost, url, "run", "k", "--", "sh", "-c", `echo y | "$0" release k`, os.Args[0]).says("released k", "lock was lost")
}

func TestTheProgramDiesWithLockctl(t *testing.T) {
	t.Parallel()
	_, url := onRedis(t)
	p, awaitDeath := startWorker(t, url)
	check(t, p.Process.Kill())
	awaitDeath()
	p.exits(-1)
}

func TestRunLeavesADaemonAlone(t *testing.T) {
	t.Parallel()
	store, url := onRedis(t)
	proceed := filepath.Join(t.TempDir(), "proceed")
	const script = `(for i in $(seq 600); do [ -e "$0" ] && echo survived && break; sleep 0.1; done) & echo ready`
	p := start(t, url, "run", "k", "--", "sh", "-c", script, proceed).awaits("ready")
	eventually(t, "the key is free", func() bool { return len(holders(t, store, "k")) == 0 })
	time.Sleep(200 * time.Millisecond) // a killer process that was left running would kill the daemon in this time
	check(t, os.WriteFile(proceed, nil, 0o600))
	p.exits(0).says("survived")
}
