package zkstore

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A claim is one node in a key's queue, from before its creation to after its removal.
type claim struct {
	store   *Store
	request driver.Request
	dir     string

	// These belong to Acquire, and after it to the goroutine that removes the node.
	sender
	prefix        string // the node's name, up to its sequence number
	node          node   // empty if there is none, or its name is unknown
	createInDoubt bool   // a create may have made a node whose name is unknown
	reserved      int    // the claim's share of the session's pathBytes
	alone         bool   // when last seen, the key's node had no data and no other child
	wasMissing    bool   // the last delete found no node
	waited        bool   // the current Acquire got as far as waiting
	grant         driver.Grant

	mu         sync.Mutex
	heldPath   string // of the node; set once, by the grant
	owner      int64  // the session's ID at the grant
	leaseEnd   time.Time
	leaseTimer *time.Timer
	lost       bool          // the hold ended before its release
	removed    chan struct{} // made when the claim ends, and closed once its node is gone
	failures   chan error    // of the attempts to remove the node
}

// Acquire implements [driver.Claim].
func (c *claim) Acquire(ctx context.Context) (driver.Grant, error) {
	if c.grant.Token != 0 { // an earlier call got the key, so its term must start again
		again := []driver.Renewal{{Claim: c, Lease: c.request.Lease}}
		c.store.Renew(ctx, again)
		c.grant.Term = again[0].Term
		return c.grant, again[0].Err
	}

	var err error
	c.waited = false
	for err == nil && c.grant.Token == 0 {
		err = c.advance(ctx)
	}
	if errors.Is(err, driver.ErrBusy) {
		err = cmp.Or(c.remove(ctx), err)
	}
	if c.waited && driver.Retryable(err) {
		err = driver.Interrupted(err)
	}
	return c.grant, withPath(c.dir, err)
}

// advance takes one step towards the grant.
func (c *claim) advance(ctx context.Context) error {
	if err := c.resolveCreate(ctx); err != nil {
		return err
	}
	if c.node == "" {
		return c.enter(ctx)
	}
	q, dir, err := c.list(ctx)
	if err != nil {
		return err
	}
	// The node is missing if its session expired, or another waiter deleted it as dead. Once the
	// server's counter has stopped, later nodes may sort ahead of it. Either way the claim queues again.
	position := slices.Index(q, c.node)
	if position < 0 || nextSequence(dir) == math.MaxInt32 {
		return c.remove(ctx)
	}
	c.alone = len(q) == 1 && dir.DataLength == 0
	if blocker := q[:position].blocker(&c.request); blocker != "" {
		return c.waitFor(ctx, blocker)
	}

	// This write starts the term. It also changes the node's version, so that another
	// waiter, which has just decided that this claim is dead, cannot delete the node.
	stat, err := c.set(ctx, c.pathOf(c.node), c.label(""))
	if err != nil {
		return ignore(err, zk.ErrNoNode)
	}
	return c.startHold(ctx, stat.Czxid, stat.EphemeralOwner)
}

// list returns the key's queue and the state of its node, which are empty if there is no node.
func (c *claim) list(ctx context.Context) (queue, *zk.Stat, error) {
	dir, err := c.children(ctx, c.dir)
	if err != nil {
		return nil, new(zk.Stat), ignore(err, zk.ErrNoNode)
	}
	q, foreign := newQueue(dir.children)
	if foreign != "" {
		return nil, nil, driver.Refuse("the node has the child %q, so it is used for something that this lock would not exclude, "+
			"such as Curator's read/write lock or semaphore: choose another key, or another path with WithRoot", foreign)
	}
	// ZooKeeper 3.5 lets the counter wrap, and then a new node sorts ahead of its holder.
	if nextSequence(dir.Stat) != math.MaxInt32 && slices.ContainsFunc(q, node.isNegative) {
		return nil, nil, errSequenceUsedUp
	}
	return q, dir.Stat, nil
}

func (c *claim) pathOf(n node) string { return c.dir + "/" + string(n) }

// mayHaveNode reads the grant first. Once there is one, the lease's timer may start the
// removal, which writes the other two fields.
func (c *claim) mayHaveNode() bool { return c.grant.Token != 0 || c.node != "" || c.createInDoubt }
