package lock

import (
	"context"
	"errors"

	"github.com/lockgen/lockgen/runtime/driver"
)

// Transact runs body in a transaction, under the database's own lock on each
// key, and commits if it returns nil. It is for a [Call] with Tx. With SkipIfBusy
// too, it returns nil without running body if the database's lock is busy.
//
// If body never uses the transaction, no rollback can undo what it did. Its result
// then stands as it would without Tx, and a [TxUnused] event is reported.
func (h *Hold) Transact(body func(context.Context) error) error {
	return h.transact(nil, func(ctx context.Context) error {
		defer h.checkTxUsed()
		return body(ctx)
	})
}

// checkTxUsed reports whether a body that has just ended used its transaction,
// and tells the observers if it did not.
func (h *Hold) checkTxUsed() bool {
	used := h.txUsed.Load()
	if !used {
		h.m.report(h.Context(), h.event(TxUnused, 0))
	}
	return used
}

func (h *Hold) transact(swap *driver.Swap, body func(context.Context) error) error {
	m, ctx := h.m, h.Context()
	if h.tx == nil {
		return m.fail(ctx, newError(ErrRefused, h.name, h.keys[0], errors.New("Transact needs a Call with Tx")))
	}
	h.setInTx(true)
	defer h.setInTx(false)

	var ran bool
	var bodyErr error
	req := driver.TxRequest{Keys: h.keys, Mode: h.mode, Deadline: m.timeOf(m.now().deadlineAfter(h.wait)), Used: &h.txUsed, Swap: swap}
	if req.Mode == Permit {
		req.Mode = Read // the database's own locks do not count their holders
	}
	err := m.transactor.Transact(ctx, req, func(ctx context.Context) error {
		ran = true
		bodyErr = body(ctx)
		return bodyErr
	})
	switch {
	case ran && !h.txUsed.Load():
		return bodyErr
	case err == nil:
		h.committed = true
		return nil
	case bodyErr != nil:
		return bodyErr
	case errors.Is(err, driver.ErrCommitUnknown):
		e := newError(ErrOutcomeUnknown, h.name, h.keys[0], err)
		m.report(ctx, Event{Kind: OutcomeUnknown, Name: h.name, Key: e.Key, Err: e})
		return m.fail(ctx, e)
	case ran && ctx.Err() == nil:
		// The database turned the body's writes down, which is the body's error.
		return err
	}
	m.mu.Lock()
	kind, cause := h.kindOf(err)
	m.mu.Unlock()
	switch {
	case ctx.Err() != nil: // for a loss too, which Release reports
		return ctx.Err()
	case errors.Is(kind, ErrBusy) && h.tx.SkipIfBusy:
		m.report(ctx, h.event(Skipped, 0))
		return nil
	case errors.Is(kind, ErrBusy):
		return m.fail(ctx, h.tx.busy(h.name, h.keys[0]))
	}
	return m.fail(ctx, newError(kind, h.name, h.keys[0], cause))
}

func (h *Hold) setInTx(open bool) {
	h.m.mu.Lock()
	defer h.m.mu.Unlock()
	h.inTx = open
}

// keepForTransaction moves f, whose call has ended, to the call that owns the
// enclosing transaction, if there is one. Otherwise the next holder of the key
// would not see writes that are yet to commit. The caller holds m.mu.
func (h *Hold) keepForTransaction(f *frame) bool {
	var owner *Hold
	covered, passedParent := false, false
	for outer := h.outer; outer != nil; outer = outer.outer {
		if outer.m != h.m {
			continue
		}
		passedParent = passedParent || f.parent != nil && f.parent.active && f.parent.hold == outer
		if outer.inTx {
			owner, covered = outer, passedParent
		}
	}
	// A key that the transaction has through f's parent lasts long enough.
	if owner == nil || covered {
		return false
	}
	f.hold, f.kept = owner, true
	owner.frames = append(owner.frames, f)
	if f.lease.state == lost {
		owner.loseTo(f.lease)
	}
	f.lease.dismissOwners()
	return true
}
