package wiring

import (
	"context"

	"github.com/lockgen/lockgen/runtime/lock"
)

// Inventory has the directives, so they apply to every implementation.
type Inventory interface {
	//lock:key="sku:"+sku
	Reserve(ctx context.Context, sku string, count int) error

	//lock:key="sku:"+sku mode=read
	Stock(ctx context.Context, sku string) (int, error)
}

// NewInventory is the one place that makes an Inventory.
func NewInventory(locks *lock.Manager) Inventory {
	return NewLockedInventory(&sqlInventory{}, locks)
}

type sqlInventory struct{}

func (*sqlInventory) Reserve(context.Context, string, int) error { return nil }

func (*sqlInventory) Stock(context.Context, string) (int, error) { return 0, nil }
