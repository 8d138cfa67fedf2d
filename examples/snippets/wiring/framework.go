package wiring

import (
	"context"

	"github.com/lockgen/lockgen/runtime/lock"
)

// PayServer stands for a framework's generated server, which makes a logic
// object for each request.
type PayServer struct{}

// Pay must not be edited: the framework would write it again.
func (*PayServer) Pay(ctx context.Context, orderID string) error {
	return (&payLogic{ctx: ctx}).pay(orderID)
}

type payLogic struct{ ctx context.Context }

func (l *payLogic) pay(string) error { return l.ctx.Err() }

// Payments is written by hand, and the generated server satisfies it.
type Payments interface {
	//lock:key="order:"+orderID
	Pay(ctx context.Context, orderID string) error
}

// NewPayments returns what to register with the framework.
func NewPayments(locks *lock.Manager) Payments {
	return NewLockedPayments(&PayServer{}, locks)
}
