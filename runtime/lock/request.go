package lock

import (
	"errors"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

var errSlowGrant = errors.New("the store's answer took longer than the lease")

// request asks the store for l, and puts f on it. The caller holds m.mu, which
// request lets go of while it waits.
func (m *Manager) request(f *frame, l *lease, p params) error {
	h := f.hold
	if err := h.ctx.Err(); err != nil {
		m.promoteNext(l)
		return err
	}
	l.length, l.asked = p.lease, p.asked()
	req := m.requestFor(l, p)
	if p.canHandOff && l.nextWaiter() != nil {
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
		err = m.accept(f, l, grant, p)
	case errors.Is(err, driver.ErrBusy):
		m.promoteNext(l)
		return err
	case driver.Retryable(err) && h.ctx.Err() == nil && m.now() < p.deadline:
		// The retries ended before the wait did, so this is an outage. The local waiters
		// fail too. Otherwise each in turn would spend as long on retries of its own.
		l.wakeAll(err)
	}
	if err != nil {
		m.freeBriefly([]*lease{l}, nil)
	}
	return err
}

// asked is the lease to ask the store for, so that atleast holds even if the process dies.
func (p params) asked() time.Duration { return max(p.lease, p.atLeast) }

func (m *Manager) requestFor(l *lease, p params) driver.Request {
	return driver.Request{
		Key:      l.key,
		Name:     l.name,
		Mode:     l.mode,
		Permits:  p.permits,
		Lease:    p.asked(),
		Deadline: m.timeOf(p.deadline),
		Fixed:    p.fixed || p.atLeast > 0,
	}
}

// accept puts f on l, which the store has granted. The caller holds m.mu.
func (m *Manager) accept(f *frame, l *lease, grant driver.Grant, p params) error {
	now, start := m.now(), m.instantOf(grant.Start)
	l.granted, l.token = now, grant.Token
	if p.fixed && len(f.hold.keys) == 1 {
		l.fixedEnd = start.add(p.lease)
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
