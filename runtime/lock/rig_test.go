//go:build go1.26

package lock_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/memstore"
)

// A rig is a manager on a store that can be broken, on a fake clock.
type rig struct {
	*testing.T
	*lock.Manager
	store *brittleStore

	mu     sync.Mutex
	events []lock.Event
	log    bytes.Buffer
}

func withRig(t *testing.T, test func(*rig), opts ...lock.Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New()
		r := &rig{T: t, store: &brittleStore{Store: store, Inspector: store}}
		r.store.monitor = driver.NewMonitor(r.store.ping)
		logger := slog.New(slog.NewTextHandler(&r.log, nil))
		r.Manager = lock.NewManager(r.store, append([]lock.Option{lock.WithObserver(r), lock.WithLogger(logger)}, opts...)...)
		test(r)
		r.store.fail(nil)
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		if err := r.Shutdown(ctx); err != nil {
			t.Errorf("calls are left over: %v", r.Snapshot())
		}
	})
}

func (r *rig) Observe(_ context.Context, e lock.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, e)
}

// count first lets the watchdog finish, which reports a loss after it has cancelled the body.
func (r *rig) count(kind lock.EventKind) (n int) {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.events {
		if e.Kind == kind {
			n++
		}
	}
	return n
}

// other is another process, whose link to the store works.
func (r *rig) other() *lock.Manager { return lock.NewManager(r.store.Store) }

func (r *rig) wantTaken(key string, want bool) {
	r.Helper()
	state, _ := r.store.Lock(r.Context(), key)
	if taken := len(state.Holders) > 0; taken != want {
		r.Errorf("key %q taken = %v, want %v", key, taken, want)
	}
}

func (r *rig) evict(key string) {
	state, _ := r.store.Lock(r.Context(), key)
	_, _ = r.store.Evict(r.Context(), key, state.Holders[0].Owner)
}

func (r *rig) want(err error, kinds ...error) {
	r.Helper()
	for _, kind := range kinds {
		if !errors.Is(err, kind) {
			r.Errorf("got error %v, want %v", err, kind)
		}
	}
}

// start runs a call until it blocks, and returns a function that waits for it.
func start(call func() error) (wait func() error) {
	done := make(chan error, 1)
	go func() { done <- call() }()
	synctest.Wait()
	return func() error { return <-done }
}

func holdFor(ctx context.Context, m *lock.Manager, key string, d time.Duration, opts ...lock.CallOption) (wait func() error) {
	return start(func() error { return m.Do(ctx, key, sleep(d), opts...) })
}

func sleep(d time.Duration) func(context.Context) error {
	return func(context.Context) error { time.Sleep(d); return nil }
}

func (r *rig) mustNotRun(context.Context) error {
	r.Error("the body ran")
	return nil
}

var errDown = errors.New("connection refused")

// A brittleStore counts its operations, and fails them on demand.
type brittleStore struct {
	driver.Store // not the memstore itself, whose batches would pass by the faults
	driver.Inspector
	monitor                     *driver.Monitor
	err                         atomic.Pointer[error]
	acquires, releases, renewed atomic.Int64
	noAtLeast                   bool
	releaseTakes                time.Duration

	// If set, these run first, and an error of theirs fails the operation.
	onAcquire func(context.Context, driver.Claim) error
	onRenew   func(driver.Renewal) error
}

func (s *brittleStore) fail(err error) { s.err.Store(&err) }

func (s *brittleStore) fault() error {
	if err := s.err.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *brittleStore) Monitor(string) *driver.Monitor { return s.monitor }

// ping finds the store down only if it fails with errDown.
func (s *brittleStore) ping(context.Context) error {
	if errors.Is(s.fault(), errDown) {
		return driver.Down(errDown)
	}
	return nil
}

func (s *brittleStore) Capabilities() driver.Capabilities {
	return driver.Capabilities{AtLeast: !s.noAtLeast, Permits: true}
}

func (s *brittleStore) Claim(req driver.Request) driver.Claim {
	return brittleClaim{s.Store.Claim(req), s}
}

func (s *brittleStore) Renew(ctx context.Context, renewals []driver.Renewal) {
	s.renewed.Add(1)
	for i, r := range renewals {
		inner := []driver.Renewal{{Claim: r.Claim.(brittleClaim).Claim, Lease: r.Lease, Err: s.fault()}}
		if s.onRenew != nil {
			inner[0].Err = s.onRenew(r)
		}
		if inner[0].Err == nil {
			s.Store.Renew(ctx, inner)
		}
		renewals[i].Term, renewals[i].Err = inner[0].Term, inner[0].Err
	}
}

type brittleClaim struct {
	driver.Claim
	store *brittleStore
}

func (c brittleClaim) Acquire(ctx context.Context) (driver.Grant, error) {
	c.store.acquires.Add(1)
	if hook := c.store.onAcquire; hook != nil {
		if err := hook(ctx, c.Claim); err != nil {
			return driver.Grant{}, err
		}
	}
	if err := c.store.fault(); err != nil {
		return driver.Grant{}, err
	}
	return c.Claim.Acquire(ctx)
}

func (c brittleClaim) Release(ctx context.Context) error {
	c.store.releases.Add(1)
	time.Sleep(c.store.releaseTakes)
	if err := c.store.fault(); err != nil {
		return err
	}
	return c.Claim.Release(ctx)
}
