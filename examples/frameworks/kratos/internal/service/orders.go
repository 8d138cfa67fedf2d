// Package service implements the API, for HTTP and gRPC alike.
package service

import (
	"context"

	"github.com/lockgen/lockgen/examples/frameworks/api"
	"github.com/lockgen/lockgen/examples/frameworks/kratos/internal/biz"
)

// OrdersService serves orders.proto.
type OrdersService struct {
	api.UnimplementedOrdersServer

	orders *biz.LockedOrderUsecase
}

// NewOrdersService asks for the wrapper.
func NewOrdersService(orders *biz.LockedOrderUsecase) *OrdersService {
	return &OrdersService{orders: orders}
}

// Pay pays for an order.
func (s *OrdersService) Pay(ctx context.Context, req *api.PayRequest) (*api.PayReply, error) {
	status, err := s.orders.Pay(ctx, req.GetOrderId())
	if err != nil {
		return nil, err
	}
	return &api.PayReply{Status: status}, nil
}
