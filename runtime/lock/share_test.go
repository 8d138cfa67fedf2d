//go:build go1.26

package lock_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
)

func TestReadersShareAFreshGrant(t *testing.T) {
	withRig(t, func(r *rig) {
		writer := holdFor(r.Context(), r.other(), "k", time.Second)
		var readers []func() error
		read := func(n int, opts ...lock.CallOption) {
			for range n {
				readers = append(readers, holdFor(r.Context(), r.Manager, "k", time.Second, append(opts, lock.Shared())...))
			}
		}
		wantRequests := func(want int64) {
			r.Helper()
			if n := r.store.acquires.Load(); n != want {
				r.Errorf("%d requests to the store, want %d", n, want)
			}
		}
		read(100)
		r.want(writer(), nil)
		time.Sleep(40 * time.Millisecond)
		read(100)
		wantRequests(1)
		time.Sleep(20 * time.Millisecond)
		read(100)
		wantRequests(2)
		read(1, lock.Lease(time.Minute))
		read(1, lock.Name("Another"))
		wantRequests(4)
		for _, reader := range readers {
			r.want(reader(), nil)
		}
		r.wantTaken("k", false)
	})
}

func TestReadersOutwaitTheOneThatAsks(t *testing.T) {
	withRig(t, func(r *rig) {
		writer := holdFor(r.Context(), r.other(), "k", 3*time.Second)
		asker := holdFor(r.Context(), r.Manager, "k", 0, lock.Shared(), lock.Wait(2*time.Second))
		hasty := holdFor(r.Context(), r.Manager, "k", 0, lock.Shared(), lock.Wait(time.Second))
		patient := holdFor(r.Context(), r.Manager, "k", 0, lock.Shared())
		r.want(r.Do(r.Context(), "k", r.mustNotRun, lock.Shared(), lock.Wait(0)), lock.ErrBusy)
		r.want(hasty(), lock.ErrBusy)
		r.want(asker(), lock.ErrBusy)
		r.want(errors.Join(patient(), writer()), nil)
	})
}

// Four writers keep the store's queue 0.4 s long, so a reader that waits for 0.1 s
// never gets to its front, and neither does one that relies on such a reader.
func TestHastyReadersStarveNoPatientOne(t *testing.T) {
	withRig(t, func(r *rig) {
		ctx, stop := context.WithCancel(r.Context())
		var callers sync.WaitGroup
		for range 4 {
			other := r.other()
			callers.Go(func() {
				for ctx.Err() == nil {
					_ = other.Do(ctx, "k", sleep(100*time.Millisecond))
				}
			})
		}
		callers.Go(func() {
			for ctx.Err() == nil {
				time.Sleep(5 * time.Millisecond)
				callers.Go(func() { _ = r.Do(ctx, "k", nothing, lock.Shared(), lock.Wait(100*time.Millisecond)) })
			}
		})
		for range 5 {
			time.Sleep(120 * time.Millisecond)
			r.want(r.Do(ctx, "k", nothing, lock.Shared(), lock.Wait(time.Second)), nil)
		}
		stop()
		callers.Wait()
	})
}

func TestLossOfASharedGrantEndsEveryReader(t *testing.T) {
	withRig(t, func(r *rig) {
		read := func() error {
			return r.Do(r.Context(), "k", func(ctx context.Context) error { <-ctx.Done(); return nil }, lock.Shared())
		}
		first, second := start(read), start(read)
		r.evict("k")
		r.want(first(), lock.ErrLost)
		r.want(second(), lock.ErrLost)
	})
}

func TestPermitsKeepTheirOrderBehindALocalWriter(t *testing.T) {
	withRig(t, func(r *rig) {
		calls := []func() error{holdFor(r.Context(), r.Manager, "k", time.Second)}
		// Of requests that set out together, the later ones arrive first.
		r.store.onAcquire = func(context.Context, driver.Claim) error {
			time.Sleep(time.Millisecond / time.Duration(r.store.acquires.Load()))
			return nil
		}
		var order []int
		for i := range 20 {
			time.Sleep(10 * time.Millisecond)
			calls = append(calls, start(func() error {
				return r.Do(r.Context(), "k", func(context.Context) error {
					order = append(order, i)
					time.Sleep(time.Millisecond)
					return nil
				}, lock.Permits(1))
			}))
		}
		for _, call := range calls {
			r.want(call(), nil)
		}
		if !slices.IsSorted(order) {
			r.Errorf("the waiters were served in the order %v", order)
		}
	})
}

func TestReentryOfAPermit(t *testing.T) {
	withRig(t, func(r *rig) {
		one := lock.Permits(1)
		r.want(r.Do(r.Context(), "k", func(ctx context.Context) error {
			r.want(r.Do(ctx, "k", nothing, lock.Shared()), nil)
			r.want(r.Do(ctx, "k", r.mustNotRun), lock.ErrUpgrade)

			began := time.Now()
			first, second := holdFor(ctx, r.Manager, "k", time.Second, one), holdFor(ctx, r.Manager, "k", time.Second, one)
			r.want(errors.Join(first(), second()), nil)
			if took := time.Since(began); took != 2*time.Second {
				r.Errorf("two calls of 1 s under one permit took %v", took)
			}
			return nil
		}, one), nil)
		r.want(r.Do(r.Context(), "k", func(ctx context.Context) error { return r.Do(ctx, "k", nothing, one) }), nil)
		r.want(r.Do(r.Context(), "k", func(ctx context.Context) error { return r.Do(ctx, "k", r.mustNotRun, one) }, lock.Shared()), lock.ErrUpgrade)
		for _, n := range []int{0, -1, 1001} {
			r.want(r.Do(r.Context(), "k", r.mustNotRun, lock.Permits(n)), lock.ErrRefused)
		}
	})
}
