package sqlstore

import (
	"context"
)

// A turn is a semaphore that serves in order. A nil turn admits everybody.
type turn chan struct{}

func (t turn) take(ctx context.Context) error {
	if t == nil {
		return nil
	}
	select {
	case t <- struct{}{}: // a free turn is taken even if the time is up
		return nil
	default:
	}
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (t turn) leave() {
	if t != nil {
		<-t
	}
}

// await runs work on a goroutine of its own, so as to return when ctx ends even
// if the database's driver does not: SQLite sleeps through its busy_timeout.
func await[T any](ctx context.Context, work func() (T, error)) (T, error) {
	var (
		value, zero T
		err         error
	)
	if ctx.Err() != nil {
		return zero, ctx.Err()
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		value, err = work()
	}()
	select {
	case <-done:
		if err != nil && ctx.Err() != nil {
			return zero, ctx.Err() // drivers have their own words for it
		}
		return value, err
	case <-ctx.Done():
		return zero, ctx.Err()
	}
}
