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
	"github.com/lockgen/lockgen/runtime/storetest/faultnet"
)

var cut, stall = (*faultnet.Link).Cut, (*faultnet.Link).Stall

func outageIsUnavailable(fault func(*faultnet.Link)) func(*world) {
	return func(w *world) {
		a, b := w.process(), w.process()
		fault(a.link)
		for _, wait := range []time.Duration{0, time.Second} {
			start := time.Now()
			_, err := a.acquire(a.ctx, key, lock.Wait(wait))
			w.wantUnavailable(err)
			w.within("failing", start, wait+driver.DeadlineGrace)
		}
		hold, err := a.acquire(a.ctx, key, lock.Wait(0), withFallback)
		if err != nil || !hold.Unlocked() {
			w.Fatalf("a call with a fallback did not fall back; its error is %v", err)
		}

		a.link.Heal()
		w.eventually(func() error { return a.try(key) })
		b.wantFreeSoon(key)
	}
}

func (w *world) wantUnavailable(err error) {
	w.Helper()
	w.want("locking during an outage", err, lock.ErrUnavailable)
	if errors.Is(err, lock.ErrBusy) || errors.Is(err, context.DeadlineExceeded) {
		w.Errorf("an outage is reported as a busy key or the caller's deadline: %v", err)
	}
}

func silenceDuringWaitIsNotBusy(w *world) {
	a, b := w.process(), w.process()
	w.operatorStore() // connects now, so that awaitQueue is quick
	a.hold(key)
	const wait = 2 * time.Second
	start := time.Now()
	waiter := b.wait(key, lock.Wait(wait))
	w.awaitQueue(key, 1)
	b.link.Stall()
	w.wantUnavailable(waiter.result())
	w.within("failing", start, wait+driver.DeadlineGrace)
}

func endlessWaitLearnsOfSilence(w *world) {
	a := w.process()
	a.link.Stall()
	claim := a.store.Claim(driver.Request{Key: key, Lease: longLease})
	ctx, cancel := context.WithTimeout(a.ctx, waitLimit)
	defer cancel()

	start := time.Now()
	if _, err := claim.Acquire(ctx); err == nil || errors.Is(err, driver.ErrBusy) {
		w.Errorf("Acquire on a silent link returned %v", err)
	}
	w.within("failing", start, driver.MaxReplyTimeout)
	w.discard(a, claim)
}

func cancelInterruptsSilence(w *world) {
	a := w.process()
	hold := a.hold("held")
	a.link.Stall()

	ctx, cancel := context.WithCancel(a.ctx)
	waiter := a.waitUnder(ctx, key, withFallback)
	time.Sleep(200 * time.Millisecond)
	cancel()
	start := time.Now()
	w.want("a cancelled call", waiter.result(), context.Canceled)
	w.within("a cancelled call", start, 0)

	start = time.Now()
	w.must("releasing on a silent link", release(hold))
	w.within("releasing on a silent link", start, time.Second)
}

// A call may take several exchanges, so each of the first few loses its reply,
// in a process of its own.
func lostReply(w *world) {
	const replies = 6
	other := w.process()
	var calls sync.WaitGroup
	defer calls.Wait()
	for n := 1; n <= replies; n++ {
		p := w.process()
		p.link.DropReply(n)
		calls.Go(func() {
			runs := 0
			err := p.Do(p.ctx, fmt.Sprint(key, n), func(context.Context) error { runs++; return nil }, lock.Wait(waitLimit))
			if (err != nil || runs != 1) && (!errors.Is(err, lock.ErrUnavailable) || runs != 0) {
				w.Errorf("with reply %d lost, the body ran %d times and the call returned %v", n, runs, err)
			}
			if n == 1 && p.link.Armed() {
				w.Error("no reply was lost")
			}
		})
	}
	calls.Wait()
	for n := 1; n <= replies; n++ {
		other.wantFreeSoon(fmt.Sprint(key, n))
	}
}

func lateRequestTakesNothing(w *world) {
	a, b := w.process(), w.process()
	a.link.DelayRequest()
	// What gets delayed may be a heartbeat, and then the call succeeds.
	if hold, err := a.acquire(a.ctx, key, lock.Wait(0)); err == nil {
		w.must("releasing", release(hold))
	} else {
		w.wantUnavailable(err)
	}
	time.Sleep(500 * time.Millisecond) // for the withdrawal to overtake
	a.link.Heal()
	time.Sleep(500 * time.Millisecond) // for the request to arrive
	b.wantFreeSoon(key)
}

func abandonedGrantIsGivenBack(w *world) {
	a, b := w.process(), w.process()
	a.link.StallReplies()
	ctx, cancel := context.WithTimeout(a.ctx, 300*time.Millisecond)
	defer cancel()
	_, err := a.acquire(ctx, key)
	w.want("a call whose context ran out", err, context.DeadlineExceeded)
	a.link.Heal()
	b.wantFreeSoon(key)
}

func cutDuringRelease(w *world) {
	a, b := w.process(), w.process()
	hold := a.hold(key)
	a.link.Cut()
	w.must("a call whose release failed", release(hold))
	b.wantBusy(key)
	a.link.Heal()
	b.wantFreeSoon(key)
}
