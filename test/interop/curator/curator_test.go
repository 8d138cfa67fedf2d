//go:build interop

package curator

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/zkstore"
	"github.com/lockgen/lockgen/test/interop/internal/java"
	"github.com/lockgen/lockgen/test/testserver"
)

const (
	root = "/locks"

	// Waits in milliseconds, for the Java side.
	briefly   = "300"
	patiently = "60000"
)

// services are a Go and a Java service on one server.
type services struct {
	store *zkstore.Store
	locks *lock.Manager
	java  *java.Peer
}

func TestCurator(t *testing.T) {
	// The Go side has to make the counter's node anew in the midst of the contest.
	addr := testserver.StartAgedZooKeeper(t, testserver.AgedNode{Path: root},
		testserver.AgedNode{Path: root + "/counter", NextSequence: 2_000_000_000 - 10}).Addr
	store, err := zkstore.Connect([]string{addr}, zkstore.WithRoot(root))
	must(t, err)
	defer store.Close()
	s := services{store, lock.NewManager(store), java.Start(t, addr)}
	defer s.locks.Close()

	t.Run("the mutex waits for a Go writer", func(t *testing.T) { s.javaWaits(t, "order:1001") })
	t.Run("the mutex waits for a Go reader", func(t *testing.T) { s.javaWaits(t, "订单 7", lock.Shared()) })
	t.Run("the mutex waits for a Go permit", func(t *testing.T) { s.javaWaits(t, "exports", lock.Permits(2)) })
	t.Run("a Go permit waits for the mutex", func(t *testing.T) { s.goWaits(t, "imports", lock.Permits(2)) })
	t.Run("a Go writer waits for the mutex", func(t *testing.T) { s.goWaits(t, "order:1002") })
	t.Run("a Go reader waits for the mutex", func(t *testing.T) { s.goWaits(t, "order:1003", lock.Shared()) })
	t.Run("no update is lost between them", s.count)
	for _, kind := range []string{"read", "write", "semaphore"} {
		t.Run("the "+kind+" lock is not shared", func(t *testing.T) { s.notShared(t, kind) })
	}
}

func (s services) do(t *testing.T, key string, body func() error, options ...lock.CallOption) error {
	options = append([]lock.CallOption{lock.Wait(time.Minute)}, options...)
	return s.locks.Do(t.Context(), key, func(context.Context) error { return body() }, options...)
}

func nothing() error { return nil }

func (s services) awaitWaiter(t *testing.T, key string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		state, err := s.store.Lock(t.Context(), key)
		must(t, err)
		if len(state.Holders) == 1 && state.Waiters == 1 {
			return
		}
	}
	t.Fatalf("nobody came to wait for %q", key)
}

func (s services) javaWaits(t *testing.T, key string, options ...lock.CallOption) {
	must(t, s.do(t, key, func() error {
		s.java.Send(t, "acquire", "mutex", root+"/"+key, briefly)
		s.java.Expect(t, false)
		s.java.Send(t, "acquire", "mutex", root+"/"+key, patiently)
		s.awaitWaiter(t, key)
		return nil
	}, options...))
	s.java.Expect(t, true)
	s.java.Do(t, "release")
}

func (s services) goWaits(t *testing.T, key string, options ...lock.CallOption) {
	s.java.Do(t, "acquire", "mutex", root+"/"+key, patiently)
	if err := s.do(t, key, nothing, append(options, lock.Wait(time.Second))...); !errors.Is(err, lock.ErrBusy) {
		t.Fatalf("got %v, want busy", err)
	}
	entered := make(chan error, 1)
	go func() { entered <- s.do(t, key, nothing, options...) }()
	s.awaitWaiter(t, key)
	s.java.Do(t, "release")
	must(t, <-entered)
}

func (s services) count(t *testing.T) {
	const times = 200
	file := filepath.Join(t.TempDir(), "counter")
	must(t, os.WriteFile(file, []byte("0"), 0o600))
	read := func() int {
		text, err := os.ReadFile(file)
		must(t, err)
		n, err := strconv.Atoi(string(text))
		must(t, err)
		return n
	}

	s.java.Send(t, "count", root+"/counter", file, strconv.Itoa(times))
	last, turns := -1, 0
	for range times {
		must(t, s.do(t, "counter", func() error {
			n := read()
			if n != last {
				turns++
			}
			last = n + 1
			time.Sleep(time.Millisecond)
			return os.WriteFile(file, []byte(strconv.Itoa(last)), 0o600)
		}))
	}
	s.java.Expect(t, true)
	if got := read(); got != 2*times || turns < 2 {
		t.Errorf("counted to %d in %d turns, want %d in several", got, turns, 2*times)
	}
}

// notShared pins what the manual says of Curator's other locks.
func (s services) notShared(t *testing.T, kind string) {
	must(t, s.do(t, kind, func() error {
		s.java.Do(t, "acquire", kind, root+"/"+kind, patiently) // walks past the Go holder
		return nil
	}))
	if err := s.do(t, kind, nothing); !errors.Is(err, lock.ErrRefused) {
		t.Errorf("got %v, want a refusal", err)
	}
	s.java.Do(t, "release")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
