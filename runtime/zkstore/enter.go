package zkstore

import (
	"context"
	"errors"
	"path"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/driver"
)

// lastSequence is where a key's queue closes, so that it empties and its node can be
// made anew. The server's counter stops at 2^31-1, and then numbers no longer give an
// order. The distance is for clients that keep joining meanwhile, such as Curator.
const lastSequence = 2_000_000_000

var errUsedUp = driver.Refuse("the node has used up its sequence numbers: delete the node while it has no children")

// enter tries to give the claim a node, and grants the key if it was free.
func (c *claim) enter(ctx context.Context) error {
	claims := []*claim{c}
	blocker, err := admit(ctx, claims, func() (node, error) {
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
	caller := &claims[0].caller
	if err := caller.ready(ctx); err != nil { // the marker is named after the session
		return 0, err
	}
	marker := s.marker(markerID(caller.session))
	ops := []any{&zk.SetDataRequest{Path: marker, Version: anyVersion}}
	for _, c := range claims {
		ops = append(ops,
			&zk.CreateRequest{Path: c.dir, Data: []byte{}, Acl: s.acl, Flags: zk.FlagContainer},
			&zk.CreateRequest{Path: c.pathOf(node(c.prefix + firstSequence)), Data: c.label(""), Acl: s.acl, Flags: zk.FlagEphemeral})
	}
	results, err := caller.multi(ctx, ops...)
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
		return "", errUsedUp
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

// removeLateNode looks for a node once more, a session timeout from now, and deletes it.
//
// The first look can miss a create that still takes effect. A server may have read the
// create just before the session left its connection, and a leader that does not yet know
// that it is deposed lists old children. The node would block its key for the session's life.
func (s *session) removeLateNode(dir, prefix string) {
	c := caller{session: s}
	time.AfterFunc(s.current().timeout, func() {
		s.retryRemoval(func(ctx context.Context) error {
			name, err := c.findChild(ctx, dir, prefix)
			if name == "" {
				return err
			}
			return ignore(c.delete(ctx, dir+"/"+name, anyVersion), zk.ErrNoNode)
		})
	})
}

// createPath works upwards, since the store may have no right to create ancestors that exist.
func (s *Store) createPath(ctx context.Context, caller *caller, target string, flags int32) error {
	for {
		if _, err := caller.create(ctx, target, []byte{}, flags, s.acl); !errors.Is(err, zk.ErrNoNode) {
			return ignore(err, zk.ErrNodeExists)
		}
		if err := s.createPath(ctx, caller, path.Dir(target), zk.FlagPersistent); err != nil {
			return err
		}
	}
}

const (
	// When a session ends, the leader writes the paths of all its nodes into one
	// transaction. If that is over the limit of about 1 MB, the whole ensemble stops
	// (ZOOKEEPER-4306). So a store with many nodes spreads them over several sessions.
	fullSession = 384 << 10 // the batch that fills it adds at most 268 KB
	maxSessions = 32        // a server allows one host 60 connections by default

	// maxEntering calls may ask for a node at once. A server answers in order, so without
	// a limit a burst of calls would hold up the releases and renewals behind it.
	maxEntering = 256
)

// admit waits for the claims' turn, and calls create with room for their nodes in one session.
func admit[T any](ctx context.Context, claims []*claim, create func() (T, error)) (result T, err error) {
	s := claims[0].store
	if _, err := driver.Await(ctx, s.monitor, claims[0].deadline, s.monitor, s.slots); err != nil {
		return result, err
	}
	defer func() { s.slots <- struct{}{} }()
	err = s.reserve(claims)
	if err == nil {
		result, err = create()
	}
	for _, c := range claims {
		if !c.mayHaveNode() {
			c.forgetNode()
		}
	}
	return result, err
}

// reserve names the claims' next nodes, and gives them a session.
//
// A claim never uses a name twice. A waiter that took its last node for dead may still
// have a delete under way, and in a new queue the number and the version can recur.
func (s *Store) reserve(claims []*claim) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.sessions, func(each *session) bool { return each.pathBytes < fullSession })
	switch {
	case s.open.Err() != nil:
		return errClosed
	case i < 0 && len(s.sessions) == maxSessions:
		return driver.Refuse("this process has filled %d sessions with the keys that it holds or waits for: use fewer or shorter keys", maxSessions)
	case i < 0:
		i, s.sessions = len(s.sessions), append(s.sessions, openSession(s))
	}
	for _, c := range claims {
		c.prefix = newNodePrefix(&c.request)
		c.session, c.reserved = s.sessions[i], 4+len(c.pathOf(node(c.prefix+firstSequence))) // 4 bytes give the length
		c.session.pathBytes += c.reserved
	}
	return nil
}

// forgetNode gives back the room of a claim that has no node any more.
func (c *claim) forgetNode() {
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	c.session.pathBytes -= c.reserved
	c.node, c.createInDoubt, c.reserved = "", false, 0
}
