//go:build go1.26

package holds_test

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/lockgen/lockgen/runtime/internal/holds"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/memstore"
)

func TestLongestAgreesWithSortingEverything(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 2))
		tracker := holds.NewTracker()
		byKey := map[string]holds.Hold{}
		for _, n := range random.Perm(500) {
			h := holds.Hold{Name: "N", Key: strconv.Itoa(random.IntN(30)), Duration: time.Duration(n + 1)}
			tracker.Finished(h.Name, h.Key, h.Duration)
			if h.Duration > byKey[h.Key].Duration {
				byKey[h.Key] = h
			}
			want := slices.SortedFunc(maps.Values(byKey), func(a, b holds.Hold) int { return cmp.Compare(b.Duration, a.Duration) })
			want = want[:min(len(want), 10)]
			if got := tracker.Longest(nil); !slices.Equal(got, want) {
				t.Fatalf("got %v, want %v", got, want)
			}
			time.Sleep(time.Second)
		}
	})
}

func TestFinishedHoldsAgeOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracker := holds.NewTracker()
		tracker.Finished("N", "old", time.Hour)
		time.Sleep(holds.Window - time.Second)
		if got := tracker.Longest(nil); len(got) != 1 {
			t.Errorf("within the window: %v", got)
		}
		time.Sleep(time.Second)
		if got := tracker.Longest(nil); len(got) != 0 {
			t.Errorf("after the window: %v", got)
		}
		tracker.Finished("N", "new", time.Second)
		if got := tracker.Longest(nil); len(got) != 1 || got[0].Key != "new" {
			t.Errorf("once the ring has turned: %v", got)
		}
	})
}

func TestOnlyCallsThatHoldAreRanked(t *testing.T) {
	got := holds.NewTracker().Longest([]lock.CallInfo{
		{Name: "Waits", Keys: []string{"a"}, Age: 3, Waiting: true},
		{Name: "Lost", Keys: []string{"b"}, Age: 2, Lost: true},
		{Name: "Holds", Keys: []string{"c", "d"}, Age: 1},
	})
	if want := []holds.Hold{{Name: "Holds", Key: "c", Duration: 1, Running: true}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestManagersAreNotKeptAlive(t *testing.T) {
	tracker := holds.NewTracker()
	m := lock.NewManager(memstore.New())
	tracker.Attach(m)
	gone := weak.Make(m)
	runtime.GC()
	if gone.Value() != nil {
		t.Error("the tracker keeps the manager")
	}
	if calls := tracker.Calls(); len(calls) != 0 {
		t.Errorf("calls = %v", calls)
	}
}
