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
	c.endIfExpired()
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
		go c.removeInBackground()
	}
}

// removeInBackground removes the claim's node, even after Release has returned.
func (c *claim) removeInBackground() {
	c.deadline = time.Time{}
	endHold := sync.OnceFunc(c.endHold)
	c.session.removeNode(func(ctx context.Context) error {
		err := c.remove(ctx)
		endHold()
		if err != nil {
			select {
			case c.failures <- err:
			default:
			}
		}
		return err
	}, func() {
		c.forgetNode()
		close(c.removed)
	})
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
	c.store.dropHold()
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
func (s *sender) deleteIfEmpty(ctx context.Context, path string) error {
	dir, err := s.get(ctx, path)
	if err == nil && dir.NumChildren == 0 && dir.DataLength == 0 {
		err = s.delete(ctx, path, dir.Version)
	}
	return ignore(err, zk.ErrNoNode, zk.ErrNotEmpty, zk.ErrBadVersion, zk.ErrNoAuth)
}

// removeLateNode looks for a node once more, a session timeout from now, and deletes it.
//
// The first look can miss a create that still takes effect. A server may have read the
// create just before the session left its connection, and a leader that does not yet know
// that it is deposed lists old children. The node would block its key for the session's life.
func (s *session) removeLateNode(dir, prefix string) {
	sender := sender{session: s}
	time.AfterFunc(s.current().timeout, func() {
		s.removeNode(func(ctx context.Context) error {
			name, err := sender.findChild(ctx, dir, prefix)
			if name == "" {
				return err
			}
			return ignore(sender.delete(ctx, dir+"/"+name, anyVersion), zk.ErrNoNode)
		}, func() {})
	})
}
