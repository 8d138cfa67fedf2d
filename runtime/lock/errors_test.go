//go:build go1.26

package lock_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
)

func TestBusyError(t *testing.T) {
	withRig(t, func(r *rig) {
		holder := holdFor(r.Context(), r.other(), "k", time.Minute)
		if err := r.Do(r.Context(), "k", r.mustNotRun); err.Error() != "system busy, try again later" {
			r.Errorf("default message %q", err)
		}
		if _, err := r.Acquire(r.Context(), lock.Call{Key: "k", Lease: lock.Watchdog, BusyMessage: "忙 %d"}); err.Error() != "忙 %d" {
			r.Errorf("message %q", err)
		}

		mine := &fs.PathError{Op: "queue", Path: "full", Err: fs.ErrExist}
		err := r.Do(r.Context(), "k", r.mustNotRun, lock.Fail(mine), lock.Name("Pay"))
		r.want(err, lock.ErrBusy, mine)
		e, _ := errors.AsType[*lock.Error](err)
		if got, _ := errors.AsType[*fs.PathError](err); got != mine || !errors.Is(e.Cause(), mine) {
			r.Errorf("As gives %v and Cause %v", got, e.Cause())
		}
		if e.Name != "Pay" || e.Key != "k" || err.Error() != mine.Error() {
			r.Errorf("got %#v", e)
		}
		r.want(holder(), nil)
	})
}

func TestErrorsAreDistinct(t *testing.T) {
	manyKeys := make([]string, 1000)
	for i := range manyKeys {
		manyKeys[i] = strconv.Itoa(i)
	}
	kinds := []error{lock.ErrBusy, lock.ErrUnavailable, lock.ErrLost, lock.ErrBadKey, lock.ErrRefused, context.DeadlineExceeded}
	for _, tc := range []struct {
		fault error
		key   string
		opt   lock.CallOption
		kind  error
		says  string
	}{
		{errDown, "k", lock.Wait(0), lock.ErrUnavailable, "connection refused"},
		{errDown, "k", lock.Wait(lock.Forever), lock.ErrUnavailable, `key "k"`},
		{fmt.Errorf("read: %w", context.DeadlineExceeded), "k", lock.Wait(0), lock.ErrUnavailable, "read"},
		{driver.Refuse("run Migrate"), "k", lock.Wait(0), lock.ErrRefused, "run Migrate"},
		{nil, "", lock.Wait(0), lock.ErrBadKey, "empty"},
		{nil, "k", lock.AlsoKeys(""), lock.ErrBadKey, "empty"},
		{nil, strings.Repeat("k", 1025), lock.Wait(0), lock.ErrBadKey, "1025 bytes"},
		{nil, "k", lock.AlsoKeys(manyKeys...), lock.ErrBadKey, "1001 keys"},
		{nil, "k", lock.Lease(0), lock.ErrRefused, "lease is 0s"},
		{nil, "k", lock.Lease(-time.Second), lock.ErrRefused, "lease is -1s"},
		{nil, "k", lock.AtLeast(time.Second), lock.ErrRefused, "atleast"},
		{nil, "k", lock.InTransaction(), lock.ErrRefused, "WithTransactions"},
	} {
		t.Run(tc.says, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.store.fail(tc.fault)
				r.store.noAtLeast = true
				err := r.Do(r.Context(), tc.key, r.mustNotRun, tc.opt)
				for _, kind := range kinds {
					if errors.Is(err, kind) != errors.Is(tc.kind, kind) {
						r.Errorf("errors.Is(%q, %q) = %v", err, kind, errors.Is(err, kind))
					}
				}
				if !strings.Contains(err.Error(), tc.says) {
					r.Errorf("%q does not say %q", err, tc.says)
				}
			})
		})
	}
}

func TestBriefOutageIsRiddenOut(t *testing.T) {
	withRig(t, func(r *rig) {
		r.store.fail(errDown)
		time.AfterFunc(time.Second, func() { r.store.fail(nil) })
		r.want(r.Do(r.Context(), "k", nothing), nil)
	})
}

func TestErrorMapper(t *testing.T) {
	errMapped, errBody := errors.New("mapped"), errors.New("body")
	withRig(t, func(r *rig) {
		if err := r.Do(r.Context(), "", r.mustNotRun); !errors.Is(err, errMapped) || errors.Is(err, lock.ErrBadKey) {
			r.Errorf("got %v, want the mapper's result as it is", err)
		}
		r.want(r.Do(r.Context(), "k", func(context.Context) error { return errBody }), errBody)
		r.store.fail(errDown)
		r.want(r.Do(r.Context(), "k", r.mustNotRun), lock.ErrUnavailable) // mapped to nil
	}, lock.WithErrorMapper(func(e *lock.Error) error {
		if errors.Is(e, lock.ErrUnavailable) {
			return nil
		}
		return errMapped
	}))
}

func TestFallbackAnswersOnlyAnOutage(t *testing.T) {
	withRig(t, func(r *rig) {
		call := lock.Call{Key: "k", Lease: lock.Watchdog, Fallback: true}
		holder := holdFor(r.Context(), r.other(), "k", time.Second)
		_, err := r.Acquire(r.Context(), call)
		r.want(err, lock.ErrBusy)
		r.store.fail(driver.Refuse("evicting"))
		_, err = r.Acquire(r.Context(), call)
		r.want(err, lock.ErrRefused)

		r.store.fail(errDown)
		hold, err := r.Acquire(r.Context(), call)
		if err != nil || !hold.Unlocked() || hold.Context().Err() != nil || r.count(lock.FellBack) != 1 {
			r.Fatalf("no fallback: %v", err)
		}
		// A fallback owns nothing, so it re-enters nothing.
		r.want(r.Do(hold.Context(), "k", r.mustNotRun), lock.ErrUnavailable)
		hold.Release(&err)
		r.want(err, nil)
		r.want(holder(), nil)
	})
}

func TestOutageDoesNotFloodTheLog(t *testing.T) {
	withRig(t, func(r *rig) {
		r.store.fail(errDown)
		for range 100 {
			r.want(r.Do(r.Context(), "k\x1b[2J", r.mustNotRun, lock.Wait(0), lock.Name("Pay")), lock.ErrUnavailable)
			time.Sleep(150 * time.Millisecond)
		}
		log := r.log.String()
		if n := strings.Count(log, `msg="lock store unavailable" name=Pay key="k\x1b[2J" error=`); n != 6 {
			r.Errorf("%d records in 15 s, want 6:\n%s", n, log)
		}
		if !strings.Contains(log, "suppressed=64") {
			r.Errorf("the dropped records are not counted:\n%s", log)
		}
	})
}

func TestShardNeverChanges(t *testing.T) {
	// 0xaf63dc4c8601ec8c and 0x85944171f73967e8 are FNV's published values.
	if a, foobar := lock.Shard("a", 1000), lock.Shard("foobar", 16); a != 0xaf63dc4c8601ec8c%1000 || foobar != 0x85944171f73967e8%16 {
		t.Errorf("got shards %d and %d", a, foobar)
	}
}

func TestBlipsFarApartAreNoOutage(t *testing.T) {
	withRig(t, func(r *rig) {
		r.store.onAcquire = func(context.Context, driver.Claim) error {
			if r.store.acquires.Load() > 3 {
				return nil
			}
			time.Sleep(3 * time.Second)
			return driver.Interrupted(errDown)
		}
		r.want(r.Do(r.Context(), "k", nothing, lock.Wait(time.Minute)), nil)
	})
}

func TestListWithAFixedLeaseRidesOutABlip(t *testing.T) {
	withRig(t, func(r *rig) {
		r.store.onRenew = func(driver.Renewal) error { r.store.onRenew = nil; return errDown }
		r.want(r.Do(r.Context(), "a", nothing, lock.AlsoKeys("b"), lock.Lease(time.Minute)), nil)
	})
}

// queuedRenewals is a store whose renewals wait for a minute in a queue that moves.
type queuedRenewals struct{ driver.Store }

func (queuedRenewals) Progress() uint64 { return uint64(time.Now().UnixNano()) }

func (s queuedRenewals) Renew(ctx context.Context, renewals []driver.Renewal) {
	_, err := driver.Await(ctx, s.Monitor(""), time.Time{}, s, time.After(time.Minute))
	if err != nil {
		for i := range renewals {
			renewals[i].Err = err
		}
		return
	}
	s.Store.Renew(ctx, renewals)
}

func TestListWithAFixedLeaseOutlastsAQueueThatMoves(t *testing.T) {
	withRig(t, func(r *rig) {
		m := lock.NewManager(queuedRenewals{r.store})
		r.want(m.Do(r.Context(), "a", nothing, lock.AlsoKeys("b"), lock.Lease(time.Hour), lock.Wait(0)), nil)
	})
}

func TestAnothersLossAsTheCauseOfCancellation(t *testing.T) {
	withRig(t, func(r *rig) {
		holder := holdFor(r.Context(), r.other(), "b", 3*time.Second)
		ctx, cancel := context.WithCancelCause(r.Context()) // as in an errgroup
		waiter := holdFor(ctx, r.Manager, "b", 0)
		cancel(r.Do(ctx, "a", sleep(time.Second), lock.Lease(100*time.Millisecond)))
		if err := waiter(); !errors.Is(err, context.Canceled) || errors.Is(err, lock.ErrLost) {
			r.Errorf("a call that never held its key got %v", err)
		}
		r.want(holder(), nil)
	})
}

// rootCause is the Cause of github.com/pkg/errors.
func rootCause(err error) error {
	for {
		causer, ok := err.(interface{ Cause() error })
		if !ok {
			return err
		}
		err = causer.Cause()
	}
}

func TestChainOfCausesEndsInAnError(t *testing.T) {
	withRig(t, func(r *rig) {
		holder := holdFor(r.Context(), r.other(), "k", time.Minute)
		r.want(rootCause(r.Do(r.Context(), "k", r.mustNotRun)), lock.ErrBusy)
		r.want(rootCause(r.Do(r.Context(), "k", r.mustNotRun, lock.Fail(errMine))), errMine)
		r.want(rootCause(r.Do(r.Context(), "k", r.mustNotRun, lock.Fail(nil))), lock.ErrBusy)
		r.want(holder(), nil)
		r.want(r.Close(), nil)
		r.want(rootCause(r.Do(r.Context(), "k", r.mustNotRun)), lock.ErrClosed)
	})
}

// shardedStore has a server for each key. That of "up" always answers pings.
type shardedStore struct{ *brittleStore }

func (s shardedStore) Monitor(key string) *driver.Monitor {
	if key == "up" {
		return s.Store.Monitor(key)
	}
	return driver.NewMonitor(s.ping)
}

// Other processes still take the key on the healthy server, and rely on their lock.
func TestListFallsBackOnlyIfAllItsServersAreDown(t *testing.T) {
	withRig(t, func(r *rig) {
		m := lock.NewManager(shardedStore{r.store})
		r.store.fail(errDown)
		for _, other := range []string{"a", "z"} {
			_, err := m.Acquire(r.Context(), lock.Call{Keys: []string{"up", other}, Lease: lock.Watchdog, Fallback: true})
			r.want(err, lock.ErrUnavailable)
		}
		hold, err := m.Acquire(r.Context(), lock.Call{Keys: []string{"a", "z"}, Lease: lock.Watchdog, Fallback: true})
		if err != nil || !hold.Unlocked() {
			r.Fatalf("no fallback: %v", err)
		}
		hold.Release(nil)
		r.store.fail(nil)
		r.want(m.Shutdown(r.Context()), nil)
	})
}

func TestNoFallbackWhileTheStoreAnswersPings(t *testing.T) {
	withRig(t, func(r *rig) {
		errPool := errors.New("the pool is exhausted")
		r.store.fail(errPool)
		_, err := r.Acquire(r.Context(), lock.Call{Key: "k", Lease: lock.Watchdog, Fallback: true})
		r.want(err, lock.ErrUnavailable, errPool)
	})
}
