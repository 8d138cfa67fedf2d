package zkstore

import (
	"context"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/zkstore/internal/session"
)

// slowPoll is how long a waiter trusts its watch. Watches outlast a reconnection,
// so this is only a safety net.
const slowPoll = 30 * time.Second

func (c *claim) mayWait() bool { return !c.inBatch && !c.request.Expired(time.Now()) }

// waitFor returns nil when the queue may have moved, or [driver.ErrBusy] if the
// claim cannot wait. It deletes a blocker that is a dead waiter.
func (c *claim) waitFor(ctx context.Context, blocker node) error {
	mayWait, read, limit := c.mayWait(), c.caller.Get, slowPoll
	if mayWait {
		read = c.caller.Watch
	}
	seen, err := read(ctx, c.pathOf(blocker))
	if err != nil {
		return session.Ignore(err, zk.ErrNoNode)
	}
	waitingIn := decodeLabel(seen.Data).WaitingIn
	if !mayWait && waitingIn == "" {
		return driver.ErrBusy
	}
	if c.waited = mayWait; !c.request.Deadline.IsZero() {
		limit = min(limit, time.Until(c.request.Deadline))
	}
	for timeout := time.After(limit); ; {
		own, err := c.heartbeat(ctx, heartbeatKey{id: markerID(c.caller.Session), write: true})
		lastSign := &heartbeat{at: seen.Mtime}
		if err == nil && waitingIn != "" && lastSign.isDeadAt(own) {
			lastSign, err = c.heartbeat(ctx, heartbeatKey{id: waitingIn})
		}
		switch {
		case err != nil:
			return err
		case waitingIn != "" && lastSign.isDeadAt(own):
			return session.Ignore(c.caller.Delete(ctx, c.pathOf(blocker), seen.Version), zk.ErrNoNode, zk.ErrBadVersion)
		case !mayWait:
			return driver.ErrBusy
		}
		select {
		case <-own.stale:
		case <-seen.Changed:
			return nil
		case <-timeout:
			return nil
		case <-c.store.open.Done():
			return session.ErrClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
