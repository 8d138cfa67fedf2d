package idempotency

import (
	"context"
	"errors"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/core"
	"github.com/lockgen/lockgen/runtime/internal/txscope"
	"github.com/lockgen/lockgen/runtime/lock"
)

// errLeaveTransaction takes a record out of its caller's transaction. Callers
// never see it.
var errLeaveTransaction = errors.New("the record is to be stored outside the transaction")

// lockIfNew is lockAndMark without the mark, which belongs in the transaction.
func (a *attempt) lockIfNew(ctx context.Context, call lock.Call) (*lock.Hold, error) {
	look := &driver.Swap{Next: driver.Record{Key: a.records.key}}
	hold, err := core.Lock.AcquireAndSwap(ctx, a.records.m, call, look, nil)
	switch {
	case hold != nil || err != nil:
		return hold, err
	case look.Answered:
		return nil, a.overtakenBy(&look.Current)
	}
	return nil, a.overtakenBy(nil)
}

// runInTransaction runs a body whose writes commit or vanish with its record.
func (a *attempt) runInTransaction(hold *lock.Hold) error {
	var (
		bodyErr          error
		returned, nested bool
		// Each says that the body has ended, and that no rollback can undo what it did.
		unused, onlyRead bool
	)
	defer func() {
		if (unused || onlyRead) && !returned {
			a.leaveTransaction(hold)
			a.storeUnknown(hold.Context(), errNoReturn)
		}
	}()
	runBody := func(ctx context.Context) {
		defer func() { unused, onlyRead = !core.Lock.CheckTxUsed(hold), txscope.Of(ctx, nil).OnlyRead() }()
		bodyErr = a.body(withBody(ctx, a.records.key))
		returned = true
	}
	var mark *driver.Swap
	if a.Key != "" {
		mark = &driver.Swap{From: a.previous.Revision, Next: a.pendingRecord(driver.Processing)}
	}
	err := core.Lock.Transact(hold, mark, func(ctx context.Context) error {
		a.marked = mark != nil && mark.Done()
		if err := a.begin(ctx); err != nil {
			return err
		}
		nested = txscope.Of(ctx, nil).Nested()
		runBody(ctx)
		switch {
		case unused && nested:
			return errLeaveTransaction // the caller's rollback would erase the record
		case unused:
			return nil // a duplicate that gets in before the outcome is stored must find the mark
		case bodyErr != nil || !a.marked:
			return bodyErr
		case onlyRead:
			// A cancellation must not lose the outcome, since no rollback undoes this body.
			// The record still goes with the transaction, in case a function that the
			// body selected has written there.
			ctx, cancel := a.records.detach(ctx, driver.MaxReplyTimeout)
			defer cancel()
			return a.commitResult(ctx)
		}
		return a.commitResult(ctx)
	})
	if unused || onlyRead && bodyErr != nil {
		a.storeOutsideTransaction(hold, bodyErr, nested)
		return bodyErr
	}
	a.stored = err == nil
	if err != nil && bodyErr == nil {
		a.clearResults() // they describe writes that did not commit
	}
	if err != nil && (onlyRead || declaresUnknown(bodyErr)) {
		// The body may have acted where the rollback does not reach.
		a.leaveTransaction(hold)
		a.storeUnknown(hold.Context(), err)
	}
	return err
}

// leaveTransaction makes the attempt's further writes commit by themselves, and not
// with an enclosing transaction, and spends the ticket that a rollback may have given back.
func (a *attempt) leaveTransaction(hold *lock.Hold) {
	a.records.inTx = false
	if a.NeedsTicket {
		_ = a.spendTicket(hold.Context()) // a failure is reported
	}
}

// storeOutsideTransaction stores the outcome of a body that did not write in its transaction as if it had had none.
func (a *attempt) storeOutsideTransaction(hold *lock.Hold, bodyErr error, nested bool) {
	a.leaveTransaction(hold)
	if !a.marked {
		return
	}
	a.recordOutcome(hold, bodyErr)
	if a.final == nil {
		return
	}
	limit := driver.MaxReplyTimeout
	if nested {
		limit = driver.DeadlineGrace // on SQLite the write must wait for the caller, and is made in the background
	}
	// It cannot go with the release, since the locks may be in another store.
	a.stored = a.storeOrReport(hold.Context(), *a.final, limit)
	a.final = nil
}
