package main

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
)

// A Queue delivers each deposit at least once.
type Queue interface {
	Publish(context.Context, Deposit) error

	// Deliver waits a while for a message and passes it to handle. Unless handle
	// returns nil, the message comes again.
	Deliver(ctx context.Context, handle func(Deposit) error) error
}

const redeliverAfter = 5 * time.Second

// consumeDeposits is one worker of a pool.
func consumeDeposits(ctx context.Context, queue Queue, shop *LockedShop) {
	handle := func(d Deposit) error {
		err := shop.ApplyDeposit(ctx, d)
		if isPermanent(err) {
			slog.Error("a deposit was refused", "id", d.ID, "account", d.Account, "cents", d.Cents, "error", err)
			return nil
		}
		return err
	}
	for ctx.Err() == nil {
		if err := queue.Deliver(ctx, handle); err != nil && ctx.Err() == nil {
			slog.Warn("a delivery failed", "error", err)
			sleep(ctx, time.Second)
		}
	}
}

// isPermanent reports whether delivering the message again would change nothing.
func isPermanent(err error) bool {
	return errors.As(err, new(*RejectedError)) || errors.Is(err, lock.ErrBadKey) || errors.Is(err, lock.ErrKeyReused)
}

// A memoryQueue stands in for a broker, and loses its messages with the process.
type memoryQueue chan Deposit

func newMemoryQueue() memoryQueue { return make(memoryQueue, 1000) }

func (q memoryQueue) Publish(ctx context.Context, d Deposit) error {
	select {
	case q <- d:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (q memoryQueue) Deliver(ctx context.Context, handle func(Deposit) error) error {
	select {
	case d := <-q:
		err := handle(d)
		if err != nil {
			time.AfterFunc(redeliverAfter, func() { q <- d })
		}
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
