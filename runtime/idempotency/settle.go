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

// releaseAfterSuccess stores the result and frees the keys, in one exchange if the store can.
func (a *attempt) releaseAfterSuccess(hold *lock.Hold, err *error) {
	next := a.record(driver.Succeeded, a.result)
	swap := &driver.Swap{From: driver.Revision{Attempt: a.id, State: driver.Processing}, Next: next, Keep: a.Keep}
	core.Lock.SwapAndRelease(hold, swap, func() bool {
		a.succeeded = swap.Done() || a.conclude(hold.Context(), next, driver.MaxReplyTimeout)
		return a.succeeded
	}, err)
}

func (a *attempt) commitResult(ctx context.Context) error {
	next := a.record(driver.Succeeded, a.encodeResult(a.arguments))
	// The body's time is not part of the wait, and the row is this call's own.
	current, err := a.ledger.records.SwapRecord(ctx, a.record(driver.Processing, nil).Revision, next, a.Keep)
	if err == nil && current.Revision != next.Revision {
		err = errors.New("the record changed within its own transaction")
	}
	return a.ledger.storeError(ctx, err)
}

// withdraw records that this attempt had no effect.
func (a *attempt) withdraw(ctx context.Context, limit time.Duration) {
	if !a.marked {
		return
	}
	next := a.record(driver.Failed, nil)
	if a.previous.State == driver.Unknown {
		next = a.unsettled(driver.Unknown) // which says nothing of the attempt before it
	}
	a.conclude(ctx, next, limit)
}

func (a *attempt) leaveUnknown(ctx context.Context, why error) {
	if a.marked {
		// After a rollback this is the only trace of the attempt, and an enclosing
		// transaction may hold it up until that has ended too.
		_ = a.offer(ctx, a.unsettled(driver.Unknown), driver.MaxReplyTimeout) // reported either way
		a.ledger.reportUnknown(ctx, why)
	}
}

// conclude reports whether a known outcome was stored within limit.
func (a *attempt) conclude(ctx context.Context, next driver.Record, limit time.Duration) bool {
	err := a.offer(ctx, next, limit)
	if err != nil && !errors.Is(err, errSuperseded) {
		a.ledger.reportUnknown(ctx, err)
	}
	return err == nil
}

// offer tries to settle within limit. If the store is down it keeps trying after
// the call, which spares an operator the records of every call that was running
// during a failover.
func (a *attempt) offer(ctx context.Context, next driver.Record, limit time.Duration) error {
	limited, cancel := a.ledger.detach(ctx, limit)
	defer cancel()
	err := driver.Retry(limited, time.Time{}, limit, func() error { return a.settle(limited, next) })
	if driver.Retryable(err) {
		// The caller reports the first failure.
		core.Lock.StoreLater(a.ledger.m, func(ctx context.Context) error { return a.settle(ctx, next) })
	}
	return err
}

// settle tries once to store how this attempt ended.
func (a *attempt) settle(ctx context.Context, next driver.Record) error {
	keep := a.Keep
	if next.State == driver.Unknown {
		keep = 0
	}
	from := driver.Revision{Attempt: a.id, State: driver.Processing}
	for {
		current, err := a.ledger.records.SwapRecord(ctx, from, next, keep)
		switch {
		case err != nil || current.Revision == next.Revision:
			return err
		case current.Attempt == a.id && current.State == driver.Succeeded:
			return nil // an operator knew better
		case current.Attempt == a.id:
			// Another call marked this attempt unknown. We have the real outcome, so we overwrite that.
		case current.State == driver.Absent, current.Revision == a.previous.Revision:
			// The mark was lost, rolled back or is still on its way, in which
			// case this write keeps it from landing.
		case current.State == driver.Failed && next.State == driver.Succeeded:
			// A newer attempt did nothing, and its record would let a retry run.
		default:
			return errSuperseded
		}
		from = current.Revision
	}
}
