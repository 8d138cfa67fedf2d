//go:build go1.26

package lock_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
)

// hideKinds is an error mapper after which errors.Is finds nothing.
func hideKinds(*lock.Error) error { return errMine }

func TestLeaderStandsAgainAfterALossAndAnOutage(t *testing.T) {
	withRig(t, func(r *rig) {
		ctx, cancel := context.WithCancel(r.Context())
		causes := make(chan error, 10)
		lead := start(func() error {
			return r.Lead(ctx, "k", func(ctx context.Context) error {
				<-ctx.Done()
				causes <- context.Cause(ctx)
				return ctx.Err()
			})
		})
		r.evict("k")
		r.want(<-causes, lock.ErrLost)
		time.Sleep(time.Second)
		r.wantTaken("k", true)

		r.store.fail(errDown)
		r.want(<-causes, lock.ErrLost)
		time.Sleep(time.Hour)
		r.store.fail(nil)
		time.Sleep(time.Second)
		r.wantTaken("k", true)

		cancel()
		r.want(lead(), context.Canceled)
		r.want(<-causes, context.Canceled)
		r.wantTaken("k", false)
	}, lock.WithErrorMapper(hideKinds))
}

func TestLeaderOutlastsAServerThatIsReadOnlyForAWhile(t *testing.T) {
	withRig(t, func(r *rig) {
		readOnly := driver.Refuse("the database is read-only")
		r.store.fail(readOnly)
		r.want(r.Lead(r.Context(), "k", r.mustNotRun), lock.ErrRefused)

		r.store.fail(nil)
		terms := 0
		r.want(r.Lead(r.Context(), "k", func(ctx context.Context) error {
			terms++
			if terms == 1 {
				r.store.fail(readOnly)
				time.AfterFunc(time.Minute, func() { r.store.fail(nil) })
				<-ctx.Done()
			}
			return nil
		}), nil)
		if terms != 2 {
			r.Errorf("%d terms, want 2", terms)
		}
	})
}

func TestLeadReturns(t *testing.T) {
	withRig(t, func(r *rig) {
		errJob := errors.New("job")
		r.want(r.Lead(r.Context(), "k", func(context.Context) error { return errJob }), errJob)
		r.want(r.Lead(r.Context(), "k", nothing), nil)
		r.want(r.Lead(r.Context(), "", r.mustNotRun), lock.ErrBadKey)
		r.want(r.Lead(r.Context(), "k", r.mustNotRun, lock.InTransaction()), lock.ErrRefused)

		untilTheEnd := func(ctx context.Context) error { <-ctx.Done(); return nil }
		leader := start(func() error { return r.Lead(r.Context(), "k", untilTheEnd) })
		standby := start(func() error { return r.Lead(r.Context(), "k", r.mustNotRun) })
		r.want(r.Shutdown(r.Context()), nil)
		r.want(leader(), lock.ErrClosed)
		r.want(standby(), lock.ErrClosed)
		r.wantTaken("k", false)
	})
}

func TestLeaderIsAloneDespiteShared(t *testing.T) {
	withRig(t, func(r *rig) {
		leader := start(func() error { return r.other().Lead(r.Context(), "k", sleep(time.Minute), lock.Shared()) })
		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		r.want(r.Lead(ctx, "k", r.mustNotRun, lock.Shared()), context.DeadlineExceeded)
		r.want(leader(), nil)
	})
}

func TestCloseEndsALeaderThatReenters(t *testing.T) {
	withRig(t, func(r *rig) {
		terms := 0
		r.want(r.Do(r.Context(), "k", func(ctx context.Context) error {
			return r.Lead(ctx, "k", func(context.Context) error {
				terms++
				if terms > 1 {
					return errors.New("a term began after Close")
				}
				return r.Close()
			})
		}), lock.ErrClosed)
	})
}

func TestLockAndUnlock(t *testing.T) {
	withRig(t, func(r *rig) {
		hold, err := r.Lock(r.Context(), "k")
		r.want(err, nil)
		time.Sleep(time.Hour)
		r.want(r.Do(hold.Context(), "k", nothing), nil)

		began := time.Now()
		_, err = r.Lock(r.Context(), "k", lock.SkipIfBusy())
		r.want(err, lock.ErrBusy)
		_, err = r.Lock(r.Context(), "k")
		r.want(err, lock.ErrBusy)
		if took := time.Since(began); took != 5*time.Second {
			r.Errorf("a try and a default wait took %v", took)
		}

		r.want(hold.Unlock(), nil)
		r.want(hold.Context().Err(), context.Canceled)
		next, err := r.Lock(r.Context(), "k")
		r.want(err, nil)
		r.want(hold.Unlock(), nil)
		r.wantTaken("k", true)
		r.evict("k")
		r.want(next.Unlock(), lock.ErrLost)
		r.want(next.Unlock(), nil)

		_, err = r.Lock(r.Context(), "k", lock.InTransaction())
		r.want(err, lock.ErrRefused)
	})
}
