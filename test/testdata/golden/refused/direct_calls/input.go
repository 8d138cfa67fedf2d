package refused

import (
	"context"
	"net/http"

	"github.com/lockgen/lockgen/runtime/lock"
)

type Order struct{ ID, Parent string }

type Orders struct {
	locks *lock.Manager
	mux   map[string]func(context.Context, string) error
}

//lock:key="order:"+id
func (s *Orders) checkStock(ctx context.Context, id string) error { return nil }

//lock:key="order:"+id idempotent="pay:"+id
func (s *Orders) pay(ctx context.Context, id string) error { return nil }

//lock:key="order:"+id tx=true
func (s *Orders) save(ctx context.Context, id string) error { return nil }

func (s *Orders) Unlocked(ctx context.Context, id string) error { return s.checkStock(ctx, id) }

func (s *Orders) Routes(*http.ServeMux) {
	s.mux["/stock"] = s.checkStock
	_ = (*Orders).checkStock
}

//lock:key="user:"+id
func (s *Orders) OtherKey(ctx context.Context, id string) error { return s.checkStock(ctx, id) }

//lock:key="order:"+o.ID
func (s *Orders) OtherArgument(ctx context.Context, o *Order) error { return s.checkStock(ctx, o.Parent) }

//lock:key="order:"+id
func (s *Orders) Reassigned(ctx context.Context, id string) error {
	id += "-2"
	return s.checkStock(ctx, id)
}

//lock:key="order:"+o.ID
func (s *Orders) FieldWritten(ctx context.Context, o *Order) error {
	o.ID = o.Parent
	return s.checkStock(ctx, o.ID)
}

//lock:key="order:"+id mode=read
func (s *Orders) WeakerMode(ctx context.Context, id string) error { return s.checkStock(ctx, id) }

//lock:key="order:"+id
func (s *Orders) Outlives(ctx context.Context, id string) error {
	go s.checkStock(ctx, id)
	go func() { _ = s.checkStock(ctx, id) }()
	s.mux["later"] = func(ctx context.Context, _ string) error { return s.checkStock(ctx, id) }
	return nil
}

//lock:key="order:"+id
func (s *Orders) MoreThanALock(ctx context.Context, id string) error {
	_ = s.save(ctx, id)
	return s.pay(ctx, id)
}

func throughTheField(ctx context.Context, w *LockedOrders) error { return w.Orders.checkStock(ctx, "1") }

type Shop struct{ Orders }

func promoted(ctx context.Context, shop Shop, locks *lock.Manager) error {
	_ = shop.checkStock(ctx, "1") //lock:direct this waiver is for this line alone
	return shop.checkStock(ctx, "2")
}

//lock:key="report"
func Report(ctx context.Context) error { return nil }

var atStartUp = Report(context.Background())

type Stock interface {
	//lock:key="sku:"+sku
	Take(ctx context.Context, sku string) error
	TakeAll(ctx context.Context, skus []string) error
}

type stock struct{}

func (s *stock) Take(ctx context.Context, sku string) error { return nil }

func (s *stock) TakeAll(ctx context.Context, skus []string) error { return s.Take(ctx, skus[0]) }

type Warehouse interface {
	//lock:key="shelf:"+id
	Fill(ctx context.Context, id string) error
	Close() error
}

// shelves is only a part of the type that implements Warehouse.
type shelves struct{}

func (s *shelves) Fill(ctx context.Context, id string) error { return s.Fill(ctx, id+"/top") }

type warehouse struct{ shelves }

func (w *warehouse) Close() error { return nil }
