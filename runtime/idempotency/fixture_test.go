//go:build go1.26

package idempotency_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/memstore"
)

var (
	errDeclined = errors.New("declined")
	errDown     = errors.New("connection refused")
	errTryAgain = lock.Retryable(errDeclined)
)

const lease = 30 * time.Second // the default

// A fixture is a payment service on a store that fails on request. Time is
// simulated.
type fixture struct {
	*testing.T
	store *memstore.Store
	m     *lock.Manager
	runs  atomic.Int32

	together  bool         // the store of the locks has the records too
	exchanges atomic.Int32 // that read or write a record

	mu     sync.Mutex
	fault  fault
	events map[lock.EventKind]int
	reason lock.Reason // of the latest event
}

// A fault stands between the runtime and a swap, which it may or may not do.
type fault func(ctx context.Context, next driver.Record, swap func()) error

// simulate runs test on both paths: with a store that takes a call's keys and its
// record in one exchange, and with the records in a store of their own.
func simulate(t *testing.T, test func(*fixture)) {
	t.Helper()
	for name, together := range map[string]bool{"together": true, "apart": false} {
		t.Run(name, func(t *testing.T) { simulateOn(t, together, test) })
	}
}

func simulateOn(t *testing.T, together bool, test func(*fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, store: memstore.New(), together: together, events: map[lock.EventKind]int{}}
		f.m = f.newManager()
		test(f)
		time.Sleep(2 * time.Minute) // for what goes on after a call
		if held := f.m.Snapshot(); len(held) > 0 {
			t.Errorf("still held: %v", held)
		}
	})
}

// newManager returns another process on the fixture's store.
func (f *fixture) newManager(opts ...lock.Option) *lock.Manager {
	faulty := faultyStore{f.store, f}
	opts = append(opts, quiet, lock.WithObserver(f))
	if f.together {
		return lock.NewManager(faulty, opts...)
	}
	return lock.NewManager(f.store, append(opts, lock.WithRecords(faulty))...)
}

func (f *fixture) Observe(_ context.Context, e lock.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.events[e.Kind]++
	f.reason = e.Reason
}

func (f *fixture) count(kind lock.EventKind) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.events[kind]
}

func (f *fixture) inject(fault fault) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.fault = fault
}

// A faultyStore passes every write of a record through the fixture's fault.
type faultyStore struct {
	*memstore.Store
	f *fixture
}

func (s faultyStore) write(ctx context.Context, next driver.Record, swap func()) error {
	s.f.exchanges.Add(1)
	s.f.mu.Lock()
	fault := s.f.fault
	s.f.mu.Unlock()
	if fault == nil {
		fault = func(ctx context.Context, _ driver.Record, swap func()) error {
			if ctx.Err() == nil {
				swap()
			}
			return ctx.Err()
		}
	}
	return fault(ctx, next, swap)
}

func (s faultyStore) Record(ctx context.Context, key string) (driver.Record, error) {
	s.f.exchanges.Add(1)
	return s.Store.Record(ctx, key)
}

func (s faultyStore) SwapRecord(ctx context.Context, from driver.Revision, next driver.Record, keep time.Duration) (driver.Record, error) {
	var current driver.Record
	if err := s.write(ctx, next, func() { current, _ = s.Store.SwapRecord(context.Background(), from, next, keep) }); err != nil {
		return driver.Record{}, err
	}
	return current, nil
}

// exchange makes a batch that has a swap. Like a real store it gives up on a silent
// server, and it shows the caller nothing of a request whose reply is lost.
func (s faultyStore) exchange(ctx context.Context, swap *driver.Swap, batch func(*driver.Swap)) error {
	if swap == nil {
		batch(nil)
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	swap.Sent = true
	remote := *swap
	err := s.write(ctx, swap.Next, func() { batch(&remote) })
	switch {
	case err == nil:
		*swap = remote
	case errors.Is(err, context.DeadlineExceeded):
		err = driver.ErrNoReply
	}
	return err
}

func (s faultyStore) AcquireAll(ctx context.Context, claims []driver.Claim, swap *driver.Swap) ([]driver.Grant, error) {
	var grants []driver.Grant
	if err := s.exchange(ctx, swap, func(swap *driver.Swap) { grants, _ = s.Store.AcquireAll(ctx, claims, swap) }); err != nil {
		return nil, err
	}
	return grants, nil
}

func (s faultyStore) ReleaseAll(ctx context.Context, claims []driver.Claim, swap *driver.Swap) []error {
	var errs []error
	if err := s.exchange(ctx, swap, func(swap *driver.Swap) { errs = s.Store.ReleaseAll(ctx, claims, swap) }); err != nil {
		return slices.Repeat([]error{err}, len(claims))
	}
	return errs
}

func payCall() idempotency.Call {
	return idempotency.Call{
		Lock: lock.Call{Name: "Orders.Pay", Key: "order:1", Wait: 3 * time.Second, Lease: lock.Watchdog, BusyMessage: "busy"},
		Key:  "pay:1",
		Keep: 24 * time.Hour,
	}
}

func succeed(context.Context) error { return nil }

func failWith(err error) func(context.Context) error {
	return func(context.Context) error { return err }
}

// do returns the number of the run whose result the caller got.
func (f *fixture) do(ctx context.Context, call idempotency.Call, body func(context.Context) error) (run int32, err error) {
	call.Results = []any{&run}
	err = idempotency.Do(ctx, f.m, call, func(ctx context.Context) error {
		run = f.runs.Add(1)
		return body(ctx)
	})
	return run, err
}

// expect makes a call. A wantRun of zero says that there must be no result.
func (f *fixture) expect(call idempotency.Call, body func(context.Context) error, wantRun int32, wantErr error) {
	f.Helper()
	if run, err := f.do(f.Context(), call, body); run != wantRun || !errors.Is(err, wantErr) {
		f.Errorf("got run %d and error %v, want run %d and error %v", run, err, wantRun, wantErr)
	}
}

// crash leaves what a killed process does once its lease has run out.
func (f *fixture) crash(call idempotency.Call) {
	f.inject(func(_ context.Context, next driver.Record, swap func()) error {
		if next.State != driver.Processing {
			return driver.Refuse("the process is dead")
		}
		swap()
		return nil
	})
	f.expect(call, succeed, f.runs.Load()+1, nil)
	synctest.Wait()
	f.inject(nil)
	time.Sleep(lease)
}

func (f *fixture) check(err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Errorf("got error %v, want %v", err, want)
	}
}

// whilePaused makes calls from a process to which the locks of running calls
// look expired, and their heartbeats have stopped.
func (f *fixture) whilePaused(calls func()) {
	f.inject(func(context.Context, driver.Record, func()) error { return driver.Refuse("the process is paused") })
	defer f.inject(nil)
	time.Sleep(lease)
	paused := f.m
	f.m = lock.NewManager(memstore.New(), quiet, lock.WithRecords(f.store))
	calls()
	f.m = paused
}
