//go:build go1.26

package idempotency_test

import (
	"context"
	"errors"
	"log/slog"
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
	quiet       = lock.WithLogger(slog.New(slog.DiscardHandler))
)

// A fixture is a payment service on a store that fails on request. Time is
// simulated.
type fixture struct {
	*testing.T
	store *memstore.Store
	m     *lock.Manager
	runs  atomic.Int32

	mu     sync.Mutex
	fault  fault
	events map[lock.EventKind]int
	reason lock.Reason // of the latest event
}

// A fault stands between the runtime and a swap, which it may or may not do.
type fault func(ctx context.Context, next driver.Record, swap func()) error

func simulate(t *testing.T, test func(*fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, store: memstore.New(), events: map[lock.EventKind]int{}}
		f.m = lock.NewManager(f.store, quiet, lock.WithRecords(faultyRecords{f.store, f}), lock.WithObserver(f))
		test(f)
		time.Sleep(2 * time.Minute) // for what goes on after a call
		if held := f.m.Snapshot(); len(held) > 0 {
			t.Errorf("still held: %v", held)
		}
	})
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

type faultyRecords struct {
	driver.Records
	f *fixture
}

func (r faultyRecords) SwapRecord(ctx context.Context, from driver.Revision, next driver.Record, keep time.Duration) (current driver.Record, err error) {
	r.f.mu.Lock()
	fault := r.f.fault
	r.f.mu.Unlock()
	if fault == nil {
		return r.Records.SwapRecord(ctx, from, next, keep)
	}
	err = fault(ctx, next, func() { current, _ = r.Records.SwapRecord(context.Background(), from, next, keep) })
	return current, err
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
}

func (f *fixture) check(err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Errorf("got error %v, want %v", err, want)
	}
}

// whilePaused makes calls from a process to which the locks of running calls
// look expired.
func (f *fixture) whilePaused(calls func()) {
	paused := f.m
	f.m = lock.NewManager(memstore.New(), quiet, lock.WithRecords(f.store))
	calls()
	f.m = paused
}
