package idempotency

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/core"
	"github.com/lockgen/lockgen/runtime/lock"
)

var (
	errNoRecords      = errors.New("this store keeps no records or tickets; name one that does with lock.WithRecords")
	errNoTransactions = errors.New("tx=true needs a manager made with lock.WithTransactions")
)

// A recordClient is one call's access to its record. It limits how long the store may
// take, and turns its failures into the caller's errors.
type recordClient struct {
	m        *lock.Manager
	store    driver.Records
	name     string
	prefix   string    // the call's namespace, if the manager has them
	key      string    // as the store has it, with the prefix; empty for none
	deadline time.Time // when the call stops waiting; zero for never
	inTx     bool      // the record belongs in the context's transaction
}

// defaultWait is the wait of [Issue] and of an operator's requests. With the grace
// after it, they give up on a silent store after one reply timeout.
const defaultWait = driver.MaxReplyTimeout - driver.DeadlineGrace

// newRecordClient returns a client that has no key and no store yet.
func newRecordClient(ctx context.Context, m *lock.Manager, name string, wait time.Duration) (recordClient, error) {
	prefix, err := core.Lock.KeyPrefix(ctx, m)
	if err != nil {
		return recordClient{}, core.Lock.Fail(ctx, m, lock.ErrBadKey, name, "", err)
	}
	c := recordClient{m: m, name: name, prefix: prefix}
	if wait != lock.Forever {
		c.deadline = time.Now().Add(wait)
	}
	return c, nil
}

// setKey checks a user's key, and makes it the client's.
func (c *recordClient) setKey(ctx context.Context, key string) error {
	var err error
	switch full := c.prefix + key; {
	case key == "":
		err = errors.New("the idempotency key is empty")
	case len(full) > driver.MaxKeyLen:
		err = fmt.Errorf("the idempotency key has %d bytes, and the limit is %d", len(full), driver.MaxKeyLen)
	case strings.HasPrefix(key, reserved), strings.HasPrefix(full, reserved):
		err = fmt.Errorf("idempotency keys that begin with %q are reserved", reserved)
	default:
		c.key = strings.Clone(full) // it may outlive the call, whose caller may reuse its memory
		return nil
	}
	return c.fail(ctx, lock.ErrBadKey, err)
}

// open finds the store that keeps the record.
func (c *recordClient) open() error {
	c.store = core.Lock.Records(c.m)
	missing := errNoRecords
	if c.inTx {
		c.store, _ = core.Lock.Transactor(c.m).(driver.Records)
		missing = errNoTransactions
	}
	if c.store == nil {
		return missing
	}
	return nil
}

func (c *recordClient) waitLeft() time.Duration {
	if c.deadline.IsZero() {
		return lock.Forever
	}
	return max(time.Until(c.deadline), 0)
}

func (c *recordClient) read(ctx context.Context, key string) (record driver.Record, err error) {
	err = c.retry(ctx, c.deadline, c.retryLimit(), func(ctx context.Context) (err error) {
		record, err = c.store.Record(ctx, key)
		return err
	})
	return record, c.storeError(ctx, err)
}

// swap writes a record that expires after keep, or never if that is zero.
func (c *recordClient) swap(ctx context.Context, from driver.Revision, next driver.Record, keep time.Duration) (current driver.Record, err error) {
	err = c.retry(ctx, c.deadline, c.retryLimit(), func(ctx context.Context) (err error) {
		current, err = c.store.SwapRecord(ctx, from, next, keep)
		return err
	})
	return current, c.storeError(ctx, err)
}

// retryLimit is zero in a transaction, which no retry repairs once a statement has failed.
func (c *recordClient) retryLimit() time.Duration {
	if c.inTx {
		return 0
	}
	return driver.RetryLimit
}

// retry makes a request within the call's wait, and repeats it as [driver.Retry] does with
// the deadline until. It returns the first failure: in a transaction, the later ones only
// say that the transaction has ended.
func (c *recordClient) retry(ctx context.Context, until time.Time, limit time.Duration, request func(context.Context) error) error {
	var first error
	err := driver.Retry(ctx, until, limit, func() error {
		err := driver.WithDeadline(c.scope(ctx), c.deadline, request)
		first = cmp.Or(first, err)
		return err
	})
	if driver.Retryable(err) {
		return first
	}
	return err
}

// detach returns a context for a write that must go on even if the caller cancels.
func (c *recordClient) detach(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(c.scope(context.WithoutCancel(ctx)), limit)
}

// scope hides an enclosing transaction from a call that is not part of it. Its
// rollback would erase the record of an effect that it cannot undo.
func (c *recordClient) scope(ctx context.Context) context.Context {
	if c.inTx {
		return ctx
	}
	return withoutValues{ctx}
}

type withoutValues struct{ context.Context }

func (withoutValues) Value(any) any { return nil }

// AfterFunc spares each derived context a goroutine.
func (c withoutValues) AfterFunc(f func()) (stop func() bool) { return context.AfterFunc(c.Context, f) }

// swapDetached is swap for a context from detach, which alone limits it. It returns
// the store's own error.
func (c *recordClient) swapDetached(ctx context.Context, from driver.Revision, next driver.Record, keep time.Duration) (current driver.Record, err error) {
	err = driver.Retry(ctx, time.Time{}, driver.MaxReplyTimeout, func() (err error) {
		current, err = c.store.SwapRecord(ctx, from, next, keep)
		return err
	})
	return current, err
}

func (c *recordClient) storeError(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, driver.ErrRefused):
		return c.fail(ctx, lock.ErrRefused, err)
	}
	return c.fail(ctx, lock.ErrUnavailable, err)
}

func (c *recordClient) fail(ctx context.Context, kind, cause error) error {
	return core.Lock.Fail(ctx, c.m, kind, c.name, c.key, cause)
}

func (c *recordClient) reportUnknown(ctx context.Context, why error) {
	core.Lock.Report(ctx, c.m, lock.Event{Kind: lock.OutcomeUnknown, Name: c.name, Key: c.key, Err: why})
}
