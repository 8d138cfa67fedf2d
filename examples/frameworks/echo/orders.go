// Package echo locks a handler of echo.
package echo

import (
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/lockhttp"
)

//lock:key="order:"+c.Param("id") fail="busy"
func pay(c echo.Context) error {
	// Pass c.Request().Context() to other methods.
	return c.JSON(http.StatusOK, echo.Map{"status": "paid"})
}

// NewServer returns the service's routes. Give locks [ToHTTPError] with lock.WithErrorMapper.
func NewServer(locks *lock.Manager) *echo.Echo {
	e := echo.New()
	e.POST("/orders/:id/pay", lockedPay(locks))
	return e
}

// ToHTTPError gives a lock's error a status. echo answers any other error with 500.
func ToHTTPError(err *lock.Error) error {
	response, _ := lockhttp.ResponseFor(err)
	return echo.NewHTTPError(response.Status, response.Message).SetInternal(err)
}
