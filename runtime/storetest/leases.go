//go:build go1.26

package storetest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
)

func shortOutageKeepsTheLock(w *world) {
	a, b := w.processWithLease(w.ShortLease), w.process()
	hold := a.hold(key)
	end := time.Now().Add(3 * w.ShortLease)

	time.Sleep(w.ShortLease / 5) // so that the first renewal falls in the outage
	a.link.Stall()
	time.Sleep(w.ShortLease / 3)
	a.link.Heal()
	for ; time.Now().Before(end); time.Sleep(w.ShortLease / 4) {
		b.wantBusy(key)
	}
	w.must("the body's context", context.Cause(hold.Context()))
	w.must("releasing", release(hold))
}

func watchdogIgnoresCallersContext(w *world) {
	a, b := w.processWithLease(w.ShortLease), w.process()
	ctx, cancel := context.WithCancel(a.ctx)
	hold, err := a.acquire(ctx, key)
	cancel()
	w.must("taking a free key", err)

	time.Sleep(w.ShortLease * 3 / 2)
	b.wantBusy(key)
	w.must("releasing", release(hold))
	b.wantFree(key)
}

func holderLearnsOfLossFirst(w *world) {
	a, b := w.processWithLease(w.ShortLease), w.process()
	first := a.hold(key)
	time.Sleep(w.ShortLease / 2) // so that the lease has been renewed once
	a.link.Stall()
	start := time.Now()

	second := b.hold(key)
	w.want("the first body's context as the second began", context.Cause(first.Context()), lock.ErrLost)
	w.within("taking over from a silent holder", start, w.ShortLease+time.Second)
	if token(second) <= token(first) {
		w.Errorf("safety violation: the token went from %d to %d", token(first), token(second))
	}

	a.link.Heal() // its old renewals arrive now
	errBody := errors.New("the body's own error")
	err := errBody
	first.Release(&err)
	w.want("the first call", err, lock.ErrLost)
	w.want("the first call", err, errBody)
	a.wantBusy(key)
	w.must("the second call", release(second))
}

func successorOfDeletedKeySurvives(w *world) {
	a, b := w.processWithLease(w.ShortLease), w.process()
	first := a.hold(key)
	w.evictHolder(key)
	second := a.hold(key) // enters once the first has noticed, at its next renewal
	w.want("the first body's context", w.awaitEnd(first.Context()), lock.ErrLost)

	time.Sleep(w.ShortLease)
	w.want("the first call", release(first), lock.ErrLost)
	time.Sleep(2 * w.ShortLease)
	b.wantBusy(key)
	w.must("the second call", release(second))
}

func overrunLease(sameProcess bool) func(*world) {
	return func(w *world) {
		a, c := w.process(), w.process()
		b := a
		if !sameProcess {
			b = w.process()
		}
		start := time.Now()
		first := a.hold(key, lock.Lease(w.ShortLease))
		second := b.hold(key)
		w.want("the first body's context as the second began", context.Cause(first.Context()), lock.ErrLost)
		w.within("taking over an expired key", start, w.ShortLease+time.Second)

		w.want("the call that overran", release(first), lock.ErrLost)
		c.wantBusy(key)
		w.must("the second call", release(second))
	}
}

func fixedLeaseStartsAtTheGrant(w *world) {
	a, b := w.process(), w.process()
	first := a.hold(key)
	waiter := b.wait(key, lock.Lease(w.ShortLease))
	time.Sleep(w.ShortLease * 3 / 2)
	waiter.wantWaiting()

	freed := time.Now()
	w.must("releasing", release(first))
	second := waiter.entered()
	a.wantBusy(key)
	w.want("the body's context", w.awaitEnd(second.Context()), lock.ErrLost)
	// The holder is told a little before the end.
	if lasted := time.Since(freed); lasted < w.ShortLease*9/10 {
		w.Errorf("a lease of %v was over %v after the key came free", w.ShortLease, lasted)
	}
}

func waiterOutlastsItsOwnLease(w *world) {
	a, b := w.process(), w.processWithLease(w.ShortLease)
	first := a.hold(key)
	waiter := b.wait(key)
	time.Sleep(w.ShortLease * 5 / 4)
	w.must("releasing", release(first))

	second := waiter.entered()
	time.Sleep(w.ShortLease * 5 / 4)
	a.wantBusy(key)
	w.must("the call that waited", release(second))
}

// renewalSpy calls began before each batch of renewals.
type renewalSpy struct {
	driver.Store
	began func()
}

func (s renewalSpy) Renew(ctx context.Context, renewals []driver.Renewal) {
	s.began()
	s.Store.Renew(ctx, renewals)
}

func bodyEndsDuringRenewal(w *world) {
	a, b := w.processWithLease(w.ShortLease), w.process()
	renewing := make(chan struct{})
	a.Manager = newManager(renewalSpy{a.store, sync.OnceFunc(func() { close(renewing) })}, w.ShortLease)

	const keys = 8
	var bodies sync.WaitGroup
	defer bodies.Wait()
	for i := range keys {
		hold := a.hold(fmt.Sprint(key, i))
		bodies.Go(func() {
			select {
			case <-renewing:
			case <-hold.Context().Done():
			}
			if err := release(hold); err != nil {
				w.Errorf("a body that ended during a renewal: %v", err)
			}
		})
	}
	bodies.Wait()
	for i := range keys {
		b.wantFree(fmt.Sprint(key, i))
	}
}

func atLeastKeepsTheKey(w *world) {
	a, b := w.process(), w.process()
	if !a.store.Capabilities().AtLeast {
		w.want("atleast on a store without it", a.try(key, lock.AtLeast(time.Second), withFallback), lock.ErrRefused)
		return
	}
	atLeast := w.ShortLease + slack
	start := time.Now()
	w.must("the job", release(a.hold(key, lock.AtLeast(atLeast))))
	for _, p := range []*process{a, b} {
		again, err := p.acquire(p.ctx, key, lock.SkipIfBusy())
		if err == nil && !again.Skipped() {
			w.Fatal("the job ran a second time")
		}
	}
	b.wantBusy(key)
	w.wantKeyFreedAfter(b, start, atLeast)
}

func atLeastOutlivesTheProcess(w *world) {
	a, b := w.processWithLease(w.ShortLease), w.process()
	if !a.store.Capabilities().AtLeast {
		w.Skip("the store has no atleast")
	}
	atLeast := w.ShortLease * 2
	start := time.Now()
	a.hold(key, lock.AtLeast(atLeast))
	a.link.Cut()
	w.wantKeyFreedAfter(b, start, atLeast)
}

func (w *world) wantKeyFreedAfter(p *process, start time.Time, d time.Duration) {
	w.Helper()
	p.hold(key)
	if took := time.Since(start); took < d-10*time.Millisecond { // servers round their times
		w.Errorf("the key was free after %v, want at least %v", took, d)
	}
	w.within("freeing the key", start, d+time.Second)
}
