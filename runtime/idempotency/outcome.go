package idempotency

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/core"
	"github.com/lockgen/lockgen/runtime/lock"
)

var errSuperseded = fmt.Errorf("a newer attempt has the record: %w", driver.ErrLost)

// recordOutcome decides what a retry gets after a body outside a transaction has
// returned err. A final outcome is stored with the release, and any other at once.
func (a *attempt) recordOutcome(hold *lock.Hold, err error) {
	switch ctx := hold.Context(); {
	case err == nil:
		a.prepareOutcome(nil)
	case core.Lock.InDoubt(hold) || matchesAny(err, lock.ErrOutcomeUnknown, lock.ErrLost):
		a.storeUnknown(ctx, err)
	case declaresRetryable(err):
		a.storeNoEffect(ctx, driver.MaxReplyTimeout)
	case ctx.Err() != nil || wasInterrupted(err):
		a.storeUnknown(ctx, err)
	case a.RerunOnError:
		a.storeNoEffect(ctx, driver.MaxReplyTimeout)
	default:
		a.prepareOutcome(err)
	}
}

func (a *attempt) prepareOutcome(bodyErr error) {
	a.noteChangedRequest()
	final := a.finalRecord(bodyErr)
	a.final = &final
}

func (a *attempt) processing() driver.Revision {
	return driver.Revision{Attempt: a.id, State: driver.Processing}
}

// storeAndRelease stores the outcome and frees the keys, in one exchange if the store can.
func (a *attempt) storeAndRelease(hold *lock.Hold, err *error) {
	next := *a.final
	a.final = nil
	swap := &driver.Swap{From: a.processing(), Next: next, Keep: a.Keep}
	core.Lock.SwapAndRelease(hold, swap, func() bool {
		a.stored = swap.Done() || a.storeOrReport(hold.Context(), next, driver.MaxReplyTimeout)
		return a.stored
	}, err)
}

// commitResult writes the outcome of a body that succeeded into its transaction.
func (a *attempt) commitResult(ctx context.Context) error {
	a.noteChangedRequest()
	next := a.finalRecord(nil)
	// No deadline applies: the wait may have passed during the body, and this transaction has the row.
	current, err := a.records.store.SwapRecord(ctx, a.processing(), next, a.Keep)
	if err == nil && current.Revision != next.Revision {
		err = errors.New("the record changed within its own transaction")
	}
	return a.records.storeError(ctx, err)
}

// storeNoEffect records that this attempt had no effect.
func (a *attempt) storeNoEffect(ctx context.Context, limit time.Duration) {
	if !a.marked {
		return
	}
	next := a.record(driver.Failed, payload{})
	if a.previous.State == driver.Unknown {
		next = a.pendingRecord(driver.Unknown) // the attempt before this one may have acted, and may still
	}
	a.storeOrReport(ctx, next, limit)
}

// storeUnknown records that this attempt is over, and may have had its effect.
func (a *attempt) storeUnknown(ctx context.Context, why error) {
	if !a.marked {
		return
	}
	a.noteChangedRequest()
	// After a rollback this is the only trace of the attempt, and an enclosing
	// transaction may hold it up until that has ended too.
	_ = a.store(ctx, a.record(driver.Unknown, pending{keep: a.Keep}.payload()), driver.MaxReplyTimeout) // reported either way
	a.records.reportUnknown(ctx, why)
}

// storeOrReport reports whether a known outcome was stored within limit.
func (a *attempt) storeOrReport(ctx context.Context, next driver.Record, limit time.Duration) bool {
	err := a.store(ctx, next, limit)
	if err != nil && !errors.Is(err, errSuperseded) {
		a.records.reportUnknown(ctx, err)
	}
	return err == nil
}

// store tries to store the outcome within limit. If the store is down it keeps trying
// after the call, which spares an operator the records of every call that was running
// during a failover.
func (a *attempt) store(ctx context.Context, next driver.Record, limit time.Duration) error {
	limited, cancel := a.records.detach(ctx, limit)
	defer cancel()
	err := driver.Retry(limited, time.Time{}, limit, func() error { return a.tryToStore(limited, next) })
	if driver.Retryable(err) {
		// The caller reports the first failure.
		core.Lock.StoreLater(a.records.m, func(ctx context.Context) error { return a.tryToStore(ctx, next) })
	}
	return err
}

// tryToStore tries once to store how this attempt ended.
func (a *attempt) tryToStore(ctx context.Context, next driver.Record) error {
	keep := a.Keep
	if next.State == driver.Unknown {
		keep = 0
	}
	for from := a.processing(); ; {
		current, err := a.records.store.SwapRecord(ctx, from, next, keep)
		switch {
		case err != nil || current.Revision == next.Revision:
			return err
		case current.Attempt == a.id && current.State == driver.Succeeded:
			return nil // an operator has found out that the attempt had its effect
		case current.Attempt == a.id:
			// Another call marked this attempt unknown. We have the real outcome, so we overwrite that.
		case current.State == driver.Absent, current.Revision == a.previous.Revision:
			// This attempt's mark was lost or rolled back, or is still on its way.
			// In the last case, this write makes the mark's swap fail when it arrives.
		case current.State == driver.Failed && next.State != driver.Failed:
			// A newer attempt did nothing, and its record would let a retry run.
		default:
			return errSuperseded
		}
		from = current.Revision
	}
}
