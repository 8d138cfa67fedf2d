package sqlstore

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// await is [driver.Await], with an error that names a full pool if ctx ends.
func await[T any](ctx context.Context, p *pool, deadline time.Time, request driver.Progresser, results <-chan T) (T, error) {
	result, err := driver.Await(ctx, p.monitor, deadline, request, results)
	if err != nil && ctx.Err() != nil && p.poolFull() {
		err = fmt.Errorf("%w, while %w", err, errPoolFull)
	}
	return result, err
}

// queueProgress is the progress of a request that waits for a connection. It counts every
// answer of the database. Until the deadline it also counts each look at a full pool, so
// that a call may wait for a connection as long as any query would.
type queueProgress struct {
	pool      *pool
	deadline  time.Time // zero for none
	timesFull atomic.Uint64
}

func (q *queueProgress) Progress() uint64 {
	if (q.deadline.IsZero() || time.Now().Before(q.deadline)) && q.pool.poolFull() {
		q.timesFull.Add(1)
	}
	return q.pool.monitor.Progress() + q.timesFull.Load()
}
