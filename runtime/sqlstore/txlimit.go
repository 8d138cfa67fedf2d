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

// A txLimit keeps transactions from taking every connection of a limited pool.
//
// A body may need a second connection, as for the record of an idempotent call
// without tx. If each connection had a transaction that waits for another, none
// would ever end. So one connection stays free of transactions, and one more if
// the pool also reserves one for locks.
type txLimit struct {
	poolServesLocks atomic.Bool

	mu    sync.Mutex
	slots txscope.Semaphore // replaced when the pool's limit changes
}

// slotsFor returns the semaphore for a pool with the given limit, or nil if it has none.
func (l *txLimit) slotsFor(poolLimit int) txscope.Semaphore {
	if poolLimit == 0 {
		return nil
	}
	size := poolLimit - 1
	if l.poolServesLocks.Load() {
		size--
	}
	size = max(size, 1)
	l.mu.Lock()
	defer l.mu.Unlock()
	if cap(l.slots) != size {
		l.slots = make(txscope.Semaphore, size)
	}
	return l.slots
}

// acquireTxSlot waits until one more transaction may take a connection. Like any wait
// for a connection, it goes on for as long as ctx lasts, unless the database is down.
func (p *pool) acquireTxSlot(ctx context.Context) (release func(), err error) {
	slots := p.txLimit.slotsFor(p.connLimit())
	// A transaction that a body begins beside its own is what the free connection is for.
	if slots == nil || txscope.Behind(ctx, p.db).Running() != nil {
		return func() {}, nil
	}
	for {
		err := slots.AcquireBy(ctx, time.Now().Add(driver.MaxReplyTimeout))
		if !errors.Is(err, driver.ErrBusy) {
			return slots.Release, err
		}
		if err := p.monitor.Check(ctx); errors.Is(err, driver.ErrDown) {
			return nil, err
		}
	}
}
