//go:build go1.26

package lock_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
)

// A jumpyClock is a wall clock that runs ahead of the monotonic one.
type jumpyClock struct{ lead atomic.Int64 }

func (c *jumpyClock) now() time.Time       { return time.Now().Add(time.Duration(c.lead.Load())) }
func (c *jumpyClock) jump(d time.Duration) { c.lead.Add(int64(d)) }

func TestHolderLearnsOfLossSoonAfterASuspension(t *testing.T) {
	for name, meanwhile := range map[string]func(*rig){
		"the key has expired": func(r *rig) { r.evict("k") },
		"the store is silent": func(r *rig) { r.store.fail(errDown) },
	} {
		t.Run(name, func(t *testing.T) {
			clock := new(jumpyClock)
			withRig(t, func(r *rig) {
				r.want(r.Do(r.Context(), "k", func(ctx context.Context) error {
					meanwhile(r)
					clock.jump(time.Minute)
					resumed := time.Now()
					<-ctx.Done()
					if took := time.Since(resumed); took > 1500*time.Millisecond {
						r.Errorf("the body ran on for %v", took)
					}
					return nil
				}), lock.ErrLost)
			}, lock.WithWallClock(clock.now))
		})
	}
}

// After a suspension the store's connections are dead, so the first try of a release fails.
func TestBodyThatEndsRightAfterASuspension(t *testing.T) {
	for name, c := range map[string]struct {
		jump              time.Duration
		evicted, comeBack bool
		want              error
	}{
		"the key has expired":    {time.Minute, true, true, lock.ErrLost},
		"the store stays silent": {time.Minute, false, false, lock.ErrLost},
		"the clock was only set": {time.Minute, false, true, nil},
		"the lease outlasts it":  {time.Second, false, false, nil},
	} {
		t.Run(name, func(t *testing.T) {
			clock := new(jumpyClock)
			withRig(t, func(r *rig) {
				r.store.releaseTakes = 10 * time.Millisecond
				r.want(r.Do(r.Context(), "k", func(context.Context) error {
					if c.evicted {
						r.evict("k")
					}
					r.store.fail(errDown)
					if c.comeBack {
						time.AfterFunc(15*time.Millisecond, func() { r.store.fail(nil) })
					}
					clock.jump(c.jump)
					return nil
				}), c.want)
			}, lock.WithWallClock(clock.now))
		})
	}
}

func TestReleaseThatIsSlowToLearnOfALossAfterASuspension(t *testing.T) {
	clock := new(jumpyClock)
	withRig(t, func(r *rig) {
		r.store.releaseTakes = 900 * time.Millisecond
		r.store.onRenew = func(driver.Renewal) error { return errDown }
		r.want(r.Do(r.Context(), "k", func(context.Context) error {
			r.evict("k")
			clock.jump(time.Minute)
			time.Sleep(500 * time.Millisecond)
			return nil
		}), lock.ErrLost)
	}, lock.WithWallClock(clock.now))
}

// The first reader sends no release, since the second still uses their grant.
func TestReaderThatEndsRightAfterASuspension(t *testing.T) {
	clock := new(jumpyClock)
	withRig(t, func(r *rig) {
		first := holdFor(r.Context(), r.Manager, "k", 10*time.Millisecond, lock.Shared())
		second := holdFor(r.Context(), r.Manager, "k", time.Minute, lock.Shared())
		r.evict("k")
		clock.jump(time.Minute)
		r.want(first(), lock.ErrLost)
		r.want(second(), lock.ErrLost)
		if n := r.count(lock.Lost); n != 2 {
			r.Errorf("the observers were told of %d losses, want one for each reader", n)
		}
	}, lock.WithWallClock(clock.now))
}

func TestNestedReadersThatOutliveTheirCallerAndASuspension(t *testing.T) {
	clock := new(jumpyClock)
	withRig(t, func(r *rig) {
		var first, second func() error
		r.want(r.Do(r.Context(), "k", func(ctx context.Context) error {
			first = holdFor(context.WithoutCancel(ctx), r.Manager, "k", 10*time.Millisecond, lock.Shared())
			second = holdFor(context.WithoutCancel(ctx), r.Manager, "k", time.Minute, lock.Shared())
			return nil
		}, lock.Shared()), nil)
		r.evict("k")
		clock.jump(time.Minute)
		r.want(first(), lock.ErrLost)
		r.want(second(), lock.ErrLost)
	}, lock.WithWallClock(clock.now))
}

func TestSuspensionBeforeACallLosesNothing(t *testing.T) {
	clock := new(jumpyClock)
	withRig(t, func(r *rig) {
		clock.jump(time.Hour)
		r.store.releaseTakes = 10 * time.Millisecond
		r.want(r.Do(r.Context(), "k", func(context.Context) error {
			r.store.fail(errDown)
			return nil
		}), nil)
	}, lock.WithWallClock(clock.now))
}

func TestCorrectionOfTheWallClockLosesNothing(t *testing.T) {
	clock := new(jumpyClock)
	withRig(t, func(r *rig) {
		r.want(r.Do(r.Context(), "k", func(ctx context.Context) error {
			for _, d := range []time.Duration{time.Hour, -2 * time.Hour, time.Second} {
				clock.jump(d)
				time.Sleep(time.Minute)
			}
			return ctx.Err()
		}), nil)
	}, lock.WithWallClock(clock.now))
}

func TestKeyIsNotHandedOffAfterASuspension(t *testing.T) {
	clock := new(jumpyClock)
	withRig(t, func(r *rig) {
		// The first two set up a holder with reserved tokens, which the third could get.
		first := holdFor(r.Context(), r.Manager, "k", time.Millisecond)
		var rival func() error
		second := start(func() error {
			return r.Do(r.Context(), "k", func(context.Context) error {
				r.evict("k")
				rival = holdFor(r.Context(), r.other(), "k", time.Minute)
				clock.jump(time.Minute)
				return nil
			})
		})
		third := start(func() error { return r.Do(r.Context(), "k", r.mustNotRun) })
		r.want(first(), nil)
		r.want(second(), lock.ErrLost)
		r.want(third(), lock.ErrBusy)
		r.want(rival(), nil)
	}, lock.WithWallClock(clock.now))
}
