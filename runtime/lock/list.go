package lock

import (
	"context"
	"errors"
	"fmt"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A mark is a record that the store writes in the same step as it grants the keys.
type mark struct {
	swap *driver.Swap

	// undo takes the record back if the call fails. It runs before the keys are freed.
	// Otherwise a duplicate could find the record with free keys, and conclude that this
	// call had crashed in its body.
	undo func(context.Context) error
}

// errNotAtOnce says that a call with a mark would have to wait, or to ask for its
// keys one by one. Such a call returns no hold and no error.
var errNotAtOnce = fmt.Errorf("the keys cannot be taken at once: %w", driver.ErrBusy)

// takeInOrder gives h a frame on each of its keys. It asks for as many as it can
// together, and waits only for the first one that is busy. The caller holds m.mu,
// which takeInOrder lets go of while it waits.
func (m *Manager) takeInOrder(h *Hold, p params) (key string, err error) {
	if h.mark != nil {
		if len(m.uncontended(h)) < len(h.keys) {
			return h.keys[0], errNotAtOnce
		}
		return h.keys[0], m.requestAll(h, h.keys, p)
	}
	for limit := never; ; {
		key, err = m.takeNext(h, p)
		if err != nil || len(h.frames) == len(h.keys) {
			return key, err
		}
		// The first key may take as long as a single one would. The rest must follow
		// within the grace, or a long list on a distant store would overrun its wait.
		// A call that tries once has no wait to overrun.
		now := m.now()
		limit = min(limit, max(p.deadline, now).add(driver.DeadlineGrace))
		if now > limit && h.wait != 0 {
			return key, fmt.Errorf("the store granted only %d of %d keys within the wait", len(h.frames), len(h.keys))
		}
	}
}

// takeNext takes at least one more of h's keys, or fails.
func (m *Manager) takeNext(h *Hold, p params) (key string, err error) {
	if len(h.keys)-len(h.frames) > 1 {
		if keys := m.uncontended(h); len(keys) > 1 {
			err = m.requestAll(h, keys, p)
			if !errors.Is(err, driver.ErrBusy) || m.now() >= p.deadline {
				return h.keys[min(len(h.frames), len(h.keys)-1)], err
			}
		}
	}
	key = h.keys[len(h.frames)]
	return key, m.take(h, key, p)
}

// uncontended returns h's next keys, as far as they can go to the store in one
// batch: h's context does not hold them, and no local writer is ahead of h.
func (m *Manager) uncontended(h *Hold) []string {
	if m.batcher == nil || m.closed && !h.nested || h.ctx.Err() != nil {
		return nil
	}
	keys := h.keys[len(h.frames):]
	for i, key := range keys {
		if m.writers[key] != nil || h.enclosingFrame(key) != nil {
			return keys[:i]
		}
	}
	return keys
}

// requestAll asks the store for keys without waiting, and keeps those before the
// first that is busy. To keep a later one while waiting for that could deadlock.
// If the store tries only the first keys, h gets those, and there is no error.
func (m *Manager) requestAll(h *Hold, keys []string, p params) error {
	h.state = waiting
	leases, claims := make([]*lease, len(keys)), make([]driver.Claim, len(keys))
	for i, key := range keys {
		leases[i] = m.firstLease(key, h)
		leases[i].length, leases[i].asked = p.lease, p.asked()
	}
	var swap *driver.Swap
	if h.mark != nil {
		swap = h.mark.swap
	}

	m.mu.Unlock()
	for i, l := range leases {
		l.claim = m.store.Claim(m.requestFor(l, p))
		claims[i] = l.claim
	}
	var grants []driver.Grant
	var inDoubt bool // a try that failed may have taken any of the keys
	err := driver.Retry(h.ctx.Context, m.timeOf(p.deadline), driver.RetryLimit, func() (err error) {
		grants, err = m.batcher.AcquireAll(h.ctx.Context, claims, swap)
		inDoubt = inDoubt || err != nil && !errors.Is(err, errors.ErrUnsupported)
		return err
	})
	m.mu.Lock()

	answered := err == nil
	if errors.Is(err, errors.ErrUnsupported) {
		err = errNotAtOnce
	}
	var unused []*lease
	for i, l := range leases {
		tried := answered && i < len(grants)
		granted := tried && grants[i].Length > 0
		if err == nil && !granted && (tried || h.mark != nil) { // a call with a mark cannot ask again
			err = driver.ErrBusy
		}
		if err == nil && granted {
			f := h.nextFrame()
			err = m.accept(f, l, grants[i], p)
			if err == nil {
				h.frames = append(h.frames, f)
				continue
			}
		}
		if granted || inDoubt {
			unused = append(unused, l)
		} else {
			m.promoteNext(l)
		}
	}
	m.freeBriefly(unused, h.mark)
	return err
}

// restartLeases makes a fixed lease or atleast count from the start of the body in the
// store too, so that it holds even if the process dies. That is needed for the keys of a
// list, which were granted at different times, and for a key that is re-entered with
// atleast. The caller holds m.mu, which restartLeases lets go of while it waits.
func (m *Manager) restartLeases(h *Hold, p params) error {
	var frames []*frame
	var renewals []driver.Renewal
	for _, f := range h.frames {
		reentered := f.parent != nil
		if reentered && p.atLeast > 0 || !reentered && len(h.keys) > 1 && (p.fixed || p.atLeast > 0) {
			frames = append(frames, f)
			renewals = append(renewals, driver.Renewal{Claim: f.lease.claim, Lease: max(p.atLeast, f.lease.wanted(m.now()))})
		}
	}
	if len(frames) == 0 {
		return nil
	}

	m.mu.Unlock()
	deadline := m.timeOf(p.deadline)
	err := driver.Retry(h.ctx.Context, deadline, driver.RetryLimit, func() error {
		return driver.WithDeadline(h.ctx.Context, deadline, func(ctx context.Context) error {
			m.store.Renew(ctx, renewals)
			for _, r := range renewals {
				if r.Err != nil {
					return r.Err
				}
			}
			return nil
		})
	})
	m.mu.Lock()
	if err != nil {
		return err
	}

	for i, f := range frames {
		if l, term := f.lease, renewals[i].Term; l.state == held && f.parent == nil && p.fixed {
			l.fixedEnd = m.instantOf(term.Start).add(p.lease)
			l.setTerm(m.instantOf(term.Start), term.Length)
			m.watch(l)
		}
	}
	return nil
}
