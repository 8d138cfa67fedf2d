package lock

import (
	"context"
	"errors"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

const (
	// releaseTimeout limits one try at a release.
	releaseTimeout = time.Second

	// briefWait is how long a call that fails anyway waits for its clean-up.
	briefWait = 100 * time.Millisecond
)

// Release ends the body's context and frees the keys that no other call of the
// same owner is using. If a key was lost, it replaces *err with an error that
// matches both [ErrLost] and the old *err. err may be nil.
func (h *Hold) Release(err *error) {
	m := h.m
	m.mu.Lock()
	if h.state != running && h.state != unlocked {
		m.mu.Unlock()
		return
	}
	now := m.now()
	losses := h.expire(now)
	// Whatever the body left running is told before the next holder can start.
	h.cancel(nil)
	wasLocked := h.state == running
	h.state = ended
	m.unlink(h)

	var buf [1]*lease
	unused := h.leaveAll(now, buf[:0])
	if h.lost != nil {
		m.freeAll(unused, briefly)
	} else {
		m.freeAll(unused, patiently)
	}
	for _, l := range unused {
		if l.state == lost && h.lost == nil {
			h.lost = l
			losses = append(losses, loss{h.ctx.Context, l.event(Lost, l.err)})
		}
	}
	var e *Error
	if h.lost != nil {
		e = newError(ErrLost, h.name, h.lost.key, h.lost.err)
	}
	m.finishWork()
	m.mu.Unlock()

	m.reportLosses(losses)
	if wasLocked {
		h.conclude(now, e, err)
	}
}

// conclude reports the end of a body, and a loss to its caller.
func (h *Hold) conclude(now instant, e *Error, err *error) {
	m, ctx := h.m, h.ctx.Context
	if len(m.observers) > 0 {
		event := h.event(Released, now.since(h.since))
		if e != nil {
			event.Err = e
		}
		m.report(ctx, event)
	}
	// A commit was guarded by the database's own lock. An error would invite a second run.
	if e != nil && err != nil && !h.committed {
		e.body = *err
		*err = m.fail(ctx, e)
	}
}

// leaveAll takes h's frames off their leases, and appends to unused the leases
// that nobody needs any more. The caller holds m.mu.
func (h *Hold) leaveAll(now instant, unused []*lease) []*lease {
	for _, f := range h.frames {
		if h.state == ended && h.keepForTransaction(f) {
			continue
		}
		l := f.lease
		if l.leave(f); len(l.frames) == 0 && !l.pass(now) {
			unused = append(unused, l)
		}
	}
	return unused
}

type patience bool

const (
	patiently patience = true  // wait for the first try
	briefly   patience = false // the store may be down, and the caller has an error to return
)

// freeAll gives leases back to the store. One that turns out to have been gone
// already is marked lost, if the caller waits patiently. The caller holds m.mu,
// which freeAll lets go of while it waits.
func (m *Manager) freeAll(leases []*lease, p patience) {
	if len(leases) == 0 {
		return
	}
	for _, l := range leases {
		m.watchdog.forget(l)
		if l.state != lost {
			l.state = freed
		}
	}
	now := m.now()
	ctx := m.releases.get(now, releaseTimeout)
	if p == patiently && len(leases) == 1 {
		m.freeNow(ctx, leases[0], now)
		return
	}

	done, left := make(chan struct{}), len(leases)
	for _, l := range leases {
		m.work++
		go func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.freeNow(ctx, l, now)
			if left--; left == 0 {
				close(done)
			}
			m.finishWork()
		}()
	}
	deadline := never
	if p == briefly {
		deadline = now.add(briefWait)
	}
	m.mu.Unlock()
	m.await(context.Background(), done, deadline)
	m.mu.Lock()
}

// freeNow makes the first try at freeing l, and leaves any others to the
// background. The caller holds m.mu, which freeNow lets go of while it waits.
func (m *Manager) freeNow(ctx context.Context, l *lease, now instant) {
	wasHeld := l.state == freed && l.lossAt > now
	m.mu.Unlock()
	err := m.giveBack(ctx, l, now)
	if wasHeld && err != nil && !errors.Is(err, driver.ErrLost) {
		m.report(context.Background(), l.event(ReleaseFailed, err))
	}
	m.mu.Lock()
	m.stepAside(l)
	switch {
	case worthRetrying(context.Background(), err):
		m.freeLater(l, wasHeld)
	case wasHeld && errors.Is(err, driver.ErrLost) && m.now() < l.lossAt:
		// Any later, the lease may just have run out while the release travelled.
		l.state, l.err = lost, err
	}
}

// giveBack releases l, or leaves it to expire when it must stay taken.
func (m *Manager) giveBack(ctx context.Context, l *lease, now instant) error {
	if l.keepUntil <= now {
		return l.claim.Release(ctx)
	}
	renewal := []driver.Renewal{{Claim: l.claim, Lease: max(l.keepUntil.since(now), time.Millisecond)}}
	m.store.Renew(ctx, renewal)
	return renewal[0].Err
}
