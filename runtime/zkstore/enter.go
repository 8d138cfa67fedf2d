package zkstore

import (
	"context"
	"errors"
	"path"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/driver"
)

// After lastSequence no claim joins a key's queue, so that the queue empties and its node can
// be made again. The server's counter stops at 2^31-1, and then numbers no longer give an
// order. The numbers in between are for clients that keep joining, such as Curator.
const lastSequence = 2_000_000_000

var errSequenceUsedUp = driver.Refuse("the node has used up its sequence numbers: delete the node while it has no children")

// enter tries to give the claim a node, and grants the key if it was free.
func (c *claim) enter(ctx context.Context) error {
	claims := []*claim{c}
	blocker, err := withRoom(ctx, claims, func() (node, error) {
		if _, err := c.store.takeFree(ctx, claims); !errors.Is(err, zk.ErrNodeExists) {
			return "", err
		}
		return c.join(ctx)
	})
	if blocker != "" {
		return c.waitFor(ctx, blocker)
	}
	return err
}

// takeFree takes keys that have no nodes, all or none, in one write: whoever creates a
// key's node together with its first child need not list the queue. With
// [zk.ErrNodeExists] it returns the index of the first claim whose key has a node.
//
// The token is the transaction's zxid. The client library does not return that, so
// the transaction begins with a write to the session's marker, whose result has it.
func (s *Store) takeFree(ctx context.Context, claims []*claim) (exists int, err error) {
	sender := &claims[0].sender
	if err := sender.ready(ctx); err != nil { // the marker is named after the session
		return 0, err
	}
	marker := s.marker(markerID(sender.session))
	ops := []any{&zk.SetDataRequest{Path: marker, Version: anyVersion}}
	for _, c := range claims {
		ops = append(ops,
			&zk.CreateRequest{Path: c.dir, Data: []byte{}, Acl: s.acl, Flags: zk.FlagContainer},
			&zk.CreateRequest{Path: c.pathOf(node(c.prefix + firstSequence)), Data: c.label(""), Acl: s.acl, Flags: zk.FlagEphemeral})
	}
	results, err := sender.multi(ctx, ops...)
	if errors.Is(err, zk.ErrNoNode) {
		if err := s.createPath(ctx, sender, marker, zk.FlagEphemeral); err != nil {
			return 0, err
		}
		return s.takeFree(ctx, claims)
	}
	for _, c := range claims {
		c.sender = *sender // so that each waits for the transaction, if it was given up on
		c.noteCreate(c.prefix+firstSequence, err)
		c.alone = err == nil
	}
	for i := 0; err == nil && i < len(claims); i++ {
		err = claims[i].startHold(ctx, results[0].Stat.Mzxid, results[0].Stat.EphemeralOwner)
	}
	return failedAt(results) / 2, err
}

// join adds the claim to the end of the key's queue, or returns a node to wait for outside it.
func (c *claim) join(ctx context.Context) (blocker node, err error) {
	q, dir, err := c.list(ctx)
	if err != nil {
		return "", err
	}
	switch isFull := nextSequence(dir) > lastSequence; {
	case isFull && dir.DataLength > 0:
		return "", errSequenceUsedUp
	case isFull && len(q) > 0:
		return q[len(q)-1], nil
	case isFull:
		return "", ignore(c.delete(ctx, c.dir, dir.Version), zk.ErrNoNode, zk.ErrNotEmpty, zk.ErrBadVersion)
	}
	if blocker := q.blocker(&c.request); blocker != "" && c.request.Expired(time.Now()) {
		return blocker, nil
	}
	created, err := c.create(ctx, c.pathOf(node(c.prefix)), c.label(markerID(c.session)), zk.FlagEphemeralSequential, c.store.acl)
	c.noteCreate(path.Base(created), err)
	return "", ignore(err, zk.ErrNoNode) // the last claim to leave has just deleted the key's node
}

func (c *claim) noteCreate(name string, err error) {
	c.createInDoubt = errors.Is(err, errInDoubt)
	if err == nil {
		c.node = node(name)
	}
}

// resolveCreate finds out whether an unanswered create made a node. It asks only
// once the create is answered or its connection is gone.
func (c *claim) resolveCreate(ctx context.Context) error {
	if !c.createInDoubt {
		return nil
	}
	name, err := c.findChild(ctx, c.dir, c.prefix)
	switch {
	case err != nil:
		return err
	case name != "":
		c.noteCreate(name, nil)
	default:
		c.session.removeLateNode(c.dir, c.prefix)
		c.forgetNode()
	}
	return nil
}

// createPath works upwards, since the store may have no right to create ancestors that exist.
func (s *Store) createPath(ctx context.Context, sender *sender, target string, flags int32) error {
	for {
		if _, err := sender.create(ctx, target, []byte{}, flags, s.acl); !errors.Is(err, zk.ErrNoNode) {
			return ignore(err, zk.ErrNodeExists)
		}
		if err := s.createPath(ctx, sender, path.Dir(target), zk.FlagPersistent); err != nil {
			return err
		}
	}
}
