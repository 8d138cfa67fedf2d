package base

import "context"

type Stock struct{ warehouse string }

//lock:key=s.warehouse+":"+sku
func (s *Stock) Take(ctx context.Context, sku string, counts ...int) error { return nil }

//lock:key="recount" onbusy=skip
func (s *Stock) Recount() {}

//lock:key="hidden"
func (s *Stock) hidden(ctx context.Context) error { return nil }

type Cache[V any] struct{}

//lock:key="cache:"+id
func (c Cache[V]) Fill(ctx context.Context, id string) (V, error) { return *new(V), nil }

type Writer interface {
	//lock:key="doc:"+id
	Write(ctx context.Context, id string) error
}
