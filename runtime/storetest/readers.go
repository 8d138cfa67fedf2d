//go:build go1.26

package storetest

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
)

func readersShare(w *world) {
	a, b, c := w.process(), w.process(), w.process()
	writer := a.hold(key)
	b.wantBusy(key, lock.Shared())
	waiters := []*waiter{b.wait(key, lock.Shared()), c.wait(key, lock.Shared())}
	w.awaitQueue(key, 2)
	w.must("releasing", release(writer))

	readers := []*lock.Hold{waiters[0].entered(), waiters[1].entered(), b.hold(key, lock.Shared())}
	_, err := b.acquire(readers[0].Context(), key)
	w.want("a write inside a read", err, lock.ErrUpgrade)
	for _, reader := range readers {
		a.wantBusy(key)
		w.must("releasing a read", release(reader))
	}
	next := a.hold(key)
	if token(next) <= token(writer) {
		w.Errorf("safety violation: across readers the token went from %d to %d", token(writer), token(next))
	}
}

func waitingWriterHoldsBackReaders(w *world) {
	a, b, c := w.process(), w.process(), w.process()
	queueWriter := func(ctx context.Context) *waiter {
		writer := b.waitUnder(ctx, key)
		w.eventually(func() error {
			if err := c.try(key, lock.Shared()); !errors.Is(err, lock.ErrBusy) {
				return errors.Join(errors.New("a new reader gets past a waiting writer"), err)
			}
			return nil
		})
		return writer
	}
	first := a.hold(key, lock.Shared())

	// A writer that gives up lets the readers in.
	ctx, cancel := context.WithCancel(b.ctx)
	defer cancel()
	queueWriter(ctx)
	late := c.wait(key, lock.Shared())
	w.awaitQueue(key, 2)
	late.wantWaiting()
	cancel()
	w.must("releasing a read", release(late.entered()))

	// A writer that stays goes first.
	writer := queueWriter(b.ctx)
	late = c.wait(key, lock.Shared())
	w.awaitQueue(key, 2)
	w.must("releasing a read", release(first))
	hold := writer.entered()
	late.wantWaiting()
	w.must("releasing", release(hold))
	late.entered()
}

func readersHaveTheirOwnLeases(w *world) {
	silent, steady, brief := w.processWithLease(w.ShortLease), w.processWithLease(w.ShortLease), w.process()
	lasting := w.process()

	// On one key a short lease must not cut a long one short. On the other a
	// live reader must not keep a dead one's lease going.
	long := lasting.hold("other", lock.Shared())
	short := brief.hold("other", lock.Shared(), lock.Lease(w.ShortLease))
	dead, live := silent.hold(key, lock.Shared()), steady.hold(key, lock.Shared())
	silent.link.Stall()

	time.Sleep(w.ShortLease + slack)
	w.want("the silent reader's context", context.Cause(dead.Context()), lock.ErrLost)
	w.want("the reader that overran", release(short), lock.ErrLost)
	brief.wantBusy("other")
	w.must("the reader with a long lease", release(long))

	brief.wantBusy(key)
	w.must("the live reader", release(live))
	start := time.Now()
	brief.hold(key)
	w.within("getting past a dead reader", start, 0)
}

// Readers of one process share grants, and their bodies overlap without end.
func readersStarveNoWriter(w *world) {
	a, b := w.process(), w.process()
	var inside, reads atomic.Int64
	ctx, stop := context.WithCancel(a.ctx)
	defer stop()
	for range 16 {
		a.waiting.Go(func() {
			for ctx.Err() == nil {
				_ = a.Do(ctx, key, func(context.Context) error {
					inside.Add(1)
					defer inside.Add(-1)
					reads.Add(1)
					time.Sleep(rand.N(20 * time.Millisecond))
					return nil
				}, lock.Shared(), lock.Wait(longLease))
			}
		})
	}
	for range 3 {
		before := reads.Load()
		w.eventually(func() error {
			if reads.Load() < before+32 {
				return errors.New("the readers get no turn")
			}
			return nil
		})
		hold := b.hold(key)
		if n := inside.Load(); n > 0 {
			w.Errorf("%d readers run beside a writer", n)
		}
		w.must("releasing", release(hold))
	}
}
