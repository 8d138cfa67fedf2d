// Package basic has a directive on a method, an interface method and a function.
package basic

import "context"

//go:generate go tool lockgen

type Order struct {
	ID     string
	UserID int64
}

type OrderService struct{}

// CreateOrder mentions a lock in prose: the lock key is the order's, and
// lock: this colon means nothing.
//
//lock:key="order:"+orderId wait=3s lease=-1 fail="busy"
func (s *OrderService) CreateOrder(ctx context.Context, orderId string, userId int64) (*Order, error) {
	return &Order{ID: orderId, UserID: userId}, nil
}

//lock:key="user:"+userId
func (s *OrderService) Touch(ctx context.Context, userId int64) error { return nil }

//lock:key="orders"
func (s *OrderService) Recount(ctx context.Context) error { return nil }

// Count has no directive, so the wrapper leaves it alone.
func (s *OrderService) Count() int { return 0 }

type Inventory interface {
	//lock:key="sku:"+sku
	Reserve(ctx context.Context, sku string, count int) error
	Stock(ctx context.Context, sku string) (int, error)
}

//lock:key="report:"+day wait=-1
func BuildReport(ctx context.Context, day string) (string, error) { return day, nil }

type cart struct{}

//lock:key="cart:"+id
func (c *cart) empty(ctx context.Context, id string) error { return nil }
