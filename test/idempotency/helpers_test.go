package idempotency_test

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
)

var (
	errDeclined = errors.New("declined")
	errDown     = errors.New("connection refused")
	quiet       = lock.WithLogger(slog.New(slog.DiscardHandler))
)

func payCall() idempotency.Call {
	return idempotency.Call{
		Lock: lock.Call{Name: "Orders.Pay", Key: "order:1", Wait: 3 * time.Second, Lease: lock.Watchdog},
		Key:  "pay:1",
		Keep: 24 * time.Hour,
	}
}

func succeed(context.Context) error { return nil }

func failWith(err error) func(context.Context) error {
	return func(context.Context) error { return err }
}
func resolve(ctx context.Context, m *lock.Manager, outcome idempotency.Outcome) error {
	record, err := idempotency.Lookup(ctx, m, "pay:1")
	if err != nil {
		return err
	}
	return idempotency.Resolve(ctx, m, record.Key, record.Attempt, outcome)
}
