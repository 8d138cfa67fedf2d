package wrappers_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/test/testdata/golden/accepted/defaults"
)

func TestNearestOptionWins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		locks, _ := newManager(t)
		orders, ctx := defaults.NewLockedOrders(&defaults.Orders{Patience: 3 * time.Second}, locks), t.Context()
		for _, c := range []struct {
			name, key string
			call      func() error
			wait      time.Duration
			want      error
		}{
			{"the package's", "order:1", func() error { return defaults.LockedArchive(locks)(ctx, "1") }, 2 * time.Second, defaults.ErrBusy},
			{"the type's", "order:1", func() error { return orders.Cancel(ctx, "1") }, 3 * time.Second, defaults.ErrBusy},
			{"the method's", "order:1", func() error { return orders.Ship(ctx, "1") }, 0, lock.ErrBusy},
			{"a skipped call", "order:sweep", func() error { return orders.Sweep(ctx) }, 0, nil},
		} {
			whileHeld(t, locks, c.key, func() {
				start := time.Now()
				err := c.call()
				if !errors.Is(err, c.want) || errors.Is(err, defaults.ErrBusy) != errors.Is(c.want, defaults.ErrBusy) || time.Since(start) != c.wait {
					t.Errorf("%s: got %v after %v, want %v after %v", c.name, err, time.Since(start), c.want, c.wait)
				}
			})
		}
	})
}

func TestParameterDoesNotHideADefault(t *testing.T) {
	locks, store := newManager(t)
	if err := defaults.NewLockedOrders(&defaults.Orders{}, locks).Extend(t.Context(), "1", time.Hour); err != nil {
		t.Fatal(err)
	}
	if lease := store.requests[0].Lease; lease < time.Minute || lease > 2*time.Minute {
		t.Errorf("the lease is %v, want the default's minute", lease)
	}
}
