package zookeeper_test

import (
	"context"
	"fmt"
	"runtime/pprof"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/driver"
)

// goroutinesWith counts the goroutines that have a profiler label with this value.
func goroutinesWith(tb testing.TB, value string) (total int) {
	var profile strings.Builder
	must(tb, pprof.Lookup("goroutine").WriteTo(&profile, 1))
	_, groups, _ := strings.Cut(profile.String(), "\n")
	for group := range strings.SplitSeq(groups, "\n\n") {
		if strings.Contains(group, value) {
			var n int
			_, err := fmt.Sscan(group, &n)
			must(tb, err)
			total += n
		}
	}
	return total
}

func TestFailedReleasesShareOneGoroutine(t *testing.T) {
	s := newSite(t)
	store, readers := s.store(), make([]driver.Claim, 20)
	for i := range readers {
		readers[i] = s.claim(store, request("k", driver.Read, long))
		s.acquire(readers[i])
	}
	allow := func(permissions int32) {
		_, err := s.raw.SetACL(s.root+"/k", zk.WorldACL(permissions), -1)
		must(t, err)
	}
	allow(zk.PermAll &^ zk.PermDelete)
	pprof.Do(t.Context(), pprof.Labels("root", s.root), func(ctx context.Context) {
		for _, err := range store.ReleaseAll(ctx, readers, nil) {
			if err == nil {
				t.Error("a release succeeded without the right to delete")
			}
		}
	})
	eventually(t, "one goroutine is left between the tries", func() bool { return goroutinesWith(t, s.root) == 1 })
	allow(zk.PermAll)
	s.awaitEmpty()
	eventually(t, "no goroutine is left", func() bool { return goroutinesWith(t, s.root) == 0 })
}
