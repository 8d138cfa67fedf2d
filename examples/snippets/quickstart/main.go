// Quickstart is the program in the README.
package main

import (
	"context"
	"fmt"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/memstore"
)

//go:generate lockgen

// OrderService takes orders.
type OrderService struct{}

// CreateOrder never runs twice at once for one order.
//
//lock:key="order:"+orderId wait=3s lease=-1 fail="busy"
func (s *OrderService) CreateOrder(ctx context.Context, orderId string) (string, error) {
	return "created " + orderId, nil
}

func main() {
	locks := lock.NewManager(memstore.New()) // across processes: redisstore.New(rdb)
	defer locks.Close()

	orders := NewLockedOrderService(&OrderService{}, locks)
	fmt.Println(orders.CreateOrder(context.Background(), "1001"))
}
