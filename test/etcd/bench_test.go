package etcd_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/test/testserver"
)

func withAndWithoutSync(b *testing.B, run func(*testing.B, *site)) {
	for _, sync := range []bool{true, false} {
		b.Run(fmt.Sprint("fsync=", sync), func(b *testing.B) {
			run(b, siteAt(b, testserver.StartEtcd(b, fmt.Sprint("--unsafe-no-fsync=", !sync)).Addr))
			b.ReportMetric(0, "ns/op") // the sum of the two sides says nothing
		})
	}
}

// BenchmarkFreeKey takes and frees a key through a manager, in turns with a Mutex
// whose session is open already, so that both meet the same noise. The ratio of
// the medians should be at most 1.1, for new keys and for one key that is used again.
func BenchmarkFreeKey(b *testing.B) {
	for name, keys := range map[string]int{"new": 1 << 30, "same": 1} {
		b.Run(name, func(b *testing.B) {
			withAndWithoutSync(b, func(b *testing.B, s *site) {
				m, session := manager(b, s.storeOn(s.raw)), s.session()
				var ours, theirs []time.Duration
				for n := 0; b.Loop(); n++ {
					id := strconv.Itoa(n % keys)
					start := time.Now()
					must(b, m.Do(b.Context(), "order:"+id, nothing))
					middle := time.Now()
					must(b, underMutex(b.Context(), concurrency.NewMutex(session, s.prefix+"mutex:"+id), nothing))
					ours, theirs = append(ours, middle.Sub(start)), append(theirs, time.Since(middle))
				}
				b.ReportMetric(median(ours), "lock-ns")
				b.ReportMetric(median(theirs), "mutex-ns")
				b.ReportMetric(median(ours)/median(theirs), "lock/mutex")
			})
		})
	}
}

// BenchmarkHotKey has 4 clients with 16 callers each compete for one key, with a body
// of 1 ms. A second on each side is one iteration. The ratio should be at least 2.
func BenchmarkHotKey(b *testing.B) {
	const clients, callersEach = 4, 16
	body := func(context.Context) error { time.Sleep(time.Millisecond); return nil }
	withAndWithoutSync(b, func(b *testing.B, s *site) {
		var ours, theirs []func() error
		for range clients {
			process := siteAt(b, s.addrs...)
			m := manager(b, s.storeOn(process.raw))
			for range callersEach {
				mutex := concurrency.NewMutex(process.session(), s.prefix+"mutex") // all users of a session would be one owner
				ours = append(ours, func() error { return m.Do(b.Context(), key, body, lock.Wait(time.Minute)) })
				theirs = append(theirs, func() error { return underMutex(b.Context(), mutex, body) })
			}
		}
		var ourRate, theirRate float64
		for b.Loop() {
			ourRate += callsPerSecond(b, ours)
			theirRate += callsPerSecond(b, theirs)
		}
		b.ReportMetric(ourRate/float64(b.N), "lock-calls/s")
		b.ReportMetric(theirRate/float64(b.N), "mutex-calls/s")
		b.ReportMetric(ourRate/theirRate, "lock/mutex")
	})
}

func callsPerSecond(b *testing.B, callers []func() error) float64 {
	var calls atomic.Int64
	var running sync.WaitGroup
	start := time.Now()
	for _, call := range callers {
		running.Go(func() {
			for ; time.Since(start) < time.Second; calls.Add(1) {
				if err := call(); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	running.Wait()
	return float64(calls.Load()) / time.Since(start).Seconds()
}

func median(times []time.Duration) float64 {
	slices.Sort(times)
	return float64(times[len(times)/2])
}
