package lock

import (
	"container/list"
	"errors"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// When several calls in one process want to write a key, only the first asks the store.
// Later calls wait in the local queue of its lease, in order, at no cost to the store.
// The readers at the head of that queue leave it together, and a writer never queues
// locally behind a reader. Permits skip the local queue: they too would leave it
// together, and then reach the store in any order.
//
// A held key is handed straight to the next local waiter, within these bounds,
// after which other processes get their turn.
const (
	maxHandOffs    = 16
	maxHandOffTime = 50 * time.Millisecond
)

// A waiter is a call in the local queue for a key. On a hot key its cost is part of
// every turn, so waiters are reused with their channel.
type waiter struct {
	frame      *frame
	canHandOff bool
	place      *list.Element
	ready      chan struct{}

	woken bool
	lease *lease // for a writer that has become the head of the queue
	err   error  // why the wait has failed
}

// takeNew gives f a lease of its own on key. The caller holds m.mu, which
// takeNew lets go of while it waits.
func (m *Manager) takeNew(f *frame, key string, p params) error {
	ahead := m.writers[key]
	if ahead == nil || f.mode == Permit {
		if p.canShare {
			return m.takeShared(f, key, p)
		}
		return m.request(f, m.firstLease(key, f.hold), p)
	}

	var w waiter
	if f.hold.wait != 0 {
		w = m.waitInQueue(ahead, f, p)
	}
	switch writer := m.writers[key]; {
	case f.active || w.err != nil: // the key was handed to it, or its wait has failed
		return w.err
	case w.lease != nil:
		return m.request(f, w.lease, p)
	case !w.woken && writer != nil && writer.state == held:
		return driver.ErrBusy
	case w.woken && p.canShare:
		return m.takeShared(f, key, p)
	}
	// The call asks even if its wait is over, since only the store can tell a busy key from an outage.
	return m.request(f, newLease(key, f.hold), p)
}

// firstLease returns a lease that waits behind no local writer. The caller holds m.mu.
func (m *Manager) firstLease(key string, h *Hold) *lease {
	l := newLease(key, h)
	if l.mode == Write {
		m.writers[key] = l
	}
	return l
}

// waitInQueue waits behind a lease, and returns a copy of the waiter with its result.
// The caller holds m.mu, which waitInQueue lets go of while it waits.
func (m *Manager) waitInQueue(ahead *lease, f *frame, p params) waiter {
	w, ok := m.waiterPool.Get().(*waiter)
	if !ok {
		w = &waiter{ready: make(chan struct{}, 1)}
	}
	if ahead.queue == nil {
		ahead.queue = list.New()
	}
	queue := ahead.queue
	w.frame, w.canHandOff, w.place = f, p.canHandOff, queue.PushBack(w)

	m.await(f.hold.ctx.Context, w.ready, p.deadline)
	if !w.woken {
		queue.Remove(w.place)
	} else if len(w.ready) > 0 {
		<-w.ready // it was woken just as it gave up; the next user of w must not see that
	}
	outcome := *w
	*w = waiter{ready: w.ready}
	m.waiterPool.Put(w)
	return outcome
}

func (l *lease) nextWaiter() *waiter {
	if l.queue == nil || l.queue.Len() == 0 {
		return nil
	}
	return l.queue.Front().Value.(*waiter)
}

func (l *lease) wake(w *waiter) {
	l.queue.Remove(w.place)
	w.woken = true
	w.ready <- struct{}{}
}

// wakeAll empties l's queue. With a nil err, each waiter asks the store itself.
func (l *lease) wakeAll(err error) {
	for w := l.nextWaiter(); w != nil; w = l.nextWaiter() {
		w.err = err
		l.wake(w)
	}
}

var errNowOwned = errors.New("the waiter's own transaction has the key now")

// wakeOwners wakes the waiters whose transaction has just taken over l. They must
// re-enter the key, or they would wait for their own transaction to end.
func (l *lease) wakeOwners() {
	if l.queue == nil {
		return
	}
	for place := l.queue.Front(); place != nil; {
		w := place.Value.(*waiter)
		place = place.Next()
		if w.frame.hold.enclosingFrame(l.key) != nil {
			w.err = errNowOwned
			l.wake(w)
		}
	}
}

// handOff gives l, which has no frames left, to the next local waiter if it may.
// The caller holds m.mu.
func (m *Manager) handOff(l *lease, now instant) bool {
	w := l.nextWaiter()
	if w == nil || !w.canHandOff || l.state != held || l.keepUntil > now {
		return false
	}
	if l.reservedTokens == 0 || !m.isFresh(l, w.frame.hold, now) {
		return false
	}
	l.token++
	l.reservedTokens--
	l.enter(w.frame)
	l.wake(w)
	return true
}

// isFresh reports whether the held lease l is recent enough for h to use without asking
// the store. The caller holds m.mu.
func (m *Manager) isFresh(l *lease, h *Hold, now instant) bool {
	m.checkWallClock(now)
	return h.name == l.name && // operators see the name that the store was given
		now.since(l.granted) < maxHandOffTime &&
		now < l.termStart.add(l.termLength/2) &&
		(m.watchdog.jump == 0 || l.termStart > m.watchdog.jumpedAt)
}

// promoteNext sends the readers at the head of l's queue to the store, and the
// writer after them, which inherits the queue. The caller holds m.mu.
func (m *Manager) promoteNext(l *lease) {
	if l.mode == Read {
		m.stopSharing(l)
	}
	if m.writers[l.key] != l {
		return
	}
	for w := l.nextWaiter(); w != nil; w = l.nextWaiter() {
		l.wake(w)
		if w.frame.mode == Write {
			w.lease = newLease(l.key, w.frame.hold)
			w.lease.queue, l.queue = l.queue, nil
			m.writers[l.key] = w.lease
			return
		}
	}
	delete(m.writers, l.key)
}
