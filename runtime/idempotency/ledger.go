package idempotency

import (
	"context"
	"errors"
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

// patience is how long the store gets for an answer before the body has run.
func (l *ledger) patience() time.Duration {
	return (&driver.Request{Deadline: l.deadline}).Patience(time.Now())
}

func (l *ledger) read(ctx context.Context) (driver.Record, error) {
	limited, cancel := context.WithTimeout(l.scope(ctx), l.patience())
	defer cancel()
	record, err := l.records.Record(limited, l.key)
	return record, l.storeError(ctx, err)
}

// swap writes a record that does not expire.
func (l *ledger) swap(ctx context.Context, from driver.Revision, next driver.Record) (driver.Record, error) {
	limited, cancel := context.WithTimeout(l.scope(ctx), l.patience())
	defer cancel()
	current, err := l.records.SwapRecord(limited, from, next, 0)
	return current, l.storeError(ctx, err)
}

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

// insist repeats a swap until the store answers or ctx ends.
func insist(ctx context.Context, records driver.Records, from driver.Revision, next driver.Record, keep time.Duration) (driver.Record, error) {
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, driver.Margin) {
		current, err := records.SwapRecord(ctx, from, next, keep)
		if err == nil || errors.Is(err, driver.ErrRefused) {
			return current, err
		}
		select {
		case <-ctx.Done():
			return current, err
		case <-time.After(pause):
		}
	}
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
