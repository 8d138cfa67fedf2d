//go:build go1.26

package lock_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
)

// lineUp queues n local calls behind a holder and another process behind the
// first of them. It returns how many local bodies ran before the other process.
func lineUp(r *rig, n int, body time.Duration, opts ...lock.CallOption) (before int) {
	ctx := r.Context()
	waits := []func() error{holdFor(ctx, r.Manager, "k", time.Second)}
	var order []int
	var lastToken int64
	call := func(m *lock.Manager, id int) func() error {
		return start(func() error {
			return m.Do(ctx, "k", func(ctx context.Context) error {
				token, _ := lock.FencingTokenFor(ctx, "k")
				if token <= lastToken {
					r.Errorf("token %d after %d", token, lastToken)
				}
				lastToken, order = token, append(order, id)
				time.Sleep(body)
				return nil
			}, append(opts, lock.Wait(lock.Forever))...)
		})
	}
	for i := range n {
		waits = append(waits, call(r.Manager, i))
	}
	time.Sleep(time.Second + body/2)
	waits = append(waits, call(r.other(), -1))
	for _, wait := range waits {
		r.want(wait(), nil)
	}
	before = slices.Index(order, -1)
	if local := slices.Delete(order, before, before+1); !slices.IsSorted(local) {
		r.Errorf("local calls ran out of order: %v", local)
	}
	return before
}

func TestKeyPassesLocallyWithinBounds(t *testing.T) {
	for name, tc := range map[string]struct {
		body time.Duration
		opts []lock.CallOption
		want int
	}{
		"sixteen passes":         {time.Millisecond, nil, 17},
		"fifty milliseconds":     {20 * time.Millisecond, nil, 3},
		"not with a fixed lease": {time.Millisecond, []lock.CallOption{lock.Lease(time.Minute)}, 1},
		"not with atleast":       {time.Millisecond, []lock.CallOption{lock.AtLeast(time.Microsecond)}, 1},
		"not with a list":        {time.Millisecond, []lock.CallOption{lock.AlsoKeys("z")}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				if got := lineUp(r, 40, tc.body, tc.opts...); got != tc.want {
					r.Errorf("%d local calls ran before the other process, want %d", got, tc.want)
				}
			})
		})
	}
}

func TestWaitingLocalWriterHoldsBackReaders(t *testing.T) {
	withRig(t, func(r *rig) {
		reader := holdFor(r.Context(), r.Manager, "k", 2*time.Second, lock.Shared())
		writer := holdFor(r.Context(), r.Manager, "k", time.Second)
		began := time.Now()
		r.want(r.Do(r.Context(), "k", nothing, lock.Shared()), nil)
		if waited := time.Since(began); waited != 3*time.Second {
			r.Errorf("the late reader waited %v, want 3s", waited)
		}
		r.want(reader(), nil)
		r.want(writer(), nil)
	})
}

func TestLineMovesOnWhenItsHeadGivesUp(t *testing.T) {
	withRig(t, func(r *rig) {
		holder := holdFor(r.Context(), r.other(), "k", 3*time.Second)
		ctx, cancel := context.WithCancel(r.Context())
		impatient := holdFor(r.Context(), r.Manager, "k", 0, lock.Wait(time.Second))
		cancelled := holdFor(ctx, r.Manager, "k", 0)
		patient := holdFor(r.Context(), r.Manager, "k", 0)
		time.Sleep(2 * time.Second)
		cancel()
		r.want(impatient(), lock.ErrBusy)
		r.want(cancelled(), context.Canceled)
		r.want(patient(), nil)
		r.want(holder(), nil)
	})
}

func TestOutageIsNotBusyToThoseInLine(t *testing.T) {
	withRig(t, func(r *rig) {
		r.store.fail(errDown)
		first := holdFor(r.Context(), r.Manager, "k", 0)
		r.want(r.Do(r.Context(), "k", r.mustNotRun, lock.Wait(time.Second)), lock.ErrUnavailable)
		r.want(first(), lock.ErrUnavailable)
	})
}

func TestWholeLineLearnsOfAnOutageTogether(t *testing.T) {
	withRig(t, func(r *rig) {
		r.store.fail(errDown)
		began := time.Now()
		var calls []func() error
		for range 100 {
			calls = append(calls, holdFor(r.Context(), r.Manager, "k", 0, lock.Wait(lock.Forever)))
		}
		for _, wait := range calls {
			r.want(wait(), lock.ErrUnavailable, errDown)
		}
		if took := time.Since(began); took > 3*time.Second {
			r.Errorf("the last learnt of it after %v", took)
		}
	})
}
