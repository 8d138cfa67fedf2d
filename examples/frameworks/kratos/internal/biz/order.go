// Package biz has the use cases.
package biz

import (
	"context"

	"github.com/lockgen/lockgen/runtime/lock"
)

// OrderUsecase takes payments.
type OrderUsecase struct{}

// NewOrderUsecase returns the wrapper, so a service that asks for the bare type does not compile.
func NewOrderUsecase(locks *lock.Manager) *LockedOrderUsecase {
	return NewLockedOrderUsecase(&OrderUsecase{}, locks)
}

// Pay pays for an order.
//
//lock:key="order:"+id fail="busy"
func (uc *OrderUsecase) Pay(ctx context.Context, id string) (status string, err error) {
	return "paid", nil
}
