package unittest

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/locktest"
)

func TestCancel(t *testing.T) {
	locks := locktest.New(t)
	refund := func(context.Context, string) error { return nil }
	orders := NewLockedOrders(&Orders{Refund: refund}, locks.Manager)

	free := locks.Busy("order:7")
	if err := orders.Cancel(t.Context(), "7"); !errors.Is(err, ErrTryLater) {
		t.Errorf("a busy order gave %v", err)
	}
	free()

	locks.Lose("order:7")
	if err := orders.Cancel(t.Context(), "7"); !errors.Is(err, lock.ErrLost) {
		t.Errorf("a lost lock gave %v", err)
	}
	if keys := locks.Taken(); !slices.Equal(keys, []string{"order:7"}) {
		t.Errorf("took %q", keys)
	}
}
