package zookeeper_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/zkstore"
)

// list returns claims on the keys k000, k001 and so on.
func (s *site) list(store *zkstore.Store, keys int, mode driver.Mode) (claims []driver.Claim) {
	for i := range keys {
		claims = append(claims, s.claim(store, request(fmt.Sprintf("k%03d", i), mode, long)))
	}
	return claims
}

// acquireAll returns how many keys were granted before the first busy one.
func (s *site) acquireAll(store *zkstore.Store, claims []driver.Claim) int {
	var all []driver.Grant
	for len(all) < len(claims) && !slices.Contains(all, driver.Grant{}) {
		var grants []driver.Grant
		if err := retry(func() (err error) {
			grants, err = store.AcquireAll(s.Context(), claims[len(all):], nil)
			return err
		}); err != nil {
			s.Error(err)
			break
		}
		all = append(all, grants...)
	}
	return slices.Index(append(all, driver.Grant{}), driver.Grant{})
}

func (s *site) releaseAll(store *zkstore.Store, claims []driver.Claim) {
	s.Helper()
	must(s, retry(func() error { return errors.Join(store.ReleaseAll(s.Context(), claims, nil)...) }))
}

func TestFreeListIsOneRequest(t *testing.T) {
	s := newSite(t)
	store, wire := s.tapped()
	wire.take()
	granted := s.acquireAll(store, s.list(store, 50, driver.Write))
	if requests := wire.take(); granted != 50 || len(requests) != 1 {
		t.Errorf("%d of 50 keys were granted, in the requests %v", granted, requests)
	}
}

func TestListStopsAtTheBusyKeyAndSharesWithReaders(t *testing.T) {
	s := newSite(t)
	store, other := s.store(), s.store()
	s.hold(other, "k090")
	s.acquire(s.claim(other, request("k070", driver.Read, long)))
	if n := s.acquireAll(store, s.list(store, 100, driver.Read)); n != 90 {
		t.Errorf("readers got the first %d keys, want 90", n)
	}
	if n := s.acquireAll(store, s.list(store, 100, driver.Write)); n != 0 {
		t.Errorf("writers got the first %d keys, want none", n)
	}
}

func TestOneOfTwoEqualListsWins(t *testing.T) {
	s := newSite(t)
	stores := []*zkstore.Store{s.store(), s.store()}
	for range 10 {
		lists, granted := make([][]driver.Claim, 2), make([]int, 2)
		var both sync.WaitGroup
		for i, store := range stores {
			lists[i] = s.list(store, 8, driver.Write)
			both.Go(func() { granted[i] = s.acquireAll(store, lists[i]) })
		}
		both.Wait()
		slices.Sort(granted)
		if !slices.Equal(granted, []int{0, 8}) {
			t.Fatalf("the lists got %v of their 8 keys", granted)
		}
		for i, store := range stores {
			s.releaseAll(store, lists[i])
		}
	}
}

func TestLostReplyToAList(t *testing.T) {
	s := newSite(t)
	store, wire := s.tapped()
	for _, repeat := range []bool{true, false} {
		claims := s.list(store, 5, driver.Write)
		wire.cutAfter(opMulti)
		if _, err := store.AcquireAll(t.Context(), claims, nil); !driver.Retryable(err) {
			t.Fatalf("got %v, want a failure", err)
		}
		wire.restore()
		if repeat && s.acquireAll(store, claims) != len(claims) {
			t.Error("a repeat did not get the keys of the first try")
		}
		s.releaseAll(store, claims)
		s.wantEmpty()
	}
}
