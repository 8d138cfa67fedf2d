//go:build go1.26

package lock_test

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
)

func TestFailedReleaseIsRetriedAndDoesNotFailTheCall(t *testing.T) {
	withRig(t, func(r *rig) {
		r.want(r.Do(r.Context(), "k", func(context.Context) error { r.store.fail(errDown); return nil }), nil)
		time.Sleep(5 * time.Second)
		r.wantTaken("k", true)
		r.store.fail(nil)
		time.Sleep(time.Second)
		r.wantTaken("k", false)
		if n := r.count(lock.ReleaseFailed); n != 1 {
			r.Errorf("%d ReleaseFailed events, want 1", n)
		}
	})
}

func TestJobRunsOnceOnSkewedClocks(t *testing.T) {
	withRig(t, func(r *rig) {
		runs := 0
		job := func(context.Context) error { runs++; return nil }
		for minute := 1; minute <= 3; minute++ {
			for range 5 {
				r.want(r.other().Do(r.Context(), "job", job, lock.SkipIfBusy(), lock.AtLeast(time.Minute)), nil)
				time.Sleep(12 * time.Second)
			}
			if runs != minute {
				r.Fatalf("%d runs in %d minutes", runs, minute)
			}
		}
	})
}

type panickyObserver struct{}

func (panickyObserver) Observe(_ context.Context, e lock.Event) {
	if e.Kind == lock.Acquired {
		panic("observer")
	}
}

func TestObserverThatPanicsLeavesNothingHeld(t *testing.T) {
	withRig(t, func(r *rig) {
		defer func() {
			if recover() == nil {
				r.Error("the panic was swallowed")
			}
			r.wantTaken("k", false)
		}()
		_ = r.Do(r.Context(), "k", r.mustNotRun)
	}, lock.WithObserver(panickyObserver{}))
}

func TestCloseSparesWhatRuns(t *testing.T) {
	withRig(t, func(r *rig) {
		holder := start(func() error {
			return r.Do(r.Context(), "k", func(ctx context.Context) error {
				time.Sleep(2 * time.Minute)
				r.want(r.Do(ctx, "new", nothing, lock.AlsoKeys("newer")), nil)
				return r.Do(ctx, "k", nothing)
			})
		})
		waiter := start(func() error {
			_, err := r.Acquire(r.Context(), lock.Call{Key: "k", Wait: lock.Forever, Lease: lock.Watchdog, Fallback: true})
			return err
		})
		began := time.Now()
		r.want(r.Close(), nil)
		r.want(waiter(), lock.ErrClosed)
		r.want(r.Do(r.Context(), "free", r.mustNotRun), lock.ErrClosed)
		if took := time.Since(began); took != 0 {
			r.Errorf("closing took %v", took)
		}

		ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
		defer cancel()
		r.want(r.Shutdown(ctx), context.DeadlineExceeded)
		r.wantTaken("k", true)
		r.want(r.Shutdown(r.Context()), nil)
		r.wantTaken("k", false)
		r.want(holder(), nil)
	})
}

func TestOutagePilesUpNoGoroutines(t *testing.T) {
	withRig(t, func(r *rig) {
		r.store.fail(errDown)
		before := runtime.NumGoroutine()
		for i := range 1000 {
			r.want(r.Do(r.Context(), strconv.Itoa(i), r.mustNotRun, lock.Wait(0)), lock.ErrUnavailable)
			time.Sleep(10 * time.Millisecond)
		}
		if grown, tries := runtime.NumGoroutine()-before, r.store.releases.Load(); grown > 50 || tries > 2000 {
			r.Errorf("%d more goroutines, and %d tries at a release", grown, tries)
		}
	})
}

func TestJobWhoseReplyWasLostIsGivenBack(t *testing.T) {
	withRig(t, func(r *rig) {
		r.store.onAcquire = func(ctx context.Context, claim driver.Claim) error {
			_, _ = claim.Acquire(ctx)
			r.store.fail(errDown)
			return errDown
		}
		r.want(r.Do(r.Context(), "job", r.mustNotRun, lock.SkipIfBusy(), lock.AtLeast(time.Hour)), lock.ErrUnavailable)
		time.Sleep(5 * time.Minute)
		r.store.fail(nil)
		time.Sleep(time.Second)
		r.wantTaken("job", false)
	})
}

func TestLateRenewalDoesNotStretchAtLeast(t *testing.T) {
	withRig(t, func(r *rig) {
		r.store.onRenew = func(renewal driver.Renewal) error {
			if renewal.Lease == 30*time.Second {
				time.Sleep(time.Second)
			}
			return nil
		}
		r.want(r.Do(r.Context(), "job", sleep(10500*time.Millisecond), lock.AtLeast(12*time.Second)), nil)
		time.Sleep(time.Second)
		r.wantTaken("job", true)
		time.Sleep(time.Second)
		r.wantTaken("job", false)
	})
}

func TestLeaseThatRunsOutDuringTheReleaseIsNoLoss(t *testing.T) {
	withRig(t, func(r *rig) {
		r.store.releaseTakes = 500 * time.Millisecond
		r.want(r.Do(r.Context(), "k", sleep(650*time.Millisecond), lock.Lease(time.Second)), nil)
	})
}

func TestCloseSparesANestedCallThatWaits(t *testing.T) {
	withRig(t, func(r *rig) {
		blocker := holdFor(r.Context(), r.other(), "stock", 2*time.Second)
		var after context.Context
		order := start(func() error {
			return r.Do(r.Context(), "order", func(ctx context.Context) error {
				after = context.WithoutCancel(ctx)
				return r.Do(ctx, "stock", nothing)
			})
		})
		r.want(r.Shutdown(r.Context()), nil)
		r.want(errors.Join(order(), blocker()), nil)
		r.want(r.Do(after, "stock", r.mustNotRun), lock.ErrClosed)
	})
}

func TestShutdownWaitsForFailedReleases(t *testing.T) {
	withRig(t, func(r *rig) {
		r.want(r.Do(r.Context(), "k", func(context.Context) error { r.store.fail(errDown); return nil }), nil)
		time.AfterFunc(3*time.Second, func() { r.store.fail(nil) })
		r.want(r.Shutdown(r.Context()), nil)
		r.wantTaken("k", false)
	})
}
