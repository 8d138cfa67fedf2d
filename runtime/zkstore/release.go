package zkstore

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/driver"
)

// Release implements [driver.Claim].
func (c *claim) Release(ctx context.Context) (err error) {
	c.ifHeld(func() {}) // notices a loss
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
	c.deadline = time.Time{}
	endHold := sync.OnceFunc(c.endHold)
	c.session.retryRemoval(func(ctx context.Context) error {
		err := c.remove(ctx)
		endHold()
		if err != nil {
			select {
			case c.failures <- err:
			default:
			}
		}
		return err
	})
	c.forgetNode()
}

// endHold runs after the first try to remove the node. Only that try can show a loss:
// a later one may miss the node because an earlier one deleted it.
func (c *claim) endHold() {
	if c.heldPath == "" {
		return
	}
	c.leaseTimer.Stop()
	c.mu.Lock()
	c.lost = c.lost || c.wasMissing
	c.mu.Unlock()
	c.store.addHolds(-1)
}

// retryRemoval calls remove until it succeeds, or until the node goes with its session.
func (s *session) retryRemoval(remove func(context.Context) error) {
	owner := s.conn.SessionID()
	for failures := 0; ; failures++ {
		err := remove(s.life)
		if err == nil || !driver.Retryable(err) && owner != s.conn.SessionID() {
			return
		}
		if err := driver.Sleep(s.life, driver.Backoff(failures)); err != nil {
			return
		}
	}
}

// remove deletes the claim's node, and the key's if that has nothing else. It is safe to repeat.
func (c *claim) remove(ctx context.Context) error {
	err := c.resolveCreate(ctx)
	if err != nil || c.node == "" {
		return err
	}
	if c.alone {
		_, err = c.multi(ctx, &zk.DeleteRequest{Path: c.pathOf(c.node), Version: anyVersion}, &zk.DeleteRequest{Path: c.dir})
	}
	if !c.alone || err != nil && !errors.Is(err, errInDoubt) {
		err = c.delete(ctx, c.pathOf(c.node), anyVersion)
		c.wasMissing = errors.Is(err, zk.ErrNoNode)
		if err == nil || c.wasMissing {
			err = c.deleteIfEmpty(ctx, c.dir)
		}
	}
	if err == nil {
		c.forgetNode()
	}
	return err
}

// deleteIfEmpty deletes a key's node that has no children and no data. The server does
// that too, but by default for 10,000 containers a minute: too few for a key per order.
func (c *caller) deleteIfEmpty(ctx context.Context, path string) error {
	dir, err := c.get(ctx, path)
	if err == nil && dir.NumChildren == 0 && dir.DataLength == 0 {
		err = c.delete(ctx, path, dir.Version)
	}
	return ignore(err, zk.ErrNoNode, zk.ErrNotEmpty, zk.ErrBadVersion, zk.ErrNoAuth)
}
