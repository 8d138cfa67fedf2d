package memstore

import (
	"context"
	"slices"

	"github.com/lockgen/lockgen/runtime/driver"
)

var _ driver.Batcher = (*Store)(nil)

// AcquireAll implements [driver.Batcher].
func (s *Store) AcquireAll(_ context.Context, claims []driver.Claim, swap *driver.Swap) ([]driver.Grant, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, grants := s.now(), make([]driver.Grant, len(claims))
	busy := slices.IndexFunc(claims, func(c driver.Claim) bool { return !c.(*claim).canTake(now) })
	if swap != nil {
		s.records.apply(swap, busy < 0)
		if !swap.Done() {
			return grants, nil
		}
	}
	if busy >= 0 {
		claims = claims[:busy]
	}
	for i, c := range claims {
		grants[i] = c.(*claim).take(now)
	}
	return grants, nil
}

// ReleaseAll implements [driver.Batcher].
func (s *Store) ReleaseAll(ctx context.Context, claims []driver.Claim, swap *driver.Swap) []error {
	errs := make([]error, len(claims))
	if swap != nil {
		s.records.apply(swap, true)
		if !swap.Done() {
			return errs
		}
	}
	for i, c := range claims {
		errs[i] = c.Release(ctx)
	}
	return errs
}

// apply makes the swap if write is set and the record is at swap.From. In any case
// it then reads the record into swap.Current.
func (t *recordTable) apply(swap *driver.Swap, write bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if write && t.get(swap.Next.Key).Revision == swap.From {
		t.remove(swap.Next.Key)
		if swap.Next.Revision != (driver.Revision{}) {
			t.add(cloneRecord(swap.Next), swap.Keep)
		}
	}
	swap.Sent, swap.Answered, swap.Current = true, true, cloneRecord(t.get(swap.Next.Key))
}
