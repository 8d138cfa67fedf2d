package fx

import (
	"context"
	"errors"
	"testing"

	"go.uber.org/fx"
	"go.uber.org/fx/fxtest"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/memstore"
)

func TestTheLockApplies(t *testing.T) {
	var orders *LockedOrders
	var locks *lock.Manager
	app := fxtest.New(t, Module, fx.Provide(func() driver.Store { return memstore.New() }), fx.Populate(&orders, &locks))
	app.RequireStart()

	for held, want := range map[string]error{"order:7": lock.ErrBusy, "sku:lamp": lock.ErrBusy, "order:8": nil} {
		// Create is not given the holder's context, so it cannot re-enter.
		err := locks.Do(t.Context(), held, func(context.Context) error { return orders.Create(t.Context(), "7", "lamp") })
		if !errors.Is(err, want) {
			t.Errorf("while %s is held: got %v, want %v", held, err, want)
		}
	}

	app.RequireStop()
	if err := orders.Create(t.Context(), "7", "lamp"); !errors.Is(err, lock.ErrClosed) {
		t.Errorf("after the application has stopped: got %v", err)
	}
}
