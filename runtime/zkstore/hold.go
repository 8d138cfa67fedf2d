package zkstore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/zkstore/internal/session"
)

// A hold is the granted part of a claim's life. ZooKeeper knows no leases, and a
// node lives as long as its session, so a timer ends the hold.
type hold struct {
	path    string
	session *session.Session
	owner   int64 // the session's ID at the grant
	timer   *time.Timer
	end     time.Time // of the lease; guarded by the claim's mutex
}

// startHold grants the key, after a write which showed that nobody is ahead of the claim.
func (c *claim) startHold(ctx context.Context, token, owner int64) error {
	if owner != c.caller.Session.ID() { // nobody keeps the node's session alive any more
		return cmp.Or(c.remove(ctx), zk.ErrSessionExpired)
	}
	if open := c.store.addHolds(1); !open {
		c.store.addHolds(-1)
		return session.ErrClosed
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hold = &hold{path: c.pathOf(c.node), session: c.caller.Session, owner: owner}
	c.hold.timer = time.AfterFunc(c.request.Lease, func() { c.ifHeld(func(*hold) {}) })
	c.grant = driver.Grant{Term: c.hold.extend(c.caller.Sent, c.request.Lease), Token: token}
	return nil
}

func (h *hold) extend(sent time.Time, lease time.Duration) driver.Term {
	h.end = time.Now().Add(lease)
	h.timer.Reset(lease)
	return driver.Term{Start: sent, Length: min(lease, h.session.Guarantee())}
}

// ifHeld ends a hold whose lease or session is over. If the claim still has its key,
// it calls f under the claim's mutex.
func (c *claim) ifHeld(f func(*hold)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch h := c.hold; {
	case h == nil || c.removed != nil:
	case h.owner != h.session.ID() || !time.Now().Before(h.end):
		c.end(true)
	default:
		f(h)
	}
}

// Renew implements [driver.Store]. One transaction checks that a batch of nodes
// exists. It changes nothing and wakes no waiter, but it needs the leader and a
// quorum as any write does. It speaks only for the session that sends it.
func (s *Store) Renew(ctx context.Context, renewals []driver.Renewal) {
	bySession := make(map[*session.Session][]*driver.Renewal)
	for i := range renewals {
		r := &renewals[i]
		r.Term, r.Err = driver.Term{}, driver.ErrLost
		r.Claim.(*claim).ifHeld(func(h *hold) { bySession[h.session] = append(bySession[h.session], r) })
	}
	var batches [][]*driver.Renewal
	for _, group := range bySession {
		batches = slices.AppendSeq(batches, slices.Chunk(group, maxRenewals))
	}
	inParallel(batches, func(batch []*driver.Renewal) error { renewBatch(ctx, batch); return nil })
}

// renewBatch sets the result of each renewal that is not lost.
func renewBatch(ctx context.Context, batch []*driver.Renewal) {
	var caller session.Caller
	var live []*driver.Renewal
	var checks []any
	for _, r := range batch {
		r.Claim.(*claim).ifHeld(func(h *hold) {
			caller.Session = h.session
			live, checks = append(live, r), append(checks, &zk.CheckVersionRequest{Path: h.path, Version: session.AnyVersion})
		})
	}
	if len(live) == 0 {
		return
	}
	results, err := caller.Multi(ctx, checks...)
	if gone := failedAt(results); gone >= 0 && errors.Is(err, zk.ErrNoNode) {
		c := live[gone].Claim.(*claim)
		c.ifHeld(func(*hold) { c.end(true) })
		renewBatch(ctx, live) // the transaction stopped at that node
		return
	}
	for _, r := range live {
		r.Claim.(*claim).ifHeld(func(h *hold) {
			if r.Err = withPath(h.path, err); err == nil {
				r.Term = h.extend(caller.Sent, r.Lease)
			}
		})
	}
}
