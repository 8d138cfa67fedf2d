package wiring

import (
	"context"

	"github.com/lockgen/lockgen/runtime/lock"
)

// Orders is a plain struct.
type Orders struct {
	locks *lock.Manager
}

// NewOrders returns the wrapper, so that no caller ever sees the bare type.
func NewOrders(locks *lock.Manager) *LockedOrders {
	return NewLockedOrders(&Orders{locks: locks}, locks)
}

// Cancel cancels an order.
//
//lock:key="order:"+id wait=3s
func (s *Orders) Cancel(ctx context.Context, id string) error {
	return nil
}

// CancelAll locks each order in turn.
func (s *Orders) CancelAll(ctx context.Context, ids []string) error {
	for _, id := range ids {
		if err := NewLockedOrders(s, s.locks).Cancel(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

// Expire needs no wrapper: it holds the same key that Cancel asks for.
//
//lock:key="order:"+orderID
func (s *Orders) Expire(ctx context.Context, orderID string) error {
	return s.Cancel(ctx, orderID)
}

// Discard cancels an order that was never saved.
func (s *Orders) Discard(ctx context.Context, id string) error {
	//lock:direct nobody else knows this id yet
	return s.Cancel(ctx, id)
}
