// Package handouts has interfaces whose methods hand out more of their kind.
package handouts

import "context"

type Repo interface {
	//lock:key="order:"+id wait=0
	Cancel(id string) error

	WithTenant(name string) Repo
	Begin() (Unit, error)
	InTx(ctx context.Context, fn func(context.Context, Repo) error) error

	//lock:key="shard:"+n
	Shard(ctx context.Context, n int, visit func(repo Repo, names ...string)) (int, Repo, error)
}

type Unit interface {
	Repo
	Commit() error
}

type Store[T any] interface {
	//lock:key="row:"+id
	Save(ctx context.Context, id string, row T) error
	Scoped(scope string) Store[T]
}
