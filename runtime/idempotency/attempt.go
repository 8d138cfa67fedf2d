package idempotency

import (
	"context"
	"errors"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/codec"
	"github.com/lockgen/lockgen/runtime/internal/core"
	"github.com/lockgen/lockgen/runtime/internal/txscope"
	"github.com/lockgen/lockgen/runtime/lock"
)

// errOvertaken ends an attempt that must look at the record again. Callers never see it.
var errOvertaken = errors.New("another attempt came first")

var errNoReturn = errors.New("the body panicked or its goroutine exited")

// An attempt is one try of an operation to take the lock, mark the record as processing,
// run the body and store the outcome.
type attempt struct {
	*operation
	id         string
	previous   driver.Record // the record that it replaces
	unread     bool          // previous is only a guess that there is no record
	attemptKey string        // a lock key that it holds alone until it is over
	arguments  codec.Snapshot
	changed    string // see identity.changed
	heartbeat  heartbeat

	marked bool           // the store may have its record
	final  *driver.Record // its outcome, to be stored with the release
	stored bool           // the store has its outcome

	overtaken bool           // the record is not what the attempt took it to be
	current   *driver.Record // what the record is then, if the attempt has found out
}

// newAttempt prepares an attempt whose record will replace previous. Nil says that the record
// has not been read. The attempt then goes ahead only if it can lock and mark in one exchange.
func (o *operation) newAttempt(previous *driver.Record) *attempt {
	a := &attempt{operation: o, id: newAttemptID(core.Lock.WatchdogLease(o.records.m)), unread: previous == nil}
	if previous != nil {
		a.previous = *previous
	}
	return a
}

// overtakenBy ends the attempt before its body. current is nil if the record has yet to be read.
func (a *attempt) overtakenBy(current *driver.Record) error {
	a.overtaken, a.current = true, current
	return errOvertaken
}

// run takes the locks and runs the body.
func (a *attempt) run(ctx context.Context) (err error) {
	calls := make([]lock.Call, 0, 2)
	calls, a.attemptKey = a.locks(ctx, calls)
	if a.unread && len(calls) > 1 {
		return a.overtakenBy(nil)
	}
	keyHoldsBackDuplicates := a.Lock.Tx && (a.SameKeys || a.KeysFromSame) && lastsAsLongAsTheCall(ctx, a.Lock, a.attemptKey)
	var hold *lock.Hold
	for i, call := range calls {
		call.Wait = a.records.waitLeft()
		switch {
		case a.unread && call.Tx:
			hold, err = a.lockIfNew(ctx, call)
		case a.unread:
			hold, err = a.lockAndMark(ctx, call)
		case i == 0:
			hold, err = a.records.m.Acquire(ctx, call)
		default:
			hold, err = core.Lock.AcquireMore(ctx, a.records.m, call)
		}
		if err != nil {
			return err
		}
		defer a.release(hold, &err)
		ctx = hold.Context()
	}
	if !a.Lock.Tx {
		return a.runWithoutTransaction(hold)
	}
	if key := a.recordLockKey(); a.Key != "" && a.attemptKey != key && !keyHoldsBackDuplicates {
		// A duplicate with another lock key cannot see this uncommitted record, and would
		// wait at its row. After a rollback it would run before this attempt could store
		// an unknown outcome. So the record gets a lock of its own. That key is taken last,
		// since a duplicate's caller may hold the others.
		call := auxiliaryCall(a.Lock, key, lock.Write)
		call.Wait = a.records.waitLeft()
		var own *lock.Hold
		if own, err = core.Lock.AcquireMore(ctx, a.records.m, call); err != nil {
			return err
		}
		defer a.release(own, &err)
	}
	return a.runInTransaction(hold)
}

// release frees one of the attempt's locks. The first release also stores the outcome.
func (a *attempt) release(hold *lock.Hold, err *error) {
	switch {
	case a.stored || a.overtaken:
		// A stored outcome is what every retry will get, so a loss must not
		// tell this caller otherwise.
		hold.Release(nil)
	case a.final != nil:
		a.storeAndRelease(hold, err)
	default:
		hold.Release(err)
	}
}

// lockAndMark looks at the record, takes the lock and marks the record in one
// exchange. That works if there is no record and the keys are free.
func (a *attempt) lockAndMark(ctx context.Context, call lock.Call) (*lock.Hold, error) {
	swap := &driver.Swap{Next: a.pendingRecord(driver.Processing)}
	hold, err := core.Lock.AcquireAndSwap(ctx, a.records.m, call, swap, func(ctx context.Context) error {
		if !swap.Sent {
			return nil
		}
		return a.tryToStore(ctx, a.record(driver.Failed, payload{}))
	})
	switch {
	case hold != nil || err != nil:
		a.marked = err == nil
		return hold, err
	case swap.Answered && !swap.Done():
		return nil, a.overtakenBy(&swap.Current)
	}
	return nil, a.overtakenBy(nil)
}

// runWithoutTransaction runs a body whose effect does not commit with its record.
func (a *attempt) runWithoutTransaction(hold *lock.Hold) error {
	ctx := hold.Context()
	if err := a.begin(ctx); err != nil {
		// The call fails anyway, so it waits only briefly for this write.
		a.storeNoEffect(ctx, driver.DeadlineGrace)
		return err
	}
	if !a.marked {
		return a.body(withBody(ctx, a.records.key))
	}
	a.heartbeat.start(&a.records, a.id, core.Lock.WatchdogLease(a.records.m))
	defer a.heartbeat.stop()
	returned := false
	defer func() {
		if !returned {
			a.storeUnknown(ctx, errNoReturn)
		}
	}()
	err := a.body(withBody(txscope.Apart(ctx), a.records.key))
	returned = true
	a.recordOutcome(hold, err)
	return err
}

// begin does what must be done before the body may start.
func (a *attempt) begin(ctx context.Context) (err error) {
	if a.Key != "" && a.Format != None {
		if a.arguments, err = a.codec.Snapshot(a.Arguments); err != nil {
			return a.records.fail(ctx, lock.ErrRefused, err)
		}
	}
	if a.Key != "" && !a.marked {
		if err := a.mark(ctx); err != nil {
			return err
		}
	}
	// A body that started with a cancelled context would fail, and leave an unknown outcome.
	if err := ctx.Err(); err != nil {
		return err
	}
	if !a.NeedsTicket {
		return nil
	}
	if err := a.spendTicket(ctx); err != nil || a.Key == "" {
		return err
	}
	return ctx.Err() // with a record, the ticket is still valid for the retry
}

// pendingRecord returns this attempt's record while it may be running.
func (a *attempt) pendingRecord(state driver.State) driver.Record {
	return a.record(state, pending{a.Keep, a.records.prefix + a.attemptKey}.payload())
}

// mark makes the record this attempt's. The swap is also the second look at
// the record, which may have changed since the one before the lock.
func (a *attempt) mark(ctx context.Context) error {
	for {
		next := a.pendingRecord(driver.Processing)
		current, err := a.records.swap(ctx, a.previous.Revision, next, 0)
		switch {
		case err != nil || current.Revision == next.Revision:
			a.marked = true
			return err
		case !a.mayReplace(current):
			return a.overtakenBy(&current)
		}
		a.previous = current
	}
}
