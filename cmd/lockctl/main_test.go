package main

import (
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/test/testserver"
)

// TestMain makes the test binary stand in for lockctl, and for its killer process.
func TestMain(m *testing.M) {
	if os.Getenv("BE_LOCKCTL") != "" {
		main()
	}
	testserver.Main(m)
}

// testTimeout only matters on an overloaded machine, or in a test that fails.
const testTimeout = time.Minute

var sharedRedis = testserver.Share(func(tb testing.TB) *testserver.Redis {
	return testserver.StartRedis(tb, testserver.RedisConfig("appendonly yes"))
})

// A process is a running lockctl.
type process struct {
	*exec.Cmd
	t              *testing.T
	stdin          io.WriteCloser
	stdout, stderr output
}

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func environment(url string) []string {
	return append(os.Environ(), "BE_LOCKCTL=1", "GORACE=atexit_sleep_ms=0", "LOCKCTL_URL="+url, "LOCKCTL_RECORDS_URL=")
}

func start(t *testing.T, url string, args ...string) *process {
	t.Helper()
	p := &process{t: t, Cmd: exec.CommandContext(t.Context(), os.Args[0], args...)}
	p.Env, p.Stdout, p.Stderr, p.WaitDelay = environment(url), &p.stdout, &p.stderr, testTimeout
	var err error
	p.stdin, err = p.StdinPipe()
	check(t, err)
	check(t, p.Start())
	return p
}

// lockctl runs a command with nothing on its input, and checks its status.
func lockctl(t *testing.T, status int, url string, args ...string) *process {
	t.Helper()
	return start(t, url, args...).answer("").exits(status)
}

func (p *process) answer(text string) *process {
	_, _ = io.WriteString(p.stdin, text) // it may exit without asking
	_ = p.stdin.Close()
	return p
}

// exits also waits for all that has inherited the output.
func (p *process) exits(status int) *process {
	p.t.Helper()
	began := time.Now()
	timeout := time.AfterFunc(3*testTimeout, func() { _ = p.Process.Kill() })
	defer timeout.Stop()
	err := p.Wait()
	if got := p.ProcessState.ExitCode(); got != status {
		p.t.Fatalf("lockctl %q: status %d after %v, want %d (%v)\n%s", p.Args[1:], got, time.Since(began), status, err, p.printed())
	}
	return p
}

func (p *process) printed() string { return p.stdout.String() + p.stderr.String() }

func (p *process) says(texts ...string) *process {
	p.t.Helper()
	for _, text := range texts {
		if !strings.Contains(p.printed(), text) {
			p.t.Errorf("lockctl %q does not say %q:\n%s", p.Args[1:], text, p.printed())
		}
	}
	return p
}

func (p *process) omits(texts ...string) *process {
	p.t.Helper()
	for _, text := range texts {
		if strings.Contains(p.printed(), text) {
			p.t.Errorf("lockctl %q says %q:\n%s", p.Args[1:], text, p.printed())
		}
	}
	return p
}

func (p *process) awaits(text string) *process {
	p.t.Helper()
	eventually(p.t, "lockctl says "+text, func() bool { return strings.Contains(p.printed(), text) })
	return p
}

// result is the JSON as a script would read it.
type result struct {
	Version int
	Holders []struct {
		Key, Mode, Host, Name, Owner string
		PID, Waiters                 int
		Age                          float64 `json:"age_seconds"`
		LeaseLeft                    float64 `json:"lease_left_seconds"`
	}
	Records []struct{ Key, State, Name string }
}

func (p *process) result() (r result) {
	p.t.Helper()
	check(p.t, json.Unmarshal([]byte(p.stdout.String()), &r))
	if r.Version != 1 {
		p.t.Errorf("version %d", r.Version)
	}
	return r
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out before %s", what)
		}
	}
}

func newManager(t *testing.T, store driver.Store, opts ...lock.Option) *lock.Manager {
	m := lock.NewManager(store, append(opts, lock.WithLogger(slog.New(slog.DiscardHandler)))...)
	t.Cleanup(func() { _ = m.Close() })
	return m
}

// hold takes key, at most until the test ends.
func hold(t *testing.T, m *lock.Manager, key string, mode lock.Mode) *lock.Hold {
	t.Helper()
	h, err := m.Acquire(t.Context(), lock.Call{Name: "Orders.Pay", Key: key, Mode: mode, Wait: testTimeout, Lease: lock.Watchdog})
	check(t, err)
	t.Cleanup(func() { h.Release(nil) })
	return h
}

func TestHelp(t *testing.T) {
	t.Parallel()
	const url = "redis://:hunter2@127.0.0.1:1"
	usage := lockctl(t, 0, url, "-h")
	for _, c := range commands {
		usage.says(c.name + " " + c.operands)
		lockctl(t, 0, url, "-url", url, c.name, "-h").says("Usage: lockctl "+c.name, "-json").omits("hunter2")
	}
}

func TestBadUsage(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"":                                  "the command must be one of list, show",
		"redis://:hunter2@127.0.0.1 list":   "the command must be one of",
		"list":                              "no store: give -url",
		"list -bogus":                       "not defined: -bogus",
		"list a b":                          "usage: lockctl list",
		"show":                              "usage: lockctl show [flags] KEY",
		`show ""`:                           "a key has 1 to 1024 bytes",
		"show " + strings.Repeat("k", 1025): "this one has 1025",
		"release -yes k":                    "-yes needs -owner",
		"resolve k maybe":                   "KEY done|not-done",
		"run k true":                        "KEY -- COMMAND",
		"run -- echo hello":                 "KEY -- COMMAND",
		"run -wait 5 k -- true":             "missing unit",
		"run -lease 0 k -- true":            "at least 1ms",
	} {
		lockctl(t, exitUsage, "", strings.Fields(line)...).says(want).omits("hunter2")
	}
}
