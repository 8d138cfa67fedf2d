//go:build go1.26

package lock_test

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
)

func TestWatchdogRenewsEveryThird(t *testing.T) {
	withRig(t, func(r *rig) {
		r.want(r.Do(r.Context(), "k", sleep(95*time.Second)), nil)
		if n := r.count(lock.Renewed); n != 9 {
			r.Errorf("%d renewals in 95 s, want 9", n)
		}
	})
}

func TestRenewalsShareRoundsAndNoGoroutines(t *testing.T) {
	withRig(t, func(r *rig) {
		before := runtime.NumGoroutine()
		for i := range 1000 {
			hold, err := r.Acquire(r.Context(), lock.Call{Key: strconv.Itoa(i), Lease: lock.Watchdog})
			r.want(err, nil)
			defer hold.Release(nil)
			time.Sleep(time.Millisecond)
		}
		time.Sleep(time.Minute)
		if n := r.count(lock.Renewed); n < 5*1000 {
			r.Errorf("%d renewals of 1000 leases in a minute", n)
		}
		if rounds := r.store.renewed.Load(); rounds > 12 {
			r.Errorf("%d rounds of renewals in a minute", rounds)
		}
		if grown := runtime.NumGoroutine() - before; grown > 10 {
			r.Errorf("%d more goroutines", grown)
		}
	})
}

func TestHolderLearnsOfLossBeforeTheLeaseEnds(t *testing.T) {
	errBody := errors.New("interrupted")
	for name, opts := range map[string][]lock.CallOption{"watchdog": nil, "fixed": {lock.Lease(30 * time.Second)}} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				began := time.Now()
				err := r.Do(r.Context(), "k", func(ctx context.Context) error {
					r.store.fail(errDown)
					detached := start(func() error {
						return r.Do(context.WithoutCancel(ctx), "k", func(ctx context.Context) error { <-ctx.Done(); return nil })
					})
					<-ctx.Done()
					if after := time.Since(began); after < 29*time.Second || after >= 30*time.Second {
						r.Errorf("cancelled after %v", after)
					}
					r.want(context.Cause(ctx), lock.ErrLost)
					r.want(detached(), lock.ErrLost)
					r.want(r.Do(ctx, "k", r.mustNotRun), context.Canceled)
					r.want(r.Do(context.WithoutCancel(ctx), "k", r.mustNotRun), lock.ErrLost)
					return errBody
				}, opts...)
				r.want(err, lock.ErrLost, errBody)
				if n := r.count(lock.Lost); n != 1 {
					r.Errorf("%d Lost events, want 1", n)
				}
			})
		})
	}
}

func TestFailedRenewalsLoseNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		r.want(r.Do(r.Context(), "k", func(ctx context.Context) error {
			r.store.fail(errDown)
			time.Sleep(25 * time.Second)
			if tries := r.store.renewed.Load(); tries < 2 {
				r.Errorf("%d renewals were tried during the outage", tries)
			}
			r.store.fail(nil)
			time.Sleep(time.Minute)
			return ctx.Err()
		}), nil)
	})
}

func TestLossThatOnlyTheReleaseFinds(t *testing.T) {
	withRig(t, func(r *rig) {
		r.want(r.Do(r.Context(), "k", func(context.Context) error { r.evict("k"); return nil }), lock.ErrLost)
		if n := r.count(lock.Lost); n != 1 {
			r.Errorf("%d Lost events, want 1", n)
		}
	})
}

func TestListStartsItsFixedLeaseWhenItHasAllKeys(t *testing.T) {
	withRig(t, func(r *rig) {
		blocker := holdFor(r.Context(), r.other(), "b", 4*time.Second)
		err := r.Do(r.Context(), "a", func(ctx context.Context) error {
			began := time.Now()
			<-ctx.Done()
			if after := time.Since(began); after < 900*time.Millisecond || after >= time.Second {
				r.Errorf("the lease lasted %v", after)
			}
			return nil
		}, lock.AlsoKeys("b"), lock.Lease(time.Second))
		r.want(err, lock.ErrLost)
		r.want(blocker(), nil)
	})
}
