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
	if h.txCall == nil {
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
		// The database has refused the commit, as for a deferred constraint. That is no failure of the lock.
		return err
	}
	m.mu.Lock()
	kind, cause := h.kindOf(err)
	m.mu.Unlock()
	switch {
	case kind == nil:
		event := h.event(Failed, 0)
		event.Held, event.Reason, event.Err = h.failsFirst(), "canceled", ctx.Err()
		m.report(ctx, event)
		return ctx.Err()
	case ctx.Err() != nil: // for a loss, which Release reports
		return ctx.Err()
	case errors.Is(kind, ErrBusy) && h.txCall.SkipIfBusy:
		event := h.event(Skipped, 0)
		event.Held = h.failsFirst()
		m.report(ctx, event)
		return nil
	case errors.Is(kind, ErrBusy):
		return m.fail(ctx, h.txCall.busy(h.name, h.keys[0]))
	}
	return m.fail(ctx, newError(kind, h.name, h.keys[0], cause))
}

func (h *Hold) setInTx(open bool) {
	h.m.mu.Lock()
	defer h.m.mu.Unlock()
	h.inTx = open
}

// transactionToKeep returns the call whose open transaction must keep f after h's body
// has ended, or nil. If f left now, the next holder of its key would not see the writes
// that the transaction has yet to commit. The caller holds m.mu.
func (h *Hold) transactionToKeep(f *frame) *Hold {
	if h.state != ended {
		return nil // the call has failed before its body could write
	}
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
	if covered {
		return nil // the transaction has the key through f's parent already
	}
	return owner
}

// keepForTransaction makes f one of h's own frames. The caller holds m.mu.
func (h *Hold) keepForTransaction(f *frame) {
	f.hold, f.kept = h, true
	h.frames = append(h.frames, f)
	if f.lease.state == lost {
		h.markLost(f.lease)
	}
	f.lease.wakeOwners()
}
