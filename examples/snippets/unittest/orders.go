// Package unittest has the service and the tests that docs/unit-tests.md shows.
package unittest

import (
	"context"
	"errors"
)

//go:generate lockgen

// ErrTryLater is what a caller gets for an order that is being changed.
var ErrTryLater = errors.New("try again later")

// Orders cancels orders.
//
//lock:direct only the tests wrap this service
type Orders struct {
	Refund func(ctx context.Context, id string) error
}

// Cancel refunds an order.
//
//lock:key="order:"+id fail=ErrTryLater
func (s *Orders) Cancel(ctx context.Context, id string) error { return s.Refund(ctx, id) }
