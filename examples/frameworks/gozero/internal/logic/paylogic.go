// Package logic has an object for each route.
package logic

import (
	"context"

	"github.com/lockgen/lockgen/examples/frameworks/gozero/internal/svc"
	"github.com/lockgen/lockgen/examples/frameworks/gozero/internal/types"
)

// PayLogic serves one request.
type PayLogic struct {
	ctx    context.Context
	svcCtx *svc.ServiceContext
}

// NewPayLogic returns the logic for the request that ctx belongs to.
func NewPayLogic(ctx context.Context, svcCtx *svc.ServiceContext) *PayLogic {
	return &PayLogic{ctx: ctx, svcCtx: svcCtx}
}

// Pay has no directive: without a context parameter, it could not get the lock's context.
func (l *PayLogic) Pay(req *types.PayRequest) (*types.PayResponse, error) {
	status, err := l.svcCtx.Orders.Pay(l.ctx, req.ID)
	if err != nil {
		return nil, err
	}
	return &types.PayResponse{Status: status}, nil
}
