//go:build go1.26

package lock_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/memstore"
)

func TestReentryAsksTheStoreNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		r.want(r.Do(r.Context(), "k", func(ctx context.Context) error {
			outer, _ := lock.FencingToken(ctx)
			r.want(r.Do(ctx, "k", func(ctx context.Context) error {
				if inner, ok := lock.FencingToken(ctx); !ok || inner != outer {
					r.Errorf("nested token = %d, %v; want %d", inner, ok, outer)
				}
				time.Sleep(time.Minute)
				return nil
			}, lock.Lease(time.Second), lock.Shared()), nil) // the outermost lease and mode govern
			r.wantTaken("k", true)
			return nil
		}), nil)
		if a, b := r.store.acquires.Load(), r.store.releases.Load(); a != 1 || b != 1 {
			r.Errorf("%d acquires and %d releases, want one of each", a, b)
		}
	})
}

func TestOnlyTheContextOwns(t *testing.T) {
	withRig(t, func(r *rig) {
		r.want(r.Do(r.Context(), "k", func(ctx context.Context) error {
			r.want(r.Do(r.Context(), "k", r.mustNotRun), lock.ErrBusy)
			r.want(r.other().Do(ctx, "k", r.mustNotRun), lock.ErrBusy)
			// The same key in another store is another lock, and hides nothing.
			return lock.NewManager(memstore.New()).Do(ctx, "k", func(ctx context.Context) error {
				return r.Do(ctx, "k", nothing, lock.Wait(0))
			})
		}), nil)
	})
}

func TestContextThatOutlivedItsHoldAcquiresAfresh(t *testing.T) {
	withRig(t, func(r *rig) {
		var stale context.Context
		r.want(r.Do(r.Context(), "k", func(ctx context.Context) error { stale = ctx; return nil }), nil)
		r.want(stale.Err(), context.Canceled)

		done := holdFor(r.Context(), r.Manager, "k", time.Second)
		r.want(r.Do(context.WithoutCancel(stale), "k", r.mustNotRun, lock.Wait(0)), lock.ErrBusy)
		r.want(done(), nil)
		r.want(r.Do(context.WithoutCancel(stale), "k", nothing), nil)
	})
}

func TestGoroutinesOfOneOwner(t *testing.T) {
	for name, tc := range map[string]struct {
		opts []lock.CallOption
		took time.Duration
	}{
		"writers take turns": {nil, 3 * time.Second},
		"readers share":      {[]lock.CallOption{lock.Shared()}, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				began := time.Now()
				r.want(r.Do(r.Context(), "k", func(ctx context.Context) error {
					var wg sync.WaitGroup
					for range 3 {
						wg.Go(func() { r.want(r.Do(ctx, "k", sleep(time.Second), tc.opts...), nil) })
					}
					wg.Wait()
					return nil
				}), nil)
				if took := time.Since(began); took != tc.took {
					r.Errorf("took %v, want %v", took, tc.took)
				}
			})
		})
	}
}

func TestTurnIsBoundedByWait(t *testing.T) {
	withRig(t, func(r *rig) {
		r.want(r.Do(r.Context(), "k", func(ctx context.Context) error {
			sibling := holdFor(ctx, r.Manager, "k", time.Minute)
			r.want(r.Do(ctx, "k", r.mustNotRun, lock.Wait(time.Second)), lock.ErrBusy)
			r.want(r.Do(ctx, "k", r.mustNotRun, lock.Shared()), lock.ErrBusy)
			return sibling()
		}), nil)
	})
}

func TestKeyIsHeldUntilTheLastGoroutineLeaves(t *testing.T) {
	withRig(t, func(r *rig) {
		var child func() error
		r.want(r.Do(r.Context(), "k", func(ctx context.Context) error {
			child = holdFor(context.WithoutCancel(ctx), r.Manager, "k", 5*time.Minute)
			return nil
		}), nil)
		time.Sleep(4 * time.Minute)
		r.wantTaken("k", true)
		r.want(child(), nil)
		r.wantTaken("k", false)
	})
}

func TestGrandchildKeepsItsUnclesOut(t *testing.T) {
	withRig(t, func(r *rig) {
		r.want(r.Do(r.Context(), "k", func(ctx context.Context) error {
			var grandchild func() error
			r.want(r.Do(ctx, "k", func(ctx context.Context) error {
				grandchild = holdFor(context.WithoutCancel(ctx), r.Manager, "k", time.Minute)
				return nil
			}), nil)
			r.want(r.Do(ctx, "k", r.mustNotRun), lock.ErrBusy)
			return grandchild()
		}), nil)
	})
}

func TestRefusedReentryFailsAtOnce(t *testing.T) {
	withRig(t, func(r *rig) {
		began := time.Now()
		r.want(r.Do(r.Context(), "k", func(ctx context.Context) error {
			r.want(r.Do(ctx, "k", r.mustNotRun), lock.ErrUpgrade)
			r.want(r.Do(ctx, "k", r.mustNotRun, lock.Shared(), lock.NoReentry()), lock.ErrBusy)
			if _, ok := lock.FencingToken(ctx); ok {
				r.Error("a reader has a fencing token")
			}
			return nil
		}, lock.Shared()), nil)
		if took := time.Since(began); took != 0 {
			r.Errorf("waited %v", took)
		}
	})
}

func TestListThatFailsReleasesOnlyWhatItTook(t *testing.T) {
	withRig(t, func(r *rig) {
		blocker := holdFor(r.Context(), r.other(), "c", time.Minute)
		r.want(r.Do(r.Context(), "b", func(ctx context.Context) error {
			r.want(r.Do(ctx, "c", r.mustNotRun, lock.AlsoKeys("b", "a"), lock.AtLeast(time.Hour)), lock.ErrBusy)
			r.wantTaken("a", false)
			r.wantTaken("b", true)
			return nil
		}), nil)
		r.want(blocker(), nil)
	})
}

func TestTokensOfAList(t *testing.T) {
	withRig(t, func(r *rig) {
		r.want(r.Do(r.Context(), "a", func(ctx context.Context) error {
			if _, ok := lock.FencingToken(ctx); ok {
				r.Error("a list has one token")
			}
			return r.Do(ctx, "c", func(ctx context.Context) error {
				for key, want := range map[string]bool{"a": true, "b": true, "c": true, "d": false} {
					if _, ok := lock.FencingTokenFor(ctx, key); ok != want {
						r.Errorf("token for %q: %v, want %v", key, ok, want)
					}
				}
				return nil
			})
		}, lock.AlsoKeys("b", "a")), nil)
	})
}
