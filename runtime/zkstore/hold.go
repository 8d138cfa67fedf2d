package zkstore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/parallel"
)

// startHold grants the key, after a write which showed that nobody is ahead of the claim.
// ZooKeeper knows no leases, and a node lives as long as its session, so a timer ends the hold.
func (c *claim) startHold(ctx context.Context, token, owner int64) error {
	if owner != c.session.conn.SessionID() { // nobody keeps the node's session alive any more
		return cmp.Or(c.remove(ctx), zk.ErrSessionExpired)
	}
	if err := c.store.addHold(); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.heldPath, c.owner, c.wasMissing = c.pathOf(c.node), owner, false
	c.leaseTimer = time.AfterFunc(c.request.Lease, c.endIfExpired)
	c.grant = driver.Grant{Term: c.extend(c.sent, c.request.Lease), Token: token}
	return nil
}

// extend restarts the lease. The caller holds c.mu.
func (c *claim) extend(sent time.Time, lease time.Duration) driver.Term {
	c.leaseEnd = time.Now().Add(lease)
	c.leaseTimer.Reset(lease)
	return driver.Term{Start: sent, Length: min(lease, c.session.minLifetime())}
}

// ifHeld ends a hold whose lease or session is over. If the claim still has its key, it calls f under c.mu.
func (c *claim) ifHeld(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.heldPath == "" || c.removed != nil:
	case c.owner != c.session.conn.SessionID() || !time.Now().Before(c.leaseEnd):
		c.end(true)
	default:
		f()
	}
}

func (c *claim) endIfExpired() { c.ifHeld(func() {}) }

// Renew implements [driver.Store]. One transaction checks that a batch of nodes
// exists. It changes nothing and wakes no waiter, but it needs the leader and a
// quorum as any write does. It proves only that the session which sends it is alive.
func (s *Store) Renew(ctx context.Context, renewals []driver.Renewal) {
	bySession := make(map[*session][]*driver.Renewal)
	for i := range renewals {
		r, c := &renewals[i], renewals[i].Claim.(*claim)
		r.Term, r.Err = driver.Term{}, driver.ErrLost
		c.ifHeld(func() { bySession[c.session] = append(bySession[c.session], r) })
	}
	var batches [][]*driver.Renewal
	for _, group := range bySession {
		batches = slices.AppendSeq(batches, slices.Chunk(group, maxRenewals))
	}
	parallel.For(len(batches), func(i int) { renewBatch(ctx, batches[i]) })
}

// renewBatch sets the result of each renewal that is not lost.
func renewBatch(ctx context.Context, batch []*driver.Renewal) {
	checks := make([]any, len(batch))
	for i, r := range batch {
		checks[i] = &zk.CheckVersionRequest{Path: r.Claim.(*claim).heldPath, Version: anyVersion}
	}
	sender := sender{session: batch[0].Claim.(*claim).session}
	results, err := sender.multi(ctx, checks...)
	if gone := failedAt(results); gone >= 0 && errors.Is(err, zk.ErrNoNode) {
		c := batch[gone].Claim.(*claim)
		c.ifHeld(func() { c.end(true) })
		// The transaction stopped at that node. If its session has expired, the others are gone too.
		if len(batch) > 1 && c.owner == sender.session.conn.SessionID() {
			renewBatch(ctx, slices.Delete(batch, gone, gone+1))
			return
		}
	}
	for _, r := range batch {
		c := r.Claim.(*claim)
		c.ifHeld(func() {
			r.Err = withPath(c.dir, err)
			if err == nil {
				r.Term = c.extend(sender.sent, r.Lease)
			}
		})
	}
}
