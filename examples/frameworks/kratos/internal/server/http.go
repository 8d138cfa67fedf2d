// Package server has the transports.
package server

import (
	"context"

	"github.com/go-kratos/kratos/v2/transport/http"

	"github.com/lockgen/lockgen/examples/frameworks/api"
)

// NewHTTPServer has a route in the shape that protoc-gen-go-http generates.
func NewHTTPServer(orders api.OrdersServer) *http.Server {
	server := http.NewServer()
	server.Route("/").POST("/orders/{order_id}/pay", func(c http.Context) error {
		req := new(api.PayRequest)
		if err := c.BindVars(req); err != nil {
			return err
		}
		pay := c.Middleware(func(ctx context.Context, req any) (any, error) {
			return orders.Pay(ctx, req.(*api.PayRequest))
		})
		return c.Returns(pay(c, req))
	})
	return server
}
