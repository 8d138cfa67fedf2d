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

// errOvertaken unwinds an attempt that has set its overtaken field. It never leaves
// this package.
var errOvertaken = errors.New("another attempt came first")

var errNoReturn = errors.New("the body panicked or its goroutine exited")

// An attempt is the part of an operation that holds the lock.
type attempt struct {
	*operation
	id         string
	previous   driver.Record // what it replaces
	unread     bool          // previous is only a guess that there is no record
	attemptKey string        // a lock key that it holds alone until it is over
	arguments  codec.Snapshot
	changed    string // see identity
	heartbeat  heartbeat

	marked bool           // the store may have its record
	final  *driver.Record // its outcome, to be stored with the release
	stored bool           // the store has its outcome

	overtaken bool           // the record is not what the attempt took it to be
	current   *driver.Record // what the record is then, if the attempt has found out
}

// newAttempt prepares to run the body in place of the previous record. If that is nil,
// the attempt goes ahead only if it can lock and mark at once.
func (o *operation) newAttempt(previous *driver.Record) *attempt {
	a := &attempt{operation: o, id: newAttemptID(core.Lock.WatchdogLease(o.records.m)), unread: previous == nil}
	if previous != nil {
		a.previous = *previous
	}
	return a
}

func (a *attempt) yieldTo(current *driver.Record) error {
	a.overtaken, a.current = true, current
	return errOvertaken
}

// run takes the locks and runs the body.
func (a *attempt) run(ctx context.Context) (err error) {
	calls := make([]lock.Call, 0, 2)
	calls, a.attemptKey = a.locks(ctx, calls)
	if a.unread && len(calls) > 1 {
		return a.yieldTo(nil)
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
		return a.runAlone(hold)
	}
	if key := a.recordLockKey(); a.Key != "" && a.attemptKey != key && !keyHoldsBackDuplicates {
		// A duplicate with another key cannot see this record. It would wait at the
		// row, and run between a rollback and the record of an unknown outcome.
		// This key comes last, since a duplicate's caller may hold the others.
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

// release frees one of the attempt's locks. The first release takes the outcome along.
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
		return nil, a.yieldTo(&swap.Current)
	}
	return nil, a.yieldTo(nil)
}

// runAlone runs a body whose effect is apart from its record.
func (a *attempt) runAlone(hold *lock.Hold) error {
	ctx := hold.Context()
	if err := a.begin(ctx); err != nil {
		// The caller has an error coming, and must not wait long for it.
		a.withdraw(ctx, driver.DeadlineGrace)
		return err
	}
	if !a.marked {
		return a.body(enter(ctx, a.records.key))
	}
	a.heartbeat.start(&a.records, a.id, core.Lock.WatchdogLease(a.records.m))
	defer a.heartbeat.stop()
	returned := false
	defer func() {
		if !returned {
			a.leaveUnknown(ctx, errNoReturn)
		}
	}()
	err := a.body(enter(txscope.Apart(ctx), a.records.key))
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
			return a.yieldTo(&current)
		}
		a.previous = current
	}
}
