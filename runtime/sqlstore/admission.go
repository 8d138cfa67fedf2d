package sqlstore

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/txscope"
)

// admission keeps transactions from taking every connection of a limited pool.
//
// A body may need a second connection, as for the record of an idempotent call
// without tx. If each connection had a transaction that waits for another, none
// would ever end. So one connection stays free of transactions, and one more if
// the pool also keeps one back for locks.
type admission struct {
	sharedWithLocks atomic.Bool

	mu    sync.Mutex
	slots chan struct{} // replaced when the pool's limit changes
}

// slotsFor returns the semaphore for a pool with the given limit, or nil if it has none.
func (a *admission) slotsFor(limit int) chan struct{} {
	if limit == 0 {
		return nil
	}
	size := limit - 1
	if a.sharedWithLocks.Load() {
		size--
	}
	size = max(size, 1)
	a.mu.Lock()
	defer a.mu.Unlock()
	if cap(a.slots) != size {
		a.slots = make(chan struct{}, size)
	}
	return a.slots
}

// admit waits until one more transaction may take a connection. Like any wait for
// a connection, it goes on for as long as ctx lasts, unless the database is down.
func (s *Store) admit(ctx context.Context) (leave func(), err error) {
	s.moveLimit()
	slots := s.admission.slotsFor(s.pool.limit())
	// A transaction that a body begins beside its own is what the free connection is for.
	if slots == nil || txscope.Behind(ctx, s.db).Running() != nil {
		return func() {}, nil
	}
	for {
		select {
		case slots <- struct{}{}:
			return func() { <-slots }, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(driver.MaxReplyTimeout):
		}
		if err := s.monitor.Check(ctx); errors.Is(err, driver.ErrDown) {
			return nil, err
		}
	}
}
