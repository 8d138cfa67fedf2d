package bench

import (
	"context"
	"testing"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/memstore"
	"github.com/lockgen/lockgen/test/testserver"
)

// BenchmarkWrapper times one call of a generated wrapper on a free key.
func BenchmarkWrapper(b *testing.B) {
	loop := func(ctx context.Context, b *testing.B, in instance) {
		b.ReportAllocs()
		for b.Loop() {
			if err := in.run(ctx, "1001", func(context.Context) {}); err != nil {
				b.Fatal(err)
			}
		}
	}
	onRedis := lockgen.open(b, testserver.StartRedis(b).Addr)
	defer onRedis.close()

	b.Run("memstore", func(b *testing.B) { loop(b.Context(), b, onStore(memstore.New(), nil)) })
	b.Run("idempotent", func(b *testing.B) {
		in, u := serviceClient(lock.NewManager(memstore.New()), payOnce, nil), new(user)
		b.ReportAllocs()
		for b.Loop() {
			check(b, in.call(b.Context(), u))
		}
	})
	b.Run("redis", func(b *testing.B) { loop(b.Context(), b, onRedis) })
	b.Run("reentry", func(b *testing.B) {
		check(b, onRedis.run(b.Context(), "1001", func(ctx context.Context) { loop(ctx, b, onRedis) }))
	})
}
