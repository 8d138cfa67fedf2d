package zkstore

import (
	"context"
	"errors"
	"path"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/zkstore/internal/session"
)

// lastSequence is where a key's queue closes, so that it empties and its node can be
// made anew. The server's counter stops at 2^31-1, and then numbers no longer give an
// order. The distance is for clients that keep joining meanwhile, such as Curator.
const lastSequence = 2_000_000_000

// enter tries to give the claim a node, and grants the key if it was free.
func (c *claim) enter(ctx context.Context) error {
	var blocker node
	claims := []*claim{c}
	err := c.store.admit(ctx, claims, func() (err error) {
		if _, err = c.store.takeFree(ctx, claims); errors.Is(err, zk.ErrNodeExists) {
			blocker, err = c.join(ctx)
		}
		return err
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
	caller := &claims[0].caller
	if err := caller.Ready(ctx); err != nil { // the marker is named after the session
		return 0, err
	}
	marker := s.marker(markerID(caller.Session))
	ops := []any{&zk.SetDataRequest{Path: marker, Version: session.AnyVersion}}
	for _, c := range claims {
		ops = append(ops,
			&zk.CreateRequest{Path: c.dir, Data: []byte{}, Acl: s.acl, Flags: zk.FlagContainer},
			&zk.CreateRequest{Path: c.pathOf(node(c.prefix + firstSequence)), Data: c.label(""), Acl: s.acl, Flags: zk.FlagEphemeral})
	}
	results, err := caller.Multi(ctx, ops...)
	if errors.Is(err, zk.ErrNoNode) {
		if err := s.createPath(ctx, caller, marker, zk.FlagEphemeral); err != nil {
			return 0, err
		}
		return s.takeFree(ctx, claims)
	}
	for _, c := range claims {
		c.caller = *caller // so that each waits for the transaction, if it was given up on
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
		return "", driver.Refuse("the node has used up its sequence numbers, and has data: delete the node while it has no children")
	case isFull && len(q) > 0:
		return q[len(q)-1], nil
	case isFull:
		return "", session.Ignore(c.caller.Delete(ctx, c.dir, dir.Version), zk.ErrNoNode, zk.ErrNotEmpty, zk.ErrBadVersion)
	}
	if blocker = q.blocker(c.request.Mode); blocker != "" && !c.mayWait() {
		return blocker, nil
	}
	created, err := c.caller.Create(ctx, c.pathOf(node(c.prefix)), c.label(markerID(c.caller.Session)), zk.FlagEphemeralSequential, c.store.acl)
	c.noteCreate(path.Base(created), err)
	return "", session.Ignore(err, zk.ErrNoNode) // the last claim to leave has just deleted the key's node
}

func (c *claim) noteCreate(name string, err error) {
	if c.createInDoubt = errors.Is(err, session.ErrInDoubt); err == nil {
		c.node, c.mustDeleteDir = node(name), true
	}
}

// resolveCreate finds out whether an unanswered create made a node.
//
// The caller sends nothing until the create is answered or its connection is gone.
// A server rejects what comes late over a connection that the session has left, and
// the listing includes what the leader accepted before.
func (c *claim) resolveCreate(ctx context.Context) error {
	if !c.createInDoubt {
		return nil
	}
	children, err := c.caller.ListLatest(ctx, c.dir)
	c.createInDoubt = err != nil
	for _, child := range children {
		if strings.HasPrefix(child, c.prefix) {
			c.noteCreate(child, nil)
		}
	}
	c.unreserve()
	return err
}

// createPath works upwards, since the store may have no right to create ancestors that exist.
func (s *Store) createPath(ctx context.Context, caller *session.Caller, target string, flags int32) error {
	for {
		if _, err := caller.Create(ctx, target, []byte{}, flags, s.acl); !errors.Is(err, zk.ErrNoNode) {
			return session.Ignore(err, zk.ErrNodeExists)
		}
		if err := s.createPath(ctx, caller, path.Dir(target), zk.FlagPersistent); err != nil {
			return err
		}
	}
}
