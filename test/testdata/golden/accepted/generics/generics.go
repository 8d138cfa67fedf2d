// Package generics has type parameters wherever they can stand.
package generics

import (
	"cmp"
	"context"
	"fmt"
)

type Repo[K ~string, V any] struct{}

//lock:key="row:"+id
func (r *Repo[K, V]) Get(ctx context.Context, id K) (V, error) { return *new(V), nil }

//lock:key="row:"+id fallback=keep
func (r *Repo[ID, Row]) Put(ctx context.Context, id ID, row Row) error { return nil }

func (r *Repo[K, V]) keep(ctx context.Context, id K, row V) error { return nil }

//lock:key="rows"
func (r *Repo[_, _]) Clear(ctx context.Context) error { return nil }

type Queue[T fmt.Stringer] interface {
	//lock:key="queue:"+item
	Push(ctx context.Context, item T) error
}

type Integer interface {
	~int | ~int64 | ~uint32
}

//lock:key="n:"+n
func Count[N Integer](ctx context.Context, n N) (N, error) { return n, nil }

//lock:key=map(items, "item:" + #)
func Each[S ~[]E, E ~int32 | ~int64](ctx context.Context, items S) error { return nil }

//lock:key=cmp.Less(a, b) ? a+":"+b : b+":"+a
func Pair(a, b string) error { return nil }

type Node[E Edge[N], N any] interface{ Edges() []E }

type Edge[N any] interface{ Ends() (N, N) }

//lock:key="graph"
func Walk[N Node[E, N], E Edge[N]](ctx context.Context, start N) ([]E, error) { return nil, nil }

// Box has a type parameter named like an import, a blank one, and a pointer constraint.
type Box[lock *int, _ any] struct{}

//lock:key="box"
func (b Box[time, _]) Open(ctx context.Context) (time, error) { return nil, nil }

var _ = cmp.Less[int]
