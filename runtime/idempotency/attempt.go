package idempotency

import (
	"context"
	"errors"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/codec"
	"github.com/lockgen/lockgen/runtime/internal/core"
	"github.com/lockgen/lockgen/runtime/internal/id"
	"github.com/lockgen/lockgen/runtime/lock"
)

// overtaken says that the record is not what the attempt took it to be. It never
// leaves this package.
type overtaken struct {
	by     driver.Record
	unread bool // the attempt has not found out, and the record is still to be read
}

func (overtaken) Error() string { return "another attempt came first" }

// An attempt is the part of an operation that holds the lock.
type attempt struct {
	*operation
	id        string
	previous  driver.Record // what it replaces
	guard     string        // a lock key that it holds alone until it has settled
	arguments codec.Snapshot
	marked    bool   // the store may have its record
	result    []byte // of a body that succeeded outside a transaction, to be stored with the release
	succeeded bool   // the store has its result
}

// attempt runs the body in place of the previous record. If that is nil, the record
// has not been read, and attempt goes ahead only if it can lock and mark at once.
func (o *operation) attempt(ctx context.Context, previous *driver.Record) (err error) {
	a := &attempt{operation: o, id: id.New()}
	release := func(hold *lock.Hold) {
		switch {
		case a.succeeded || errors.As(err, new(overtaken)):
			// A stored success is what every retry will get, so a loss must not
			// tell this caller otherwise.
			hold.Release(nil)
		case a.result != nil:
			a.releaseAfterSuccess(hold, &err)
			a.result = nil
		default:
			hold.Release(&err)
		}
	}
	var calls []lock.Call
	calls, a.guard = a.locks(ctx)
	if previous != nil {
		a.previous = *previous
	} else if len(calls) > 1 || o.Lock.Tx {
		return overtaken{unread: true}
	}
	var hold *lock.Hold
	for i, call := range calls {
		call.Wait = o.ledger.waitLeft()
		switch {
		case previous == nil:
			hold, err = a.lockAndMark(ctx, call)
		case i == 0:
			hold, err = o.ledger.m.Acquire(ctx, call)
		default:
			hold, err = core.Lock.AcquireMore(ctx, o.ledger.m, call)
		}
		if err != nil {
			return err
		}
		defer release(hold)
		ctx = hold.Context()
	}
	if key := lockKeyOf(o.Key); o.Lock.Tx && o.Key != "" && a.guard != key {
		// A duplicate with another key cannot see this record. It would wait at the
		// row, and run between a rollback and the record of an unknown outcome.
		// This key comes last, since a duplicate's caller may hold the others.
		call := guardCall(o.Lock, key, lock.Write)
		call.Wait = o.ledger.waitLeft()
		own, err := core.Lock.AcquireMore(ctx, o.ledger.m, call)
		if err != nil {
			return err
		}
		defer release(own)
	}
	if o.Lock.Tx {
		return a.runInTransaction(hold)
	}
	return a.runAlone(hold)
}

// lockAndMark looks at the record, takes the lock and marks the record in one
// exchange. That works if there is no record and the keys are free.
func (a *attempt) lockAndMark(ctx context.Context, call lock.Call) (*lock.Hold, error) {
	swap := &driver.Swap{Next: a.unsettled(driver.Processing)}
	hold, err := core.Lock.AcquireAndSwap(ctx, a.ledger.m, call, swap, func(ctx context.Context) error {
		if !swap.Sent {
			return nil
		}
		return a.settle(ctx, a.record(driver.Failed, nil))
	})
	if hold == nil && err == nil {
		return nil, overtaken{by: swap.Current, unread: !swap.Answered || swap.Done()}
	}
	a.marked = err == nil
	return hold, err
}

// runAlone runs a body whose effect is apart from its record.
func (a *attempt) runAlone(hold *lock.Hold) error {
	ctx := hold.Context()
	if err := a.begin(ctx); err != nil {
		// The caller has an error coming, and must not wait long for it.
		a.withdraw(ctx, driver.DeadlineGrace)
		return err
	}
	returned := false
	defer func() {
		if !returned {
			a.leaveUnknown(ctx, errors.New("the body panicked or its goroutine exited"))
		}
	}()
	err := a.body(enter(ctx, a.Key))
	returned = true
	switch {
	case !a.marked:
	case err == nil:
		a.result = a.encodeResult(a.arguments)
	case ctx.Err() != nil || core.Lock.InDoubt(hold) || mayHaveActed(err):
		a.leaveUnknown(ctx, err)
	default:
		a.withdraw(ctx, driver.MaxReplyTimeout)
	}
	return err
}

// runInTransaction runs a body whose writes commit or vanish with its record.
func (a *attempt) runInTransaction(hold *lock.Hold) error {
	var bodyErr error
	err := hold.Transact(func(ctx context.Context) error {
		if err := a.begin(ctx); err != nil {
			return err
		}
		if bodyErr = a.body(enter(ctx, a.Key)); bodyErr != nil || !a.marked {
			return bodyErr
		}
		return a.commitResult(ctx)
	})
	a.succeeded = err == nil
	if err != nil && bodyErr == nil {
		a.clearResults() // they describe writes that did not commit
	}
	if errors.Is(bodyErr, lock.ErrOutcomeUnknown) {
		// The body says that it acted where the rollback does not reach. So
		// this record must not wait for an enclosing transaction either.
		a.ledger.inTx = false
		a.leaveUnknown(hold.Context(), bodyErr)
		if a.NeedsTicket {
			_ = a.spendTicket(hold.Context()) // the rollback may have given it back; a failure is reported
		}
	}
	return err
}

// begin does what must be done before the body may start.
func (a *attempt) begin(ctx context.Context) error {
	var err error
	if a.arguments, err = a.codec.Snapshot(a.Arguments); err != nil {
		return a.ledger.fail(ctx, lock.ErrRefused, err)
	}
	if a.Key != "" && !a.marked {
		if err := a.mark(ctx); err != nil {
			return err
		}
	}
	// A body that started now would fail, and be taken for one that may have acted.
	if err := ctx.Err(); err != nil {
		return err
	}
	if !a.NeedsTicket {
		return nil
	}
	if err := a.spendTicket(ctx); err != nil || a.Key == "" {
		return err
	}
	return ctx.Err() // beside a record, the ticket will serve the retry
}

// unsettled returns this attempt's record while it is processing or unknown.
func (a *attempt) unsettled(state driver.State) driver.Record {
	return a.record(state, pending{a.Keep, a.guard}.encode())
}

// mark makes the record this attempt's. The swap is also the second look at
// the record, which may have changed since the one before the lock.
func (a *attempt) mark(ctx context.Context) error {
	next := a.unsettled(driver.Processing)
	for {
		current, err := a.ledger.swap(ctx, a.previous.Revision, next)
		switch {
		case err != nil:
			a.marked = true
			return err
		case current.Revision == next.Revision:
			a.marked = true
			return nil
		case !a.mayFollow(current):
			return overtaken{by: current}
		}
		a.previous = current
	}
}

// record returns this attempt's record in the given state.
func (a *attempt) record(state driver.State, result []byte) driver.Record {
	return driver.Record{
		Revision:    driver.Revision{Attempt: a.id, State: state},
		Key:         a.Key,
		Name:        a.Lock.Name,
		Fingerprint: a.fingerprint,
		Result:      result,
	}
}
