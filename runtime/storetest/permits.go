//go:build go1.26

package storetest

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
)

// withPermits checks that a store without permits refuses them, and runs the case on any other.
func withPermits(run func(w *world, a *process)) func(*world) {
	return func(w *world) {
		a := w.process()
		if !a.store.Capabilities().Permits {
			w.want("a permit", a.try(key, lock.Permits(2)), lock.ErrRefused)
			w.Skip("the store has no permits")
		}
		run(w, a)
	}
}

func permitsAreCounted(w *world, a *process) {
	b, two := w.process(), lock.Permits(2)
	writer := a.hold(key)
	b.wantBusy(key, two)
	w.must("releasing", release(writer))

	first, second := a.hold(key, two), b.hold(key, two)
	a.wantBusy(key, two)
	b.wantBusy(key)
	b.wantBusy("another key", lock.AlsoKeys(key), two)
	w.must("re-entering a permit", a.Do(first.Context(), key, func(context.Context) error { return nil }, two))
	if w.hasInspector() {
		holders := w.inspect(key).Holders
		if len(holders) != 2 || holders[0].Mode != driver.Permit || holders[1].Mode != driver.Permit {
			w.Errorf("two permits are described as %+v", holders)
		}
	}

	// Each call applies its own limit.
	third := b.hold(key, lock.Permits(3))
	a.wantBusy(key, lock.Permits(3))
	w.must("releasing a permit", release(first))
	a.wantBusy(key, two)
	w.must("releasing a permit", release(second))
	w.must("taking a free permit", a.try(key, two, lock.AlsoKeys("another key")))
	w.must("releasing a permit", release(third))

	// A reader has no limit, and counts as a holder.
	a.hold(key, lock.Shared())
	b.wantBusy(key, lock.Permits(1))
	b.hold(key, two)
	w.must("reading beside permits", b.try(key, lock.Shared()))
}

func permitsAreServedInOrder(w *world, a *process) {
	two := lock.Permits(2)
	holds := []*lock.Hold{a.hold(key, two), a.hold(key, two)}
	var waiters []*waiter
	for i := range 3 {
		waiters = append(waiters, w.process().wait(key, two))
		w.awaitQueue(key, i+1)
	}
	writer := w.process().wait(key)
	w.awaitQueue(key, 4)

	// The later holder leaves first, which a waiter must notice as well.
	for i, next := range waiters {
		start := time.Now()
		w.must("releasing a permit", release(holds[1]))
		holds[1] = next.entered()
		w.within("waking the first waiter", start, time.Second)
		for _, later := range waiters[i+1:] {
			later.wantWaiting()
		}
	}
	w.must("releasing a permit", release(holds[0]))
	a.wantBusy(key, two) // a permit is free, but the writer was first
	writer.wantWaiting()
	w.must("releasing a permit", release(holds[1]))
	writer.entered()
}

func deadHoldersPermitComesBack(w *world, a *process) {
	dying, steady, two := w.processWithLease(w.ShortLease), w.processWithLease(w.ShortLease), lock.Permits(2)
	live, dead := steady.hold(key, two), dying.hold(key, two)
	waiter := a.wait(key, two)
	w.awaitQueue(key, 1)
	dying.link.Stall()
	start := time.Now()

	waiter.entered()
	w.want("the silent holder's context", context.Cause(dead.Context()), lock.ErrLost)
	w.within("getting a dead holder's permit", start, w.ShortLease+time.Second)
	a.wantBusy(key, two)
	w.must("the live holder", release(live))
}

func contendersKeepToThePermits(w *world, a *process) {
	const permits = 3
	var inside, full atomic.Int64
	body := func(context.Context) error {
		defer inside.Add(-1)
		switch n := inside.Add(1); {
		case n > permits:
			w.Errorf("%d calls hold a key of %d permits", n, permits)
		case n == permits:
			full.Add(1)
		}
		time.Sleep(20 * time.Millisecond)
		return nil
	}
	var callers sync.WaitGroup
	for _, p := range []*process{a, w.process(), w.process()} {
		for range 4 {
			callers.Go(func() {
				for i := 0; i < 5 || i < 50 && full.Load() == 0; i++ {
					if err := p.Do(p.ctx, key, body, lock.Permits(permits), lock.Wait(longLease)); err != nil {
						w.Errorf("a contender: %v", err)
						return
					}
				}
			})
		}
	}
	callers.Wait()
	if full.Load() == 0 {
		w.Errorf("the %d permits were never all in use", permits)
	}
}
