package lock

import (
	"errors"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

var errSlowGrant = errors.New("the store's answer took longer than the lease")

// request asks the store for l, and puts f on it. The caller holds m.mu, which
// request lets go of while it waits.
func (m *Manager) request(f *frame, l *lease, t params) error {
	h := f.hold
	if err := h.ctx.Err(); err != nil {
		m.promoteNext(l)
		return err
	}
	l.length, l.asked = t.lease, t.asked()
	req := m.requestFor(l, t)
	if t.canHandOff && l.nextWaiter() != nil {
		req.ReservedTokens = maxHandOffs
	}
	m.mu.Unlock()
	l.claim = m.store.Claim(req)
	var grant driver.Grant
	err := driver.Retry(h.ctx.Context, req.Deadline, driver.RetryLimit, func() (err error) {
		grant, err = l.claim.Acquire(h.ctx.Context)
		return err
	})
	m.mu.Lock()

	switch {
	case err == nil:
		l.reservedTokens = uint8(min(grant.ReservedTokens, req.ReservedTokens))
		err = m.accept(f, l, grant, t)
	case errors.Is(err, driver.ErrBusy):
		m.promoteNext(l)
		return err
	case driver.Retryable(err) && h.ctx.Err() == nil && m.now() < t.deadline:
		// The retries ended before the wait did, so this is an outage. Each local
		// waiter would take as long again to find that out.
		l.dismissAll(err)
	}
	if err != nil {
		m.freeBriefly([]*lease{l}, nil)
	}
	return err
}

// asked is the lease to ask the store for, so that atleast holds even if the process dies.
func (t params) asked() time.Duration { return max(t.lease, t.atLeast) }

func (m *Manager) requestFor(l *lease, t params) driver.Request {
	return driver.Request{
		Key:      l.key,
		Name:     l.name,
		Mode:     l.mode,
		Permits:  t.permits,
		Lease:    t.asked(),
		Deadline: m.timeOf(t.deadline),
		Fixed:    t.fixed || t.atLeast > 0,
	}
}

// accept puts f on l, which the store has granted. The caller holds m.mu.
func (m *Manager) accept(f *frame, l *lease, grant driver.Grant, t params) error {
	now, start := m.now(), m.instantOf(grant.Start)
	l.granted, l.token = now, grant.Token
	if t.fixed && len(f.hold.keys) == 1 {
		l.fixedEnd = start.add(t.lease)
	}
	l.setTerm(start, grant.Length)
	if now >= l.lossAt {
		return errSlowGrant
	}
	l.state = held
	l.enter(f)
	m.watchGrant(l)
	return nil
}
