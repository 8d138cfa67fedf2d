package zookeeper_test

import (
	"slices"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

func (s *site) permit(store driver.Store) driver.Claim {
	s.Helper()
	claim := s.claim(store, request("k", driver.Permit, long))
	s.acquire(claim)
	return claim
}

// wantGrant fails unless a watch, and not the slow poll, brings the grant.
func (s *site) wantGrant(granted <-chan error) {
	s.Helper()
	select {
	case err := <-granted:
		must(s, err)
	case <-time.After(long / 3):
		s.Fatal("the waiter was not woken")
	}
}

func TestFreePermitWakesNoHerd(t *testing.T) {
	s := newSite(t)
	store := s.store()
	older := s.permit(store)
	s.permit(store)
	_, granted := s.enqueue(store, "k", driver.Permit)
	crowd, wire := s.tapped()
	for range 30 {
		s.enqueue(crowd, "k", driver.Permit)
	}
	listings := func() (n int) { // until the crowd has sent none for a while
		for more := -1; more != 0; n += more {
			time.Sleep(300 * time.Millisecond)
			more = len(slices.DeleteFunc(wire.take(), func(op int) bool { return op != opList }))
		}
		return n
	}
	listings()

	s.release(older)
	s.wantGrant(granted)
	if n := listings(); n > 5 {
		t.Errorf("30 waiters listed the queue %d times for one permit", n)
	}
}

func TestPermitThatIsFreedJustBeforeTheWatchIsNoticed(t *testing.T) {
	s := newSite(t)
	store := s.store()
	older := s.permit(store)
	s.permit(store)
	late, wire := s.tapped()
	wire.before(opGet, func(*tappedConn) { _ = older.Release(t.Context()) }) // or there is no grant
	granted := make(chan error, 1)
	claim := s.claim(late, request("k", driver.Permit, long))
	go func() {
		_, err := claim.Acquire(t.Context())
		granted <- err
	}()
	s.wantGrant(granted)
}

func TestWaiterForAPermitHoldsBackReadersUntilItLeaves(t *testing.T) {
	s := newSite(t)
	store := s.store()
	doomed, wire := s.tapped()
	first := s.permit(store)
	second := s.permit(store)
	s.enqueue(doomed, "k", driver.Permit)
	wantErr(t, s.try(store, "k", driver.Read), driver.ErrBusy)
	reader, reads := s.enqueue(store, "k", driver.Read)
	_, granted := s.enqueue(store, "k", driver.Permit)

	wire.cut() // the waiter dies
	s.wantGrant(reads)
	s.release(first)
	wantErr(t, s.try(store, "k", driver.Permit), driver.ErrBusy)
	if len(granted) > 0 {
		t.Fatalf("a third holder got %v", <-granted)
	}
	s.release(second)
	s.wantGrant(granted)
	s.release(reader)
	wire.restore()
}
