//go:build go1.26

package storetest

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

const (
	// slack is added to every upper bound on time, for a busy machine.
	slack = time.Second

	// waitLimit is how long a case waits for what must happen. It is far below
	// longLease, so a key that is free by then has not merely expired.
	waitLimit = 15 * time.Second
	longLease = time.Minute

	// key is the key of cases that need only one.
	key = "order:1001"
)

// A world is one case's backend and processes.
type world struct {
	*testing.T
	Harness
	backend   Backend
	processes []*process
	operator  *process
}

func newWorld(t *testing.T, h Harness) *world {
	w := &world{T: t, Harness: h, backend: h.NewBackend(t)}
	w.labelGoroutines()
	t.Cleanup(w.wantNoGoroutines) // runs after the stores are closed
	return w
}

// operatorStore returns the store through which the case inspects keys. The first
// call opens it.
func (w *world) operatorStore() driver.Store {
	if w.operator == nil {
		w.operator = w.process()
	}
	return w.operator.opened
}

func (w *world) hasInspector() bool {
	_, ok := w.operatorStore().(driver.Inspector)
	return ok
}

// inspector skips the rest of the case if the store has none.
func (w *world) inspector() driver.Inspector {
	w.Helper()
	if !w.hasInspector() {
		w.Skip("the store is not a driver.Inspector")
	}
	return w.operatorStore().(driver.Inspector)
}

func (w *world) inspect(key string) driver.Lock {
	w.Helper()
	state, err := w.inspector().Lock(w.Context(), key)
	w.must("inspecting a key", err)
	return state
}

// evictHolder deletes the only hold on key without telling its owner.
func (w *world) evictHolder(key string) {
	w.Helper()
	holders := w.inspect(key).Holders
	if len(holders) != 1 {
		w.Fatalf("the holders of %q are %+v, want one", key, holders)
	}
	if held, err := w.inspector().Evict(w.Context(), key, holders[0].Owner); err != nil || !held {
		w.Fatalf("Evict = %v, %v; want true", held, err)
	}
}

// awaitQueue waits until n claims are queued for key in the store.
func (w *world) awaitQueue(key string, n int) {
	w.Helper()
	if !w.hasInspector() {
		time.Sleep(500 * time.Millisecond) // the queue cannot be seen, so the claims get time to join it
		return
	}
	w.eventually(func() error {
		if got := w.inspect(key).Waiters; got != n {
			return fmt.Errorf("%d claims wait for %q, want %d", got, key, n)
		}
		return nil
	})
}

func (w *world) wantNothingLeft() {
	w.Helper()
	if w.backend.Leftovers == nil && !w.hasInspector() {
		w.Fatal("a store that is not a driver.Inspector needs Backend.Leftovers")
	}
	for _, p := range w.processes {
		p.link.Heal()
		p.stop()
	}
	w.eventually(func() error {
		left, err := w.leftovers()
		if len(left) > 0 {
			return fmt.Errorf("left in the backend: %.80q", left)
		}
		return err
	})
}

func (w *world) leftovers() (keys []string, err error) {
	if w.backend.Leftovers != nil {
		return w.backend.Leftovers(w.Context())
	}
	for state, err := range w.inspector().AllLocks(w.Context()) {
		if err != nil {
			return nil, err
		}
		keys = append(keys, state.Key)
	}
	return keys, nil
}

func (w *world) eventually(check func() error) {
	w.Helper()
	for deadline := time.Now().Add(waitLimit); ; time.Sleep(20 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			w.Fatalf("after %v: %v", waitLimit, err)
		}
	}
}

func (w *world) must(what string, err error) {
	w.Helper()
	w.want(what, err, nil)
}

func (w *world) want(what string, err, want error) {
	w.Helper()
	if !errors.Is(err, want) {
		w.Fatalf("%s: got error %v, want %v", what, err, want)
	}
}

// within checks that no more than limit has passed since start.
func (w *world) within(what string, start time.Time, limit time.Duration) {
	w.Helper()
	if took := time.Since(start); took > limit+slack {
		w.Errorf("%s took %v, want at most %v", what, took, limit)
	}
}

// awaitEnd waits for a body's context to end, and returns the cause.
func (w *world) awaitEnd(body context.Context) error {
	w.Helper()
	select {
	case <-body.Done():
	case <-time.After(w.ShortLease + waitLimit):
		w.Fatal("the body was never cancelled")
	}
	return context.Cause(body)
}
