package refused

import (
	"context"

	"github.com/lockgen/lockgen/test/testdata/golden/refused/names/base"
)

type Orders struct{}

//lock:key="a"
func (o *Orders) Create(ctx context.Context) error { return nil }

type LockedOrders []string

func len() {}

//lock:key=ids[0]
func First(ids []string) error { return nil }

type Outer struct{ base.Inner }

type A interface {
	//lock:key="a"
	Do() error
}

type B interface {
	//lock:key="b"
	Do() error
}

type Both interface {
	A
	B
}
