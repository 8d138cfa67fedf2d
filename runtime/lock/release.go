package lock

import (
	"slices"

	"github.com/lockgen/lockgen/runtime/driver"
)

// Release ends the body's context and frees the keys that no other call of the
// same owner is using. If a key was lost, it replaces *err with an error that
// matches both [ErrLost] and the old *err. err may be nil.
func (h *Hold) Release(err *error) {
	h.m.mu.Lock()
	h.release(err, nil)
}

// Unlock frees the keys of a hold from [Manager.Lock]. It returns [ErrLost] if a key
// was lost before then. A second Unlock does nothing, and returns nil.
func (h *Hold) Unlock() (err error) {
	h.Release(&err)
	return err
}

// An outcome is a record that must reach the store before the keys are freed.
type outcome struct {
	swap *driver.Swap

	// finish stores the record, unless the swap is done, and reports whether it is stored.
	finish func() bool
}

// releaseAfter is Release for a call with an outcome.
func (h *Hold) releaseAfter(o *outcome, err *error) {
	m := h.m
	m.mu.Lock()
	if !h.freesKeysAtOnce() {
		m.mu.Unlock()
		h.committed, o = o.finish(), nil
		m.mu.Lock()
	}
	h.release(err, o)
}

// freesKeysAtOnce reports whether all of h's keys go straight back to the store
// when h ends, so that its outcome can go with them. The caller holds m.mu.
func (h *Hold) freesKeysAtOnce() bool {
	now := h.m.now()
	return h.m.keepsRecordsWithKeys && h.outer == nil && !slices.ContainsFunc(h.frames, func(f *frame) bool {
		l := f.lease
		return l.state != held || now.add(releaseTimeout) >= l.lossAt || len(l.frames) > 1 || l.nextWaiter() != nil || l.keepUntil > now
	})
}

// release ends h. The caller holds m.mu, and release unlocks it.
func (h *Hold) release(err *error, o *outcome) {
	m := h.m
	if h.state != running && h.state != unlocked {
		m.mu.Unlock()
		return
	}
	now := m.now()
	losses := h.expire(now)
	// Goroutines that the body left running are cancelled before the next holder can start.
	h.cancel(nil)
	wasLocked := h.state == running
	h.state = ended
	m.unlink(h)

	var e *Error
	if l := h.sharedLeaseInDoubt(); l != nil {
		e = newError(ErrLost, h.name, l.key, errSuspended)
		losses = append(losses, loss{h.ctx.Context, l.event(Lost, errSuspended)})
	}
	var buf [1]*lease
	unused := h.leaveAll(now, buf[:0])
	if h.lost != nil && o == nil {
		m.freeBriefly(unused, nil)
	} else {
		stored := m.free(unused, o)
		h.committed = h.committed || stored
	}
	for _, l := range unused {
		if l.state == lost && h.lost == nil {
			h.lost = l
			losses = append(losses, loss{h.ctx.Context, l.event(Lost, l.err)})
		}
	}
	if h.lost != nil {
		e = newError(ErrLost, h.name, h.lost.key, h.lost.err)
	}
	m.finishWork()
	m.mu.Unlock()

	m.reportLosses(losses)
	if wasLocked {
		h.reportEnd(now, e, err)
	}
}

// sharedLeaseInDoubt returns a lease that h leaves to other calls, if a suspension may have
// ended it. No release follows that could show the loss. The caller holds m.mu.
func (h *Hold) sharedLeaseInDoubt() *lease {
	for _, f := range h.frames {
		outermost := f.parent == nil || !f.parent.active // otherwise the enclosing call reports the loss
		if l := f.lease; l.state == held && outermost && len(l.frames) > 1 && h.m.usedUpByJump(l) {
			return l
		}
	}
	return nil
}

// reportEnd reports the end of a body, and a loss to its caller.
func (h *Hold) reportEnd(now instant, e *Error, err *error) {
	m, ctx := h.m, h.ctx.Context
	if len(m.observers) > 0 {
		event := h.event(Released, now.since(h.since))
		if e != nil {
			event.Err = e
		}
		m.report(ctx, event)
	}
	// After a commit or a stored outcome, an error would only invite a second run.
	if e != nil && err != nil && !h.committed {
		e.body = *err
		*err = m.fail(h.Context(), e)
	}
}

// leaveAll takes h's frames off their leases, and appends to unused the leases
// that nobody needs any more. The caller holds m.mu.
func (h *Hold) leaveAll(now instant, unused []*lease) []*lease {
	for _, f := range h.frames {
		if owner := h.transactionToKeep(f); owner != nil {
			owner.keepForTransaction(f)
			continue
		}
		l := f.lease
		l.leave(f)
		if len(l.frames) > 0 {
			continue
		}
		handedOff := h.m.handOff(l, now)
		if !handedOff {
			unused = append(unused, l)
		}
	}
	return unused
}
