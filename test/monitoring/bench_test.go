package monitoring_test

import (
	"context"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/lockprom"
	"github.com/lockgen/lockgen/runtime/memstore"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/test/testserver"
)

func nothing(context.Context) error { return nil }

func BenchmarkCall(b *testing.B) {
	for _, c := range []struct {
		name string
		opts []lock.Option
	}{
		{"bare", nil},
		{"metrics", []lock.Option{lock.WithObserver(lockprom.New())}},
	} {
		b.Run(c.name, func(b *testing.B) {
			m := lock.NewManager(memstore.New(), c.opts...)
			b.ReportAllocs()
			for b.Loop() {
				if err := m.Do(context.Background(), "order:1001", nothing); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkShareOfARedisCall reports what metrics add to a call, in percent of
// a call on loopback Redis. The target is 1. Two runs on Redis differ by more
// than that, so the addition is measured on memstore. The three take turns, so
// that a change in the machine's speed reaches all alike.
func BenchmarkShareOfARedisCall(b *testing.B) {
	const localCalls, redisCalls = 1000, 20
	bare := lock.NewManager(memstore.New())
	observed := lock.NewManager(memstore.New(), lock.WithObserver(lockprom.New()))
	remote := lock.NewManager(redisstore.New(testserver.StartRedis(b).Client(b)))
	timeCalls(b, remote, redisCalls) // connects and loads the scripts

	var added, onRedis time.Duration
	for b.Loop() {
		added += timeCalls(b, observed, localCalls) - timeCalls(b, bare, localCalls)
		onRedis += timeCalls(b, remote, redisCalls)
	}
	addedPerCall := float64(added) / float64(b.N*localCalls)
	redisPerCall := float64(onRedis) / float64(b.N*redisCalls)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(addedPerCall, "added-ns/call")
	b.ReportMetric(redisPerCall, "redis-ns/call")
	b.ReportMetric(100*addedPerCall/redisPerCall, "%added")
}

func timeCalls(b *testing.B, m *lock.Manager, n int) time.Duration {
	start := time.Now()
	for range n {
		if err := m.Do(context.Background(), "order:1001", nothing); err != nil {
			b.Fatal(err)
		}
	}
	return time.Since(start)
}
