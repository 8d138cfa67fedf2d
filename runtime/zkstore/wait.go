package zkstore

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/driver"
)

// slowPoll is how long a waiter trusts its watch. Watches outlast a reconnection,
// so this only limits the harm of a missed event.
const slowPoll = 30 * time.Second

// waitFor returns nil when the queue may have moved, or [driver.ErrBusy] if the
// claim cannot wait. It deletes a blocker that is a dead waiter.
func (c *claim) waitFor(ctx context.Context, blocker node) error {
	mayWait, read, limit := !c.request.Expired(time.Now()), c.get, slowPoll
	if mayWait {
		read = c.watch
	}
	seen, err := read(ctx, c.pathOf(blocker))
	// On a busy key, each blocker may be gone by the time a slow process reads it. The
	// listing has shown that the key was taken, so a claim that is overdue stops trying.
	if errors.Is(err, zk.ErrNoNode) && c.request.Expired(time.Now().Add(-driver.DeadlineGrace)) {
		return driver.ErrBusy
	}
	if err != nil {
		return ignore(err, zk.ErrNoNode)
	}
	waitingIn := decodeLabel(seen.data).WaitingIn
	if !mayWait && waitingIn == "" {
		return driver.ErrBusy
	}
	// The first waiter for a permit gets it when any holder leaves, so it watches them all.
	// Each of the others watches the waiter ahead, whose grant is a write to its node.
	if waitingIn == "" && c.node != "" && c.request.Mode != driver.Write && blocker.mode() != driver.Write {
		dir, err := c.watchChildren(ctx, c.dir)
		q, _ := newQueue(dir.children)
		if position := slices.Index(q, c.node); position < 0 || q[:position].blocker(&c.request) != blocker {
			return ignore(err, zk.ErrNoNode)
		}
		seen.changed = dir.changed
	}
	c.waited = c.waited || mayWait
	if !c.request.Deadline.IsZero() {
		limit = min(limit, time.Until(c.request.Deadline))
	}
	for timeout := time.After(limit); ; {
		own, err := c.heartbeat(ctx, markerID(c.session), true)
		lastSign := &heartbeat{at: seen.Mtime}
		if err == nil && waitingIn != "" && lastSign.isDeadAt(own) {
			lastSign, err = c.heartbeat(ctx, waitingIn, false)
		}
		switch {
		case err != nil:
			return err
		case waitingIn != "" && lastSign.isDeadAt(own):
			return ignore(c.delete(ctx, c.pathOf(blocker), seen.Version), zk.ErrNoNode, zk.ErrBadVersion)
		case !mayWait:
			return driver.ErrBusy
		}
		select {
		case <-own.stale:
		case <-seen.changed:
			return nil
		case <-timeout:
			return nil
		case <-c.store.open.Done():
			return errClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
