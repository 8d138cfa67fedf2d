// Package kratos locks a use case of a Kratos service. It is written by hand in
// the layout of "kratos new".
package kratos

import (
	"github.com/go-kratos/kratos/v2/errors"
	"github.com/go-kratos/kratos/v2/transport/http"

	"github.com/lockgen/lockgen/examples/frameworks/kratos/internal/biz"
	"github.com/lockgen/lockgen/examples/frameworks/kratos/internal/server"
	"github.com/lockgen/lockgen/examples/frameworks/kratos/internal/service"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/lockhttp"
)

// NewServer calls the providers in turn, as the code that wire generates does.
// Give locks [ToKratos] with lock.WithErrorMapper.
func NewServer(locks *lock.Manager) *http.Server {
	orders := biz.NewOrderUsecase(locks)
	return server.NewHTTPServer(service.NewOrdersService(orders))
}

// ToKratos gives a lock's error a code, from which Kratos derives the gRPC code too.
func ToKratos(err *lock.Error) error {
	response, _ := lockhttp.ResponseFor(err)
	return errors.New(response.Status, "LOCK", response.Message).WithCause(err)
}
