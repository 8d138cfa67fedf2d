package zkstore

import (
	"context"
	"errors"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/zkstore/internal/session"
)

// Release implements [driver.Claim].
func (c *claim) Release(ctx context.Context) (err error) {
	c.ifHeld(func(*hold) {}) // notices a loss
	c.mu.Lock()
	c.end(false)
	c.mu.Unlock()
	select {
	case <-c.removed:
	case err = <-c.failures:
	case <-ctx.Done():
		err = ctx.Err()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lost {
		return driver.ErrLost
	}
	return withPath(c.dir, err)
}

// end starts to remove the claim's node, unless that has begun. The caller holds c.mu.
func (c *claim) end(lost bool) {
	if c.removed == nil {
		c.lost, c.removed, c.failures = lost, make(chan struct{}), make(chan error, 1)
		go c.removeForGood()
	}
}

// removeForGood goes on after the manager has given up, which counts on leases to
// end by themselves. A forgotten node would block its key for the session's life.
func (c *claim) removeForGood() {
	defer close(c.removed)
	c.caller.Deadline = time.Time{}
	life, owner := c.caller.Session.Life(), c.caller.Session.ID()
	err := c.remove(life)
	if c.hold != nil {
		c.hold.timer.Stop()
		c.mu.Lock()
		c.lost = c.lost || c.wasMissing // only on the first try: a later one may miss what the first deleted
		c.mu.Unlock()
		c.store.addHolds(-1)
	}
	for failures := 0; err != nil; failures++ {
		select {
		case c.failures <- err:
		default:
		}
		if !driver.Retryable(err) && owner != c.caller.Session.ID() || driver.Sleep(life, driver.Backoff(failures)) != nil {
			break // the node goes with its session
		}
		err = c.remove(life)
	}
	c.node, c.createInDoubt = "", false
	c.unreserve()
}

// remove deletes whatever the claim has created. After an error it can be called again.
func (c *claim) remove(ctx context.Context) error {
	if err := c.resolveCreate(ctx); err != nil {
		return err
	}
	if c.node != "" {
		err := c.deleteNode(ctx)
		if c.wasMissing = errors.Is(err, zk.ErrNoNode); err != nil && !c.wasMissing {
			return err
		}
		c.node = ""
		c.unreserve()
	}
	if !c.mustDeleteDir {
		return nil
	}
	err := deleteIfEmpty(ctx, &c.caller, c.dir)
	c.mustDeleteDir = err != nil
	return err
}

// deleteNode deletes the claim's node, and with it the key's if that has nothing else.
func (c *claim) deleteNode(ctx context.Context) error {
	if c.alone {
		_, err := c.caller.Multi(ctx, &zk.DeleteRequest{Path: c.pathOf(c.node), Version: session.AnyVersion}, &zk.DeleteRequest{Path: c.dir})
		if c.mustDeleteDir = err != nil; err == nil || session.Ignore(err, zk.ErrNotEmpty, zk.ErrBadVersion, zk.ErrNoAuth) != nil {
			return err
		}
	}
	return c.caller.Delete(ctx, c.pathOf(c.node), session.AnyVersion)
}

// deleteIfEmpty deletes a key's node that has no children and no data. The server does
// that too, but by default for 10,000 containers a minute: too few for a key per order.
func deleteIfEmpty(ctx context.Context, caller *session.Caller, path string) error {
	dir, err := caller.Get(ctx, path)
	if err == nil && dir.NumChildren == 0 && dir.DataLength == 0 {
		err = caller.Delete(ctx, path, dir.Version)
	}
	return session.Ignore(err, zk.ErrNoNode, zk.ErrNotEmpty, zk.ErrBadVersion, zk.ErrNoAuth)
}
