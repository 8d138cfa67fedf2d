//go:build go1.26

package memstore

import (
	"context"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/storetest"
)

func TestConformance(t *testing.T) {
	storetest.Run(t, storetest.Harness{
		InProcess: true,
		FakeClock: true,
		NewBackend: func(*testing.T) storetest.Backend {
			store := New()
			return storetest.Backend{
				Open:      func(*testing.T, storetest.Client) driver.Store { return store },
				Leftovers: func(context.Context) ([]string, error) { return store.keptKeys(), nil },
			}
		},
	})
}

func (s *Store) keptKeys() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.keys))
}

func TestKeyThatIsNeverReleasedIsSwept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := New()
		if _, err := store.Claim(driver.Request{Key: "job", Lease: time.Minute}).Acquire(t.Context()); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Minute - sweepEvery)
		if len(store.keptKeys()) != 1 {
			t.Fatal("the key was swept before its lease ended")
		}
		time.Sleep(3 * sweepEvery)
		if kept := store.keptKeys(); len(kept) > 0 {
			t.Fatalf("still kept after the lease: %q", kept)
		}
	})
}
