package memstore

import (
	"context"
	"iter"
	"maps"
	"slices"
	"strconv"

	"github.com/lockgen/lockgen/runtime/driver"
)

// Lock implements [driver.Inspector].
func (s *Store) Lock(_ context.Context, key string) (driver.Lock, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	lock := driver.Lock{Key: key}
	k := s.keys[key]
	if k == nil {
		return lock, nil
	}
	now := s.now()
	s.serveQueue(k, now)
	for _, c := range k.holders {
		lock.Holders = append(lock.Holders, driver.Holder{
			Process:   driver.ThisProcess(),
			Owner:     c.owner(),
			Name:      c.req.Name,
			Mode:      c.req.Mode,
			Age:       now.Sub(c.granted),
			LeaseLeft: c.term.End().Sub(now),
		})
	}
	if k.queue != nil {
		lock.Waiters = k.queue.Len()
	}
	return lock, nil
}

// AllLocks implements [driver.Inspector].
func (s *Store) AllLocks(ctx context.Context) iter.Seq2[driver.Lock, error] {
	return func(yield func(driver.Lock, error) bool) {
		s.mu.Lock()
		keys := slices.Collect(maps.Keys(s.keys))
		s.mu.Unlock()
		for _, key := range keys {
			lock, err := s.Lock(ctx, key)
			if len(lock.Holders) > 0 && !yield(lock, err) {
				return
			}
		}
	}
}

// Evict implements [driver.Inspector].
func (s *Store) Evict(_ context.Context, key, owner string) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	k := s.keys[key]
	if k == nil {
		return false, nil
	}
	now := s.now()
	for _, c := range k.holders {
		if c.owner() == owner && c.holds(now) {
			c.evicted = true
			s.release(c, now)
			return true, nil
		}
	}
	return false, nil
}

func (c *claim) owner() string { return strconv.FormatInt(c.token, 10) }
