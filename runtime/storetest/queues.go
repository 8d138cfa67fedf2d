//go:build go1.26

package storetest

import (
	"context"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
)

func processesAreServedInOrder(w *world) {
	hold := w.process().hold(key)
	var waiters []*waiter
	for i := range 4 {
		waiters = append(waiters, w.process().wait(key))
		w.awaitQueue(key, i+1)
	}
	for i, next := range waiters {
		w.must("releasing", release(hold))
		hold = next.entered()
		for _, later := range waiters[i+1:] {
			later.wantWaiting()
		}
	}
}

func cancelledWaiterLeavesTheQueue(w *world) {
	a, b, c := w.process(), w.process(), w.process()
	hold := a.hold(key)
	ctx, cancel := context.WithCancel(b.ctx)
	defer cancel()
	quitter := b.waitUnder(ctx, key, lock.Wait(lock.Forever))
	w.awaitQueue(key, 1)
	stayer := c.wait(key)
	w.awaitQueue(key, 2)

	cancel()
	w.want("a cancelled wait", quitter.result(), context.Canceled)
	w.awaitQueue(key, 1)
	stayer.wantWaiting()

	start := time.Now()
	w.must("releasing", release(hold))
	stayer.entered()
	w.within("waking the remaining waiter", start, time.Second)
}

func lostNotification(w *world) {
	if w.InProcess {
		w.Skip("the store has no connections")
	}
	a, b := w.process(), w.process()
	handOver := func(free func(*lock.Hold)) time.Duration {
		hold := a.hold(key)
		waiter := b.wait(key)
		w.awaitQueue(key, 1)
		free(hold)
		freed := time.Now()
		next := waiter.entered()
		took := time.Since(freed)
		w.must("releasing", release(next))
		return took
	}

	took := handOver(func(hold *lock.Hold) {
		b.link.StallReplies()
		w.must("releasing", release(hold))
		time.Sleep(50 * time.Millisecond)
		b.link.Cut()
		b.link.Heal()
	})
	if took > time.Second+slack {
		w.Errorf("with its notification lost, the waiter entered after %v", took)
	}

	// A slow poll cannot be this quick three times in a row.
	const quick = 100 * time.Millisecond
	for streak, deadline := 0, time.Now().Add(waitLimit); streak < 3; streak++ {
		if took := handOver(func(hold *lock.Hold) { w.must("releasing", release(hold)) }); took > quick {
			streak = -1
			if time.Now().After(deadline) {
				w.Fatalf("wake-ups are slow ever since a connection broke: the last took %v", took)
			}
		}
	}
}

func waitersAreQuiet(mode driver.Mode) func(*world) {
	return func(w *world) {
		a, b := w.process(), w.process()
		hold := a.hold(key)
		errs := make(chan error, 100)
		for range cap(errs) {
			b.waiting.Go(func() {
				errs <- b.Do(b.ctx, key, func(context.Context) error { return nil }, inMode(mode), lock.Wait(longLease))
			})
		}

		const window, perSecond = 3, 10 // seconds, and requests in each
		// Joining the queue is not quiet, and may take a while.
		for start := time.Now(); ; {
			time.Sleep(time.Second)
			before := b.link.Requests()
			time.Sleep(window * time.Second)
			sent := b.link.Requests() - before
			if sent <= window*perSecond {
				break
			}
			if time.Since(start) > waitLimit {
				w.Fatalf("%d waiters sent %d requests in %d s, want at most %d", cap(errs), sent, window, window*perSecond)
			}
		}

		if len(errs) > 0 {
			w.Fatalf("a call stopped waiting for a held key, with error %v", <-errs)
		}
		w.must("releasing", release(hold))
		for range cap(errs) {
			w.must("waiting", <-errs)
		}
	}
}

func deadWaitersAreSkipped(w *world) {
	if w.InProcess {
		w.Skip("a waiter cannot die apart from the store")
	}
	const processes, waitersEach = 5, 20
	a, b := w.process(), w.process()
	hold := a.hold(key)

	lease := longLease // the queue must not wait for it
	if w.Sessions {
		lease = w.ShortLease
	}
	var doomed []*process
	for range processes {
		p := w.processWithLease(lease)
		for range waitersEach {
			p.wait(key)
		}
		doomed = append(doomed, p)
	}
	w.awaitQueue(key, processes)
	for _, p := range doomed {
		p.link.Cut()
	}

	w.must("releasing", release(hold))
	start := time.Now()
	b.hold(key)
	w.within("getting past the dead", start, 5*time.Second)
}
