// Package gin locks a handler of gin.
package gin

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/lockhttp"
)

//lock:key="order:"+c.Param("id") fail="busy"
func pay(c *gin.Context) error {
	// Pass c.Request.Context() to other methods. The lock is not in c itself.
	c.JSON(http.StatusOK, gin.H{"status": "paid"})
	return nil
}

// NewRouter returns the service's routes.
func NewRouter(locks *lock.Manager) *gin.Engine {
	router := gin.New()
	router.POST("/orders/:id/pay", respond(lockedPay(locks)))
	return router
}

// respond adapts a handler that returns an error, which gin's own handlers do not.
func respond(handle func(*gin.Context) error) gin.HandlerFunc {
	return func(c *gin.Context) {
		err := handle(c)
		if err == nil {
			return
		}
		_ = c.Error(err) // for logging middleware; the result is err again
		c.Abort()
		if !c.Writer.Written() && !lockhttp.WriteError(c.Writer, err) {
			c.Status(http.StatusInternalServerError)
		}
	}
}
