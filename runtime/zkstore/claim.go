package zkstore

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/zkstore/internal/session"
)

const anyVersion = -1

// A claim is one node in a key's queue, from before its creation to after its removal.
type claim struct {
	store   *Store
	request driver.Request
	dir     string
	prefix  string

	// These belong to Acquire, and after it to the goroutine that removes the node.
	line          session.Line
	node          node // empty if there is none, or its name is unknown
	createInDoubt bool
	deleteInDoubt bool
	vanished      bool       // somebody else removed the node
	alone         bool       // when last seen, the key's node had no data and no other child
	untidy        bool       // the key's node may have been left empty
	pulsing       bool       // counted among the waiters of the store's pulse
	now           serverTime // the latest that the claim has seen, or zero

	mu      sync.Mutex
	hold    *hold    // set by the grant
	removal *removal // set when the claim ends
}

// A receipt is an acknowledged write which showed that a claim is first in line.
type receipt struct {
	sent    time.Time
	token   int64
	session int64
}

// Acquire implements [driver.Claim].
func (c *claim) Acquire(ctx context.Context) (driver.Grant, error) {
	c.mu.Lock()
	held, ended := c.hold, c.removal != nil
	c.mu.Unlock()
	if ended {
		return driver.Grant{}, driver.ErrLost
	}
	if held != nil {
		again := []driver.Renewal{{Claim: c, Lease: c.request.Lease}}
		c.store.Renew(ctx, again)
		return driver.Grant{Term: again[0].Term, Token: held.token}, again[0].Err
	}

	defer c.stopPulsing()
	grant, err := c.acquire(ctx)
	if errors.Is(err, zk.ErrConnectionClosed) { // routine in an ensemble, and no reason to fail a call that tries once
		grant, err = c.acquire(ctx)
	}
	if err != nil && c.pulsing && !isVerdict(err) { // this call got as far as waiting
		err = driver.Interrupted(err)
	}
	return grant, explain(c.dir, err)
}

func (c *claim) acquire(ctx context.Context) (driver.Grant, error) {
	for !c.store.isClosing() {
		r, err := c.advance(ctx)
		switch {
		case isVerdict(err):
			if failed := c.remove(ctx, c.do); failed != nil {
				err = failed
			}
		case r != nil && r.session != c.store.session.ID():
			err = c.leaveOldSession(ctx)
		case r != nil:
			return c.grant(r)
		}
		if err != nil {
			return driver.Grant{}, err
		}
	}
	return driver.Grant{}, errClosed
}

// leaveOldSession removes the claim's node and the store's marker, one of which
// belongs to a session that nobody keeps alive any more.
func (c *claim) leaveOldSession(ctx context.Context) error {
	if err := c.remove(ctx, c.do); err != nil {
		return err
	}
	err := c.do(ctx, func(conn *zk.Conn) error { return conn.Delete(c.store.marker(c.store.id), anyVersion) })
	return ignore(err, zk.ErrNoNode)
}

// advance takes one step towards the front of the queue, and returns a receipt
// once the claim is there.
func (c *claim) advance(ctx context.Context) (*receipt, error) {
	if err := c.settleCreate(ctx, c.do); err != nil {
		return nil, err
	}
	if c.node == "" {
		return c.enter(ctx)
	}

	q, err := c.list(ctx)
	if err != nil {
		return nil, err
	}
	position := slices.Index(q, c.node)
	if position < 0 { // the session expired, or another waiter took us for dead
		c.node = ""
		return nil, nil
	}
	if blocker, ok := q.blocker(position); ok {
		return nil, c.waitFor(ctx, c.pathOf(blocker))
	}
	return c.confirm(ctx)
}

func (c *claim) list(ctx context.Context) (queue, error) {
	var children []string
	var stat *zk.Stat
	err := c.do(ctx, func(conn *zk.Conn) (err error) {
		children, stat, err = conn.Children(c.dir)
		return err
	})
	if err != nil {
		return nil, ignore(err, zk.ErrNoNode)
	}
	c.alone = len(children) == 1 && stat.DataLength == 0
	q, strangers := newQueue(children)
	if len(strangers) > 0 {
		return nil, driver.Refuse("zkstore: %q has the child %q, so it is used for something that this lock would not exclude, "+
			"such as Curator's read/write lock or semaphore: choose another key, or another path with WithRoot", c.dir, strangers[0])
	}
	return q, nil
}

// confirm turns a waiter into a holder. The write starts the term afresh, and
// bars other waiters from removing the node.
func (c *claim) confirm(ctx context.Context) (*receipt, error) {
	var sent time.Time
	var stat *zk.Stat
	path, data := c.pathOf(c.node), newLabel(c.request.Name).encode()
	err := c.do(ctx, func(conn *zk.Conn) (err error) {
		sent = time.Now()
		stat, err = conn.Set(path, data, anyVersion)
		return err
	})
	if err != nil {
		return nil, ignore(err, zk.ErrNoNode)
	}
	return &receipt{sent: sent, token: stat.Czxid, session: stat.EphemeralOwner}, nil
}

func (c *claim) pathOf(n node) string { return c.dir + "/" + string(n) }

// An exchange sends one request and waits for the answer, as [session.Line.Do] does.
type exchange func(ctx context.Context, request func(*zk.Conn) error) error

// do is the exchange of Acquire.
func (c *claim) do(ctx context.Context, request func(*zk.Conn) error) error {
	return c.line.Do(ctx, driver.ReplyTimeout(c.request.Deadline), request)
}

// patiently makes an exchange for work that has no deadline.
func patiently(line *session.Line) exchange {
	return func(ctx context.Context, request func(*zk.Conn) error) error {
		return line.Do(ctx, patience, request)
	}
}

func ignore(err error, harmless ...error) error {
	if slices.Contains(harmless, err) {
		return nil
	}
	return err
}
