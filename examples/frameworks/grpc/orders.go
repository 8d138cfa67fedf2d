// Package grpc locks a method of a gRPC server.
package grpc

import (
	"context"
	"net/http"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lockgen/lockgen/examples/frameworks/api"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/lockhttp"
)

// Server serves orders.proto.
type Server struct {
	api.UnimplementedOrdersServer
}

// Pay pays for an order.
//
//lock:key="order:"+req.OrderId fail="busy"
func (s *Server) Pay(ctx context.Context, req *api.PayRequest) (*api.PayReply, error) {
	return &api.PayReply{Status: "paid"}, nil
}

// Register adds the service to server. Give locks [ToStatus] with lock.WithErrorMapper.
func Register(server *grpc.Server, locks *lock.Manager) {
	api.RegisterOrdersServer(server, NewLockedServer(&Server{}, locks))
}

// ToStatus gives a lock's error a code, and a message that holds no key. Clients
// retry Aborted and Unavailable, so only a call that did not run gets those.
func ToStatus(err *lock.Error) error {
	response, _ := lockhttp.ResponseFor(err)
	code := codes.Internal
	switch response.Status {
	case http.StatusConflict:
		code = codes.Aborted
	case http.StatusServiceUnavailable:
		code = codes.Unavailable
	case http.StatusBadRequest, http.StatusUnprocessableEntity:
		code = codes.InvalidArgument
	case http.StatusForbidden:
		code = codes.PermissionDenied
	case http.StatusGone:
		code = codes.AlreadyExists
	}
	return status.Error(code, response.Message)
}
