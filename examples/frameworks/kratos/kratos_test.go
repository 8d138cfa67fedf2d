package kratos

import (
	"testing"

	"github.com/lockgen/lockgen/examples/frameworks/internal/shophttp"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/locktest"
)

func TestTheLockApplies(t *testing.T) {
	locks := locktest.New(t, lock.WithErrorMapper(ToKratos))
	shophttp.CheckHandler(t, NewServer(locks.Manager), locks, `{"code":409,"reason":"LOCK","message":"busy","metadata":{}}`)
}
