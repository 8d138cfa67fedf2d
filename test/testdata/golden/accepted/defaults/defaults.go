package defaults

import (
	"context"
	"time"
)

//lock:defaults wait=s.Patience
//lock:defaults lease=term
type Orders struct{ Patience time.Duration }

//lock:key="order:"+id
func (s *Orders) Cancel(ctx context.Context, id string) error { return nil }

//lock:key="order:"+id wait=0 lease=-1 fail="shipping"
func (s *Orders) Ship(ctx context.Context, id string) error { return nil }

// Extend has parameters with the names that the defaults use.
//
//lock:key="order:"+s
func (*Orders) Extend(ctx context.Context, s string, term time.Duration) error { return nil }

//lock:key="order:sweep" onbusy=skip
func (o *Orders) Sweep(ctx context.Context) error { return nil }

//lock:idempotent="pay:"+id
func (o *Orders) Pay(ctx context.Context, id string) error { return nil }

func (s *Orders) Count() int { return 0 }

type (
	//lock:defaults wait=1s
	Stock interface {
		//lock:key="sku:"+sku
		Reserve(ctx context.Context, sku string) error
	}

	//lock:defaults wait=c.patience
	Cache[V any] struct{ patience time.Duration }

	//lock:defaults wait=0
	Unlocked struct{}
)

//lock:key="cache:"+id
func (c *Cache[T]) Put(ctx context.Context, id string, value T) error { return nil }

//lock:key="order:"+id
func Archive(ctx context.Context, id string) error { return nil }
