package gozero

import (
	"testing"

	"github.com/zeromicro/go-zero/rest/router"

	"github.com/lockgen/lockgen/examples/frameworks/internal/shophttp"
	"github.com/lockgen/lockgen/runtime/locktest"
)

func TestTheLockApplies(t *testing.T) {
	locks, routes := locktest.New(t), router.NewRouter()
	if err := Register(routes, locks.Manager); err != nil {
		t.Fatal(err)
	}
	shophttp.CheckHandler(t, routes, locks, `{"message":"busy"}`)
}
