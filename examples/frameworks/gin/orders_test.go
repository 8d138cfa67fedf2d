package gin

import (
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/lockgen/lockgen/examples/frameworks/internal/shophttp"
	"github.com/lockgen/lockgen/runtime/locktest"
)

func TestTheLockApplies(t *testing.T) {
	gin.SetMode(gin.TestMode)
	locks := locktest.New(t)
	shophttp.CheckHandler(t, NewRouter(locks.Manager), locks, "busy")
}
