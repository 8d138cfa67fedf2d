package wrappers_test

import (
	"context"
	"errors"
	"testing"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/test/testdata/golden/accepted/handouts"
)

type bareRepo struct{}

func (bareRepo) Cancel(string) error           { return nil }
func (bareRepo) Commit() error                 { return nil }
func (bareRepo) Begin() (handouts.Unit, error) { return bareRepo{}, nil }

func (bareRepo) WithTenant(name string) handouts.Repo {
	if name == "" {
		return nil
	}
	return bareRepo{}
}

func (bareRepo) InTx(ctx context.Context, fn func(context.Context, handouts.Repo) error) error {
	return fn(ctx, bareRepo{})
}

func (bareRepo) Shard(_ context.Context, n int, visit func(handouts.Repo, ...string)) (int, handouts.Repo, error) {
	if visit != nil {
		visit(bareRepo{}, "a", "b")
	}
	return n, bareRepo{}, nil
}

func TestWhatAWrapperHandsOutIsLocked(t *testing.T) {
	locks, _ := newManager(t)
	ctx, repo := t.Context(), handouts.NewLockedRepo(bareRepo{}, locks)

	got := map[string]handouts.Repo{"a result": repo.WithTenant("a"), "wrapped again": handouts.NewLockedRepo(repo.WithTenant("a"), locks)}
	unit, errBegin := repo.Begin()
	got["a wider interface"], got["a result of a result"] = unit, unit.WithTenant("a")
	errTx := repo.InTx(ctx, func(_ context.Context, inner handouts.Repo) error { got["a callback's"] = inner; return nil })
	_, shard, errShard := repo.Shard(ctx, 1, func(inner handouts.Repo, _ ...string) { got["a locked method's callback's"] = inner })
	got["a locked method's result"] = shard
	_, _, errNil := unit.Shard(ctx, 1, nil)
	if err := errors.Join(errBegin, errTx, errShard, errNil); err != nil || len(got) != 7 {
		t.Fatal(got, err)
	}
	for name, handedOut := range got {
		if err := handedOut.Cancel("1"); err != nil {
			t.Errorf("%s, with the key free: %v", name, err)
		}
		whileHeld(t, locks, "order:1", func() {
			if err := handedOut.Cancel("1"); !errors.Is(err, lock.ErrBusy) {
				t.Errorf("%s, with the key held: %v", name, err)
			}
		})
	}
	if none := repo.WithTenant(""); none != nil {
		t.Errorf("nil became %v", none)
	}
}
