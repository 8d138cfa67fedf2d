package idempotency

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/core"
	"github.com/lockgen/lockgen/runtime/lock"
)

var (
	errNoRecords  = errors.New("this store keeps no records or tickets; name one that does with lock.WithRecords")
	errAbandoned  = errors.New("the attempt's lock ended before it stored an outcome")
	errUnreadable = errors.New("the record was written in a format that this version cannot read")
)

// A ledger is one call's way to one record. It limits how long the store may
// take, and turns its failures into the caller's errors.
type ledger struct {
	m         *lock.Manager
	records   driver.Records
	name, key string
	deadline  time.Time // when the call stops waiting; zero for never
	inTx      bool      // the record belongs in the context's transaction
}

// open finds the store that keeps the record.
func (l *ledger) open() error {
	var ok bool
	if l.inTx {
		if l.records, ok = core.Lock.Transactor(l.m).(driver.Records); !ok {
			return errors.New("tx=true needs a manager made with lock.WithTransactions")
		}
	} else if l.records = core.Lock.Records(l.m); l.records == nil {
		return errNoRecords
	}
	return nil
}

func (l *ledger) waitLeft() time.Duration {
	if l.deadline.IsZero() {
		return lock.Forever
	}
	return max(time.Until(l.deadline), 0)
}

// read and swap give up when the call's wait is over.

func (l *ledger) read(ctx context.Context) (record driver.Record, err error) {
	err = l.retry(ctx, func(ctx context.Context) (err error) {
		record, err = l.records.Record(ctx, l.key)
		return err
	})
	return record, err
}

// swap writes a record that does not expire.
func (l *ledger) swap(ctx context.Context, from driver.Revision, next driver.Record) (current driver.Record, err error) {
	err = l.retry(ctx, func(ctx context.Context) (err error) {
		current, err = l.records.SwapRecord(ctx, from, next, 0)
		return err
	})
	return current, err
}

// retry repeats a request after a stale connection, and returns the first failure
// if that does not help: in a transaction, the later ones only say that it has ended.
func (l *ledger) retry(ctx context.Context, request func(context.Context) error) error {
	limited, cancel := context.WithTimeout(l.scope(ctx), l.replyTimeout())
	defer cancel()
	var first error
	err := driver.Retry(limited, time.Time{}, 0, func() error {
		err := request(limited)
		first = cmp.Or(first, err)
		return err
	})
	if driver.Retryable(err) {
		err = first
	}
	return l.storeError(ctx, err)
}

// replyTimeout is how long the store gets for an answer before the body has run.
func (l *ledger) replyTimeout() time.Duration { return driver.ReplyTimeout(l.deadline) }

// detach returns a context for a write that the caller's end must not stop.
func (l *ledger) detach(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(l.scope(context.WithoutCancel(ctx)), limit)
}

// scope hides an enclosing transaction from a call that is not part of it. Its
// rollback would erase the record of an effect that it cannot undo.
func (l *ledger) scope(ctx context.Context) context.Context {
	if l.inTx {
		return ctx
	}
	return withoutValues{ctx}
}

type withoutValues struct{ context.Context }

func (withoutValues) Value(any) any { return nil }

// AfterFunc spares each derived context a goroutine.
func (c withoutValues) AfterFunc(f func()) (stop func() bool) { return context.AfterFunc(c.Context, f) }

// retrySwap repeats a swap until the store answers or ctx ends.
func retrySwap(ctx context.Context, records driver.Records, from driver.Revision, next driver.Record, keep time.Duration) (current driver.Record, err error) {
	err = driver.Retry(ctx, time.Time{}, math.MaxInt64, func() (err error) {
		current, err = records.SwapRecord(ctx, from, next, keep)
		return err
	})
	return current, err
}

func (l *ledger) storeError(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, driver.ErrRefused):
		return l.fail(ctx, lock.ErrRefused, err)
	}
	return l.fail(ctx, lock.ErrUnavailable, err)
}

func (l *ledger) fail(ctx context.Context, kind, cause error) error {
	return core.Lock.Fail(ctx, l.m, kind, l.name, l.key, cause)
}

func (l *ledger) reportUnknown(ctx context.Context, why error) {
	core.Lock.Report(ctx, l.m, lock.Event{Kind: lock.OutcomeUnknown, Name: l.name, Key: l.key, Err: why})
}
