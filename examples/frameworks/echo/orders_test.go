package echo

import (
	"testing"

	"github.com/lockgen/lockgen/examples/frameworks/internal/shophttp"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/locktest"
)

func TestTheLockApplies(t *testing.T) {
	locks := locktest.New(t, lock.WithErrorMapper(ToHTTPError))
	shophttp.CheckHandler(t, NewServer(locks.Manager), locks, `{"message":"busy"}`)
}
