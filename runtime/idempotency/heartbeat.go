package idempotency

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/id"
	"github.com/lockgen/lockgen/runtime/lock"
)

// A free lock does not prove to an operator that an attempt is over: the operator may
// have released it, or be looking at another lock store than the service's. So a body
// that runs long also shows that it is alive where its record is. It rewrites a
// record of its own, which expires after one lease.

func heartbeatKey(attemptID string) string { return reserved + "heartbeat:" + attemptID }

// A heartbeat costs the store nothing until a third of the lease has passed.
type heartbeat struct {
	mu    sync.Mutex
	timer *time.Timer // nil once it is stopped
}

func (h *heartbeat) start(c *recordClient, attemptID string, lease time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.timer = time.AfterFunc(lease/3, func() {
		_, _ = c.overwrite(context.Background(), heartbeatKey(attemptID), lease) // the next heartbeat tries again
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.timer != nil {
			h.timer.Reset(lease / 3)
		}
	})
}

func (h *heartbeat) stop() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.timer.Stop()
	h.timer = nil
}

// overwrite writes an empty record over whatever is at key, and returns the store's time.
func (c *recordClient) overwrite(ctx context.Context, key string, keep time.Duration) (time.Time, error) {
	next := driver.Record{Revision: driver.Revision{Attempt: id.New(), State: driver.Processing}, Key: key, Name: c.name}
	ctx, cancel := c.detach(ctx, driver.MaxReplyTimeout)
	defer cancel()
	var current driver.Record
	var err error
	for err == nil && current.Revision != next.Revision {
		current, err = c.swapDetached(ctx, current.Revision, next, keep)
	}
	return current.Updated, err
}

// checkSilence fails with [lock.ErrBusy] unless a whole lease has passed since the
// last heartbeat of a record's attempt, and since the last change of the record.
// The second condition matters if an operator has released the attempt's lock. The record
// turned unknown after that release, so a lease later even the holder knows of the loss.
func (c *recordClient) checkSilence(ctx context.Context, record driver.Record) error {
	heartbeat, err := c.read(ctx, heartbeatKey(record.Attempt))
	if err != nil {
		return err
	}
	// Only the store's own clock can be compared with the times in its records.
	now, err := c.overwrite(ctx, reserved+"clock:"+id.New(), time.Minute)
	if err != nil {
		return c.storeError(ctx, err)
	}
	silence := min(now.Sub(record.Updated), now.Sub(heartbeat.Updated))
	if left := leaseOf(record.Attempt) - silence; left > 0 {
		left = (left + time.Second - 1).Truncate(time.Second)
		return c.fail(ctx, lock.ErrBusy, fmt.Errorf("the attempt may still be running; if it has ended, try again in %v", left))
	}
	return nil
}
