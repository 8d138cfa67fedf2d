// Package fx has fx hand out wrappers, for an interface and for a struct.
package fx

import (
	"context"

	"go.uber.org/fx"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
)

// Module provides an [Inventory] and a [*LockedOrders], and needs a driver.Store.
// Its constructors return wrappers, so the container never has a bare value.
var Module = fx.Module("orders", fx.Provide(newManager, NewInventory, NewOrders))

func newManager(lifecycle fx.Lifecycle, store driver.Store) *lock.Manager {
	locks := lock.NewManager(store)
	lifecycle.Append(fx.StopHook(locks.Shutdown))
	return locks
}

// Inventory keeps stock.
type Inventory interface {
	//lock:key="sku:"+sku wait=0
	Reserve(ctx context.Context, sku string) error
}

// NewInventory is the one place that makes an Inventory.
func NewInventory(locks *lock.Manager) Inventory {
	return NewLockedInventory(sqlInventory{}, locks)
}

type sqlInventory struct{}

func (sqlInventory) Reserve(context.Context, string) error { return nil }

// Orders takes orders.
type Orders struct{ inventory Inventory }

// NewOrders is the one place that makes an Orders.
func NewOrders(inventory Inventory, locks *lock.Manager) *LockedOrders {
	return NewLockedOrders(&Orders{inventory}, locks)
}

// Create reserves the stock of an order.
//
//lock:key="order:"+id wait=0
func (s *Orders) Create(ctx context.Context, id, sku string) error {
	return s.inventory.Reserve(ctx, sku)
}
