// Package safe is correct code that looks like a bypass or a deadlock. The
// checker must find nothing in it.
package safe

import (
	"context"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
)

type OrderID string

type Order struct {
	ID   string
	Paid bool
}

func (o *Order) GetID() string { return o.ID }

func orderKey(id string) string { return "order:" + id }

const prefix = "order:"

type Orders struct {
	tenant string
	locks  *lock.Manager
	self   *LockedOrders
}

//lock:key="order:"+id
func (s *Orders) check(ctx context.Context, id string) error { return nil }

//lock:key="order:"+id mode=read
func (s *Orders) view(ctx context.Context, id string) error {
	return s.self.view(context.Background(), id) // readers share
}

//lock:key=prefix+orderId
func (s *Orders) SameKey(ctx context.Context, orderId OrderID) error {
	defer func() { _ = s.view(ctx, string(orderId)) }()
	return s.check(ctx, string(orderId))
}

//lock:key=["order:"+o.ID, "stock"]
func (s *Orders) SameField(ctx context.Context, o *Order) error {
	o.Paid = true
	id := o.ID
	return s.check(ctx, id)
}

//lock:key="order:"+o.GetID()
func (s *Orders) SameGetter(ctx context.Context, o *Order) error { return s.check(ctx, o.GetID()) }

//lock:key="order:7"
func (s *Orders) SameConstant(ctx context.Context) error { return s.check(ctx, "7") }

//lock:key=s.tenant+":"+orderKey(id)
func (s *Orders) inner(ctx context.Context, id string) error { return nil }

//lock:key=s.tenant+":"+orderKey(id)
func (s *Orders) SameFunction(ctx context.Context, id string) error { return s.inner(ctx, id) }

func (s *Orders) ThroughWrapper(ctx context.Context, id string) error {
	return NewLockedOrders(s, s.locks).check(ctx, id)
}

func (s *Orders) Waived(ctx context.Context) error {
	_ = s.check(ctx, "1") //lock:direct the order is not visible to others yet
	//lock:direct nor is this one
	return wrap(
		s.check(ctx, "2"),
	)
}

func wrap(err error) error { return err }

//lock:key="order:"+id
func (s *Orders) Nested(ctx context.Context, id, other string) error {
	go func() { _ = s.self.check(context.Background(), id) }() // waits its turn
	_ = s.self.check(context.Background(), other)
	_ = s.self.check(context.WithoutCancel(ctx), id)
	detached := context.Background()
	if id != other {
		detached = ctx
	}
	_ = s.self.check(detached, id)
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	return s.self.check(ctx, id)
}

//lock:key="user:"+id
func (s *Orders) User(ctx context.Context, id string) error { return s.self.check(ctx, id) }

//lock:key="user:"+id wait=0
func (s *Orders) tryUser(ctx context.Context, id string) error { return nil }

// Backwards takes the keys in the other order than User, but never waits.
//
//lock:key="order:"+id
func (s *Orders) Backwards(ctx context.Context, id string) error { return s.self.tryUser(ctx, id) }

type Checker interface {
	//lock:key="item:"+id
	Check(ctx context.Context, id string) error
	//lock:key="item:"+id
	Recheck(ctx context.Context, id string) error
}

type checker struct{ next Checker }

func (c checker) Check(ctx context.Context, id string) error { return c.next.Check(ctx, "other") }

func (c checker) Recheck(ctx context.Context, id string) error { return c.Check(ctx, id) }
