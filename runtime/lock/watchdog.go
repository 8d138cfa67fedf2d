package lock

import (
	"container/heap"
	"context"
	"errors"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// The watchdog renews all of a manager's leases, and notices their end, with
// one heap and one timer.
type watchdog struct {
	leases leaseHeap
	timer  *time.Timer
	armed  bool
	dueAt  instant

	wallOffset time.Duration // the wall clock minus the monotonic one, at the last check
	jumpedAt   instant       // when the wall clock was last seen to have jumped
	jump       time.Duration // and how far
}

// confirmAfter is when a grant with a short first term gets its whole lease.
// Most calls are over by then, and are spared the round trip.
const confirmAfter = 100 * time.Millisecond

// watchGrant starts to watch a new lease. The caller holds m.mu.
func (m *Manager) watchGrant(l *lease) {
	if l.renewAt != never && l.termLength < l.length/2 {
		l.renewAt = min(l.renewAt, l.granted.add(confirmAfter))
	}
	if w := &m.watchdog; l.termStart < w.jumpedAt {
		l.countJump(l.granted, w.jump)
	}
	m.watch(l)
}

// watch puts l in the heap, at the place of its next deadline. The caller holds m.mu.
func (m *Manager) watch(l *lease) {
	w := &m.watchdog
	if l.index < 0 {
		heap.Push(&w.leases, l)
	} else {
		heap.Fix(&w.leases, int(l.index))
	}
	m.arm()
}

// arm sets the timer for the first deadline, but never makes it later. A needless tick
// now and then is cheaper than moving the timer on every call. The caller holds m.mu.
func (m *Manager) arm() {
	w := &m.watchdog
	if len(w.leases) == 0 || w.armed && w.dueAt <= w.leases[0].dueAt() {
		return
	}
	now := m.now()
	w.armed, w.dueAt = true, min(w.leases[0].dueAt(), now.add(checkWallClockEvery))
	if delay := w.dueAt.since(now); w.timer == nil {
		w.timer = time.AfterFunc(delay, m.tick)
	} else {
		w.timer.Reset(delay)
	}
}

func (w *watchdog) forget(l *lease) {
	if l.index >= 0 {
		heap.Remove(&w.leases, int(l.index))
	}
}

func (w *watchdog) stop() {
	if w.timer != nil {
		w.timer.Stop()
	}
	w.armed = false
}

// A renewalBatch is the renewals that go to the store together.
type renewalBatch struct {
	start    instant
	leases   []*lease
	renewals []driver.Renewal
	timeout  time.Duration
}

// tick runs on a goroutine of its own each time, so a store that hangs in one
// tick does not keep the next from cancelling bodies.
func (m *Manager) tick() {
	var losses []loss
	var r renewalBatch

	m.mu.Lock()
	w, now := &m.watchdog, m.now()
	m.checkWallClock(now)
	w.armed, r.start = false, now
	for due := len(w.leases) > 0 && w.leases[0].dueAt() <= now; due && len(w.leases) > 0; {
		l := w.leases[0]
		if now >= l.lossAt {
			losses = append(losses, m.lose(l, l.whyExpired(now)))
			continue
		}
		// Leases that are nearly due join the batch, so that batches are few and large.
		if now < l.renewAt.add(-l.retryPause()/2) {
			break
		}
		r.add(l, now)
		l.renewAt = never
		heap.Fix(&w.leases, 0)
	}
	m.arm()
	holding := len(w.leases) > 0
	m.mu.Unlock()

	if len(r.leases) > 0 {
		go m.renew(r)
	}
	if watcher, ok := m.store.(driver.Watcher); ok && holding {
		watcher.Watch(m.revoke)
	}
	m.reportLosses(losses)
}

func (r *renewalBatch) add(l *lease, now instant) {
	// A quarter of the term leaves time for two more tries.
	if timeout := l.termLength / 4; len(r.leases) == 0 || timeout < r.timeout {
		r.timeout = timeout
	}
	r.leases = append(r.leases, l)
	r.renewals = append(r.renewals, driver.Renewal{Claim: l.claim, Lease: l.wanted(now)})
}

func (m *Manager) renew(r renewalBatch) {
	ctx, cancel := context.WithTimeout(context.Background(), r.timeout)
	m.store.Renew(ctx, r.renewals)
	cancel()

	var losses []loss
	renewed := r.leases[:0]
	m.mu.Lock()
	now := m.now()
	for i, l := range r.leases {
		switch answer := &r.renewals[i]; {
		case l.state == freed && answer.Err == nil && l.keepUntil > now:
			// The release set the end of the lease for atleast, and this renewal may have
			// reached the store after it. So the end is set again.
			m.freeLater([]*lease{l}, nil, true)
		case l.state != held:
			// The call ended meanwhile, so a "lost" may be its own release.
		case errors.Is(answer.Err, driver.ErrLost):
			losses = append(losses, m.lose(l, answer.Err))
		case r.start < m.watchdog.jumpedAt:
			// The answer may be from before a suspension. Another renewal follows.
		case answer.Err != nil:
			l.err, l.renewAt = answer.Err, now.add(l.retryPause())
			m.watch(l)
		default:
			l.setTerm(m.instantOf(answer.Term.Start), answer.Term.Length)
			m.watch(l)
			renewed = append(renewed, l)
		}
	}
	m.mu.Unlock()

	m.reportLosses(losses)
	for _, l := range renewed {
		m.report(context.Background(), l.event(Renewed, nil))
	}
}

func (l *lease) retryPause() time.Duration { return min(l.termLength/16, time.Second) }

func (l *lease) dueAt() instant { return min(l.renewAt, l.lossAt) }

// A leaseHeap has the lease that is due first on top.
type leaseHeap []*lease

func (h *leaseHeap) Len() int           { return len(*h) }
func (h *leaseHeap) Less(i, j int) bool { return (*h)[i].dueAt() < (*h)[j].dueAt() }

func (h *leaseHeap) Swap(i, j int) {
	leases := *h
	leases[i], leases[j] = leases[j], leases[i]
	leases[i].index, leases[j].index = int32(i), int32(j)
}

func (h *leaseHeap) Push(x any) {
	l := x.(*lease)
	l.index = int32(len(*h))
	*h = append(*h, l)
}

func (h *leaseHeap) Pop() any {
	last := len(*h) - 1
	l := (*h)[last]
	l.index, (*h)[last] = -1, nil
	*h = (*h)[:last]
	return l
}
