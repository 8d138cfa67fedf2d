package orders

import (
	"context"

	"github.com/lockgen/lockgen/runtime/lock"
)

type Service struct{ Locks *lock.Manager }

//lock:key="order:"+id
func (s *Service) Cancel(ctx context.Context, id string) error { return nil }

//lock:idempotent="pay:"+id tx=true
func (s *Service) Pay(ctx context.Context, id string) error { return nil }

func (s *Service) String() string { return "orders" }

type Canceller interface {
	Cancel(ctx context.Context, id string) error
}

var (
	_ Canceller = (*Service)(nil)
	_           = Canceller(&Service{})
)

func New() Canceller { return &Service{} }

//lock:key="export"
func Export(ctx context.Context) error { return nil }

type Forgotten struct{}

//lock:key="forgotten"
func (f *Forgotten) Do(ctx context.Context) error { return nil }

//lock:direct other modules wrap it
type Library struct{}

//lock:key="library"
func (l *Library) Do(ctx context.Context) error { return nil }

// Base is wrapped only as a part of something else.
type Base struct{}

//lock:key="base"
func (b *Base) Do(ctx context.Context) error { return nil }
