package zookeeper_test

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/test/testserver"
)

// BenchmarkFreeKey takes and frees a new key through a manager, in turns with a
// bare create and delete of an ephemeral sequential node, so that both meet the
// same noise. It reports the medians and their ratio, which should be at most 1.5.
func BenchmarkFreeKey(b *testing.B) {
	for _, sync := range []string{"yes", "no"} {
		b.Run("forceSync="+sync, func(b *testing.B) {
			s := siteAt(b, testserver.StartZooKeeper(b, "forceSync="+sync).Addr)
			locks := lock.NewManager(s.store())
			defer locks.Close()
			acl, n := zk.WorldACL(zk.PermAll), 0
			locked := func() {
				n++
				must(b, locks.Do(b.Context(), "order:"+strconv.Itoa(n), func(context.Context) error { return nil }))
			}
			bare := func() {
				path, err := s.raw.Create(s.root+"/bare-", nil, zk.FlagEphemeralSequential, acl)
				must(b, err)
				must(b, s.raw.Delete(path, -1))
			}
			for range 2000 { // lets the server's JIT compiler finish
				locked()
				bare()
			}

			var lockTimes, bareTimes []time.Duration
			for b.Loop() {
				lockTimes, bareTimes = append(lockTimes, timed(locked)), append(bareTimes, timed(bare))
			}
			b.ReportMetric(0, "ns/op") // the sum of the two says nothing
			b.ReportMetric(median(lockTimes), "lock-ns")
			b.ReportMetric(median(bareTimes), "bare-ns")
			b.ReportMetric(median(lockTimes)/median(bareTimes), "lock/bare")
		})
	}
}

func timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

func median(times []time.Duration) float64 {
	slices.Sort(times)
	return float64(times[len(times)/2])
}
