// Package testserver starts real servers for tests and benchmarks: Redis,
// PostgreSQL, MariaDB, ZooKeeper and etcd, on free loopback ports and in temporary
// folders.
//
// A server lasts until the end of the test that started it, or under [Share]
// until the test binary exits. Even a binary that is killed leaves no server
// and no folder behind.
//
// A test whose server is not installed is skipped. With
// LOCKGEN_REQUIRE_SERVERS set, as by make test, it fails. A package that uses
// servers calls [Main], so that a busy machine does not fail its tests.
package testserver

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"
)

// Share returns a function that calls start the first time and gives every
// caller the result. The servers outlive the test that happened to be first.
//
//	var redis = testserver.Share(func(tb testing.TB) *testserver.Redis {
//		return testserver.StartRedis(tb)
//	})
func Share[T any](start func(testing.TB) T) func(testing.TB) T {
	var (
		mu     sync.Mutex
		shared *T
		owner  = new(longLivedTB)
	)
	return func(tb testing.TB) T {
		tb.Helper()
		mu.Lock()
		defer mu.Unlock() // start may skip or fail; the next caller then tries again
		if shared == nil {
			owner.TB = tb
			shared = new(start(owner))
		}
		return *shared
	}
}

// A longLivedTB is a test whose clean-ups never run. It keeps them, so that the
// garbage collector does not close what they refer to.
type longLivedTB struct {
	testing.TB
	kept []func()
}

func (l *longLivedTB) Cleanup(f func()) { l.kept = append(l.kept, f) }

// Program returns the path of an installed program. It looks on PATH and then
// in the folders that match the patterns, and calls [Missing] if there is none.
func Program(tb testing.TB, name string, patterns ...string) string {
	tb.Helper()
	candidates := []string{name}
	for _, pattern := range patterns {
		candidates = append(candidates, newestFirst(filepath.Join(pattern, name))...)
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	Missing(tb, name)
	return ""
}

// Missing ends a test that needs something which is not installed: with a
// skip, or under make test with a failure.
func Missing(tb testing.TB, what string) {
	tb.Helper()
	if strict() {
		tb.Fatalf("%s is not installed, and LOCKGEN_REQUIRE_SERVERS forbids skipping", what)
	}
	_, repeat := announced.LoadOrStore(what, true)
	if !repeat {
		tellTerminal("skipping the tests that need " + what + "; make test installs it")
	}
	tb.Skipf("skipped: %s is not installed; make test installs it", what)
}

var announced sync.Map // of what is missing

// strict reports whether skipping and repeating tests is forbidden.
func strict() bool { return os.Getenv("LOCKGEN_REQUIRE_SERVERS") != "" }

// tellTerminal writes past go test, which without -v shows nothing that a passing
// package prints.
func tellTerminal(line string) {
	terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0)
	if err != nil {
		return
	}
	defer terminal.Close()
	fmt.Fprintf(terminal, "%s: %s\n", filepath.Base(os.Args[0]), line)
}

func newestFirst(pattern string) []string {
	paths, _ := filepath.Glob(pattern) // a malformed pattern matches nothing
	slices.Reverse(paths)
	return paths
}

// waitLimit bounds every wait for a server. It is long because it only matters
// on a machine that is overloaded.
const waitLimit = 2 * time.Minute

// poll calls try until it returns nil, and otherwise returns its last error.
func poll(try func() error) error {
	for deadline := time.Now().Add(waitLimit); ; time.Sleep(20 * time.Millisecond) {
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatalf("testserver: %v", err)
	}
}
