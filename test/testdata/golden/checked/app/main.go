package main

import (
	"context"
	"fmt"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/test/testdata/golden/checked/logic"
	"github.com/lockgen/lockgen/test/testdata/golden/checked/orders"
)

type shipping interface {
	//lock:key="parcel:"+id
	Ship(ctx context.Context, id string) error
	ShipAll(ctx context.Context, ids []string) error
}

type derived struct{ orders.Base }

type routes struct{ canceller orders.Canceller }

func register(...orders.Canceller) {}

func generic[C orders.Canceller](C) {}

func open() (*orders.Service, error) { return &orders.Service{}, nil }

//lock:idempotent="pay:"+id key="order:"+id same=id
func pay(ctx context.Context, id string, wrapped *orders.LockedService) error {
	return wrapped.Cancel(ctx, id)
}

func main() {
	var locks *lock.Manager
	ctx := context.Background()
	bare := &orders.Service{}
	wrapped := orders.NewLockedService(bare, locks)

	_ = bare.Cancel(ctx, "1")
	_ = orders.Export(ctx)
	register(wrapped, bare)
	generic(bare)
	var canceller orders.Canceller = bare
	canceller, _ = open()
	_ = routes{canceller: bare}
	_ = []orders.Canceller{bare, canceller}
	make(chan orders.Canceller, 1) <- bare

	fmt.Println(bare, fmt.Stringer(bare), orders.LockedExport(locks)(ctx))
	register(bare) //lock:direct it is only listed
	fmt.Println(newLockedShipping(&logic.Server{}, locks), newLockedDerived(&derived{}, locks), lockedPay(locks)(ctx, "1", wrapped))
}
