// Package gozero locks a method behind an API service of go-zero. It is written by
// hand in goctl's layout. Only internal/orders is not part of that layout, and the
// handler and the types are as goctl leaves them.
package gozero

import (
	"context"
	"net/http"

	"github.com/zeromicro/go-zero/rest/httpx"

	"github.com/lockgen/lockgen/examples/frameworks/gozero/internal/handler"
	"github.com/lockgen/lockgen/examples/frameworks/gozero/internal/svc"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/lockhttp"
)

// Register does the work of main, on the router that a rest.Server has inside it.
func Register(router httpx.Router, locks *lock.Manager) error {
	httpx.SetErrorHandlerCtx(toResponse)
	return router.Handle(http.MethodPost, "/orders/:id/pay", handler.PayHandler(svc.NewServiceContext(locks)))
}

// toResponse gives a lock's error a status. By default go-zero answers with 400
// and the error's whole text, which may hold a key.
func toResponse(_ context.Context, err error) (int, any) {
	if response, ok := lockhttp.ResponseFor(err); ok {
		return response.Status, map[string]string{"message": response.Message}
	}
	return http.StatusBadRequest, err
}
