package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

var errSoldOut = errors.New("sold out")

// Shop sells one product from a shelf.
type Shop struct {
	shelf shelf
}

// Buy reads the stock, takes the payment, and writes the stock back. Without the lock,
// two buyers read the same number, and one's update is lost.
//
//lock:key="stock:"+sku wait=30s lease=-1 fail="busy"
func (s *Shop) Buy(ctx context.Context, sku string) error {
	left, err := s.shelf.count(ctx, sku)
	if err != nil {
		return err
	}
	if left == 0 {
		return errSoldOut
	}
	time.Sleep(5 * time.Millisecond) // the payment
	return s.shelf.set(ctx, sku, left-1)
}

// A shelf is storage that can read and write, but not both in one atomic step.
type shelf interface {
	count(ctx context.Context, sku string) (int64, error)
	set(ctx context.Context, sku string, units int64) error
}

type memoryShelf struct{ units atomic.Int64 }

func (m *memoryShelf) count(context.Context, string) (int64, error) { return m.units.Load(), nil }

func (m *memoryShelf) set(_ context.Context, _ string, units int64) error {
	m.units.Store(units)
	return nil
}

type redisShelf struct{ client *redis.Client }

func (r redisShelf) count(ctx context.Context, sku string) (int64, error) {
	return r.client.Get(ctx, "lockgen-demo:"+sku).Int64()
}

func (r redisShelf) set(ctx context.Context, sku string, units int64) error {
	return r.client.Set(ctx, "lockgen-demo:"+sku, units, time.Minute).Err()
}
