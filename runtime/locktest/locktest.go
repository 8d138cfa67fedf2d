// Package locktest is for the unit tests of a service that uses locks. It needs no
// server, and no test has to wait for a timeout.
//
// Give [Locks.Manager] to the generated constructor. Locks, records and tickets then
// work in memory, and a tx=true method runs without a database, so that its
// repositories can be mocks. The methods of [Locks] cause the failures that are
// hard to get from a real store.
//
// Under [lock.WithNamespace], the keys here are whole keys, such as "acme/order:1".
package locktest

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/lockgen/lockgen/runtime/internal/core"
	"github.com/lockgen/lockgen/runtime/lock"
)

// Locks is a manager, and the controls of its store. It is safe for concurrent use.
type Locks struct {
	*lock.Manager
	store *store

	mu       sync.Mutex
	taken    []string
	loseNext map[string]bool
}

// New returns locks that last until the end of the test, and log to it. The test
// fails if a key is still held then.
func New(tb testing.TB, opts ...lock.Option) *Locks {
	l := &Locks{store: newStore(), loseNext: map[string]bool{}}
	log := &testLog{tb: tb}
	l.Manager = lock.NewManager(l.store, slices.Concat([]lock.Option{
		lock.WithTransactions(l.store),
		lock.WithLogger(slog.New(slog.NewTextHandler(log, nil))),
		lock.WithObserver(observer{l}),
	}, opts)...)
	tb.Cleanup(func() {
		log.close()
		for _, call := range l.Snapshot() {
			if !call.Waiting && !call.Leader {
				tb.Errorf("locktest: %s still holds %q at the end of the test", call.Name, call.Keys)
			}
		}
		_ = l.Close() // never fails
	})
	return l
}

// Busy has another process hold key, until free is called. A call that wants the key
// fails at once, as it would at the end of its wait.
func (l *Locks) Busy(key string) (free func()) { return l.store.busy.add(key) }

// Down makes the store unreachable, until up is called. Calls fail at once with
// [lock.ErrUnavailable], or run their fallback.
func (l *Locks) Down() (up func()) { return l.store.down.add("") }

// Lose takes key away from the calls that hold it. By the time that Lose returns,
// their contexts have ended with the cause [lock.ErrLost]. Call it from a mock to
// lose the key at that point of the body. If nobody holds the key, the next call to
// take it loses it as its body starts.
func (l *Locks) Lose(key string) {
	l.mu.Lock()
	l.loseNext[key] = true
	l.mu.Unlock()
	l.loseIfDue(key)
}

func (l *Locks) loseIfDue(key string) {
	l.mu.Lock()
	due := l.loseNext[key]
	l.mu.Unlock()
	if !due {
		return
	}
	wasHeld := core.Lock.Lose(l.Manager, key)
	if wasHeld {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.loseNext, key)
	}
}

// Taken returns the keys that calls have taken since the last Taken, in the order in
// which their bodies started. The keys of one call are sorted.
func (l *Locks) Taken() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	taken := l.taken
	l.taken = nil
	return taken
}

// Transactions counts the tx=true transactions that have ended. A nested call is
// part of its caller's.
func (l *Locks) Transactions() (committed, rolledBack int) {
	return int(l.store.commits.Load()), int(l.store.rollbacks.Load())
}

// An observer keeps Observe out of the methods of Locks.
type observer struct{ *Locks }

func (o observer) Observe(_ context.Context, e lock.Event) {
	if e.Kind != lock.Acquired {
		return
	}
	for _, key := range e.Keys {
		// Package idempotency takes keys of its own, which no directive names.
		if !strings.HasPrefix(key, core.ReservedPrefix) && !strings.Contains(key, "/"+core.ReservedPrefix) {
			o.mu.Lock()
			o.taken = append(o.taken, key)
			o.mu.Unlock()
		}
		o.loseIfDue(key)
	}
}

// A testLog drops what comes after the end of its test, when Log would panic.
type testLog struct {
	mu sync.Mutex
	tb testing.TB
}

func (l *testLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tb != nil {
		l.tb.Log(strings.TrimSpace(string(line)))
	}
	return len(line), nil
}

func (l *testLog) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tb = nil
}
