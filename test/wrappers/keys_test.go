package wrappers_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lockgen/lockgen/runtime/generated"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/memstore"
	"github.com/lockgen/lockgen/test/testdata/golden/accepted/basic"
	"github.com/lockgen/lockgen/test/testdata/golden/accepted/embedding"
	"github.com/lockgen/lockgen/test/testdata/golden/accepted/embedding/base"
	"github.com/lockgen/lockgen/test/testdata/golden/accepted/generics"
	"github.com/lockgen/lockgen/test/testdata/golden/accepted/keys"
	"github.com/lockgen/lockgen/test/testdata/golden/accepted/keys/other"
)

func TestWrappersTakeTheRightKeysOrNone(t *testing.T) {
	locks, store := newManager(t)
	ctx, s := t.Context(), keys.NewLockedService(&keys.Service{Prefix: "p"}, locks)
	request := &keys.Request{
		Audit: &keys.Audit{Tenant: "eu"},
		User:  &keys.User{ID: 1 << 60, VIP: true, Name: new("ann")},
		Items: []*keys.Item{{SKU: "b"}, {SKU: "a"}, {SKU: "b"}},
		Tags:  map[string]string{"colour": "red"},
	}
	empty, holed := &keys.Request{}, &keys.Request{Items: []*keys.Item{{}, nil}, User: &keys.User{}}

	took := func(err error, want ...string) {
		t.Helper()
		if got := store.keys(); err != nil || !slices.Equal(got, want) {
			t.Errorf("took %q with error %v, want %q", got, err, want)
		}
		store.requests = nil
	}
	took(s.Kinds(ctx, "o1", 200, true, keys.UUID{0xab, 0xcd}, new(-5)), "p:o1:200:true:abcd:-5")
	took(s.Fields(ctx, request), "user:1152921504606846976:ann")
	took(s.Calls(ctx, request), "user:1152921504606846976:EU")
	took(s.Index(ctx, request, 1), "sku:b:a")
	took(s.Entry(ctx, request, "colour"), "tag:red")
	took(s.Arithmetic(ctx, -25, 10), "page:-1:-5")
	took(s.Choice(ctx, request), "vip:1152921504606846976")
	took(s.Choice(ctx, empty), "guest")
	took(s.Shard(ctx, 77, 5), fmt.Sprintf("stock:%d:%d", lock.Shard("77", 16), lock.Shard("77", 5)))
	took(s.Functions(ctx, " Ann@Example.com ", "a/b.txt"), "ann@example.com:B.TXT")
	took(s.Map(ctx, request), "sku:a", "sku:b")
	took(s.MixedList(ctx, 3, true, "x"), "card", "order:3", "sku:x", "wrap")
	took(s.Slice(ctx, []string{"z", "y"}), "y", "z")
	took(s.Keywords(ctx, "", 2, "d", "n", "s"), fmt.Sprintf(":2:d:n:%d", lock.Shard("s", 4)))
	event := other.NewEvent("eu")
	took(s.Hidden(ctx, &event, event), "event:eu:r-eu")
	_, err := generics.LockedCount[int](locks)(ctx, -4)
	took(err, "n:-4")
	chain := &embedding.Chain{Shop: &embedding.Shop{Stock: &base.Stock{}}}
	took(embedding.NewLockedChain(chain, locks).Take(ctx, "tea"), ":tea")

	refused := func(err error, why string) {
		t.Helper()
		if !errors.Is(err, lock.ErrBadKey) || !strings.Contains(err.Error(), why) || store.keys() != nil {
			t.Errorf("took %q with error %v, want a bad key: %s", store.keys(), err, why)
		}
	}
	refused(s.Kinds(ctx, "", 0, false, keys.UUID{}, nil), "n is nil")
	refused(s.Fields(ctx, nil), "req is nil")
	refused(s.Fields(ctx, empty), "req.User is nil")
	refused(s.Fields(ctx, holed), "req.User.Name is nil")
	refused(s.Calls(ctx, nil), "req is nil")
	refused(s.Calls(ctx, empty), "req.GetUser() is nil")
	refused(s.Calls(ctx, holed), "req.Audit is nil")
	refused(s.Index(ctx, empty, 0), "req.Items[0] is out of range")
	refused(s.Index(ctx, request, 3), "req.Items[i] is out of range")
	refused(s.Index(ctx, request, -1), "req.Items[i] is out of range")
	refused(s.Entry(ctx, request, "size"), "req.Tags[name] is missing")
	refused(s.Arithmetic(ctx, 1, 0), "size is zero")
	refused(s.Shard(ctx, 1, 0), "n is not positive")
	refused(s.Map(ctx, holed), "req.Items[i] is nil")
	refused(s.Map(ctx, empty), "empty")
	refused(s.Slice(ctx, nil), "empty")
	refused(s.Hidden(ctx, &other.Event{}, event), "the embedded field that holds byPointer.Tenant is nil")
	refused(s.Hidden(ctx, &event, other.Event{}), "the embedded field that holds byValue.Region is nil")
	refused(s.Slice(ctx, []string{strings.Repeat("k", 1025)}), "1025 bytes")
}

func TestErrorOfAKeysFunctionIsReturned(t *testing.T) {
	locks, store := newManager(t)
	s, runs := keys.NewLockedService(&keys.Service{}, locks), 0
	body := func() { runs++ }

	s.FallibleJob(t.Context(), body)
	if _, err := s.Fallible(t.Context(), body); !errors.Is(err, keys.ErrAnonymous) || runs != 0 || store.keys() != nil {
		t.Errorf("without a user: error %v, %d runs, keys %q", err, runs, store.keys())
	}
	ctx := context.WithValue(t.Context(), keys.UserKey{}, &keys.User{ID: 7})
	if _, err := s.Fallible(ctx, body); err != nil || runs != 1 || !slices.Equal(store.keys(), []string{"cart:7:false"}) {
		t.Errorf("with a user: error %v, %d runs, keys %q", err, runs, store.keys())
	}
}

// The key must cost one allocation more than a constant would, also with an
// integer in it. That depends on the compiler inlining generated.Int.
func TestAllocations(t *testing.T) {
	locks := lock.NewManager(memstore.New())
	defer locks.Close()
	ctx := t.Context()
	orders, service := basic.NewLockedOrderService(&basic.OrderService{}, locks), keys.NewLockedService(&keys.Service{Prefix: "p"}, locks)
	constant := testing.AllocsPerRun(200, func() { _ = orders.Recount(ctx) })
	for name, call := range map[string]func(){
		"an integer": func() { _ = orders.Touch(ctx, 1234567890123) },
		"several":    func() { _ = service.Keywords(ctx, "in", 1234567, "2026-01-01", "not", "") },
	} {
		if got := testing.AllocsPerRun(200, call); got != constant+1 || got > 8 {
			t.Errorf("a key with %s: %v allocations a call, and %v with a constant key", name, got, constant)
		}
	}
}

var keySink string

// BenchmarkKey builds keys as wrappers do. b.Loop is not used, so that the calls are compiled as they are there.
func BenchmarkKey(b *testing.B) {
	id, user := strings.Repeat("7", 12), int64(1234567890123)
	b.Run("string", func(b *testing.B) {
		b.ReportAllocs()
		for range b.N {
			keySink = "order:" + id
		}
	})
	b.Run("integers", func(b *testing.B) {
		b.ReportAllocs()
		for i := range b.N {
			keySink = "user:" + generated.Int(user) + ":" + generated.Int(i)
		}
	})
}
