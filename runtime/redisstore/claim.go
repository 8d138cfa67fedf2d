package redisstore

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

const (
	// waiterTTL is how long a place in the queue lasts after a heartbeat, and
	// reservedTokens what a grant may reserve. The scripts have the same figures.
	waiterTTL      = 2500 * time.Millisecond
	reservedTokens = 16

	// heartbeatEvery is how often a waiter renews its place, which is also the poll
	// behind the notifications. Without them it asks every pollEvery.
	heartbeatEvery = 500 * time.Millisecond
	pollEvery      = 50 * time.Millisecond
)

// A claim is one owner on one key. There is one for every held lock, so it
// keeps of its request only what names does not have.
type claim struct {
	store       *Store
	names       keyNames
	serial      uint64
	heartbeats  int64                       // sent so far
	incarnation atomic.Pointer[incarnation] // of its latest term

	lease    time.Duration
	deadline time.Time
	mode     driver.Mode
	fixed    bool
	reserved uint8 // tokens

	reached bool // Redis may have heard of it
	granted bool
	inDoubt bool // one of its requests may still be under way
}

// Claim implements [driver.Store].
func (s *Store) Claim(req driver.Request) driver.Claim {
	c := &claim{store: s, serial: s.serial.Add(1), lease: req.Lease, deadline: req.Deadline, mode: req.Mode, fixed: req.Fixed}
	c.names = s.keys.names(&req, s.id, c.serial)
	if !s.redisson {
		c.reserved = uint8(min(req.ReservedTokens, reservedTokens))
	}
	return c
}

func (c *claim) Acquire(ctx context.Context) (driver.Grant, error) {
	r := c.store.runner()
	defer r.recycle()
	// Register before the first request, since the notice of a grant can overtake the reply.
	w := &r.waiter
	c.store.waiters.add(w, c)
	defer c.store.waiters.remove(w)

	for answered := false; ; answered = true {
		// While there is time left, the request is a heartbeat: it takes or keeps
		// a place in the queue. After that it gives the place up.
		req := c.acquisition()
		if c.deadline.IsZero() || time.Until(c.deadline) > 0 {
			c.heartbeats++
			req.heartbeat = c.heartbeats
		}
		w.clear()
		o := r.runOne(ctx, c.deadline, req)
		grant, err := c.acquired(r, o, o.failure)
		if answered && driver.Retryable(err) {
			return grant, driver.Interrupted(err)
		}
		if !errors.Is(err, driver.ErrBusy) || req.heartbeat == 0 {
			return grant, err
		}

		w.listen(o.node, o.start)
		n, err := w.await(ctx, c.untilNextHeartbeat(o))
		if err != nil {
			return driver.Grant{}, err
		}
		if term := min(waiterTTL, c.lease); c.accepts(n, o, term) {
			return c.grant(o, term, n.token), nil
		}
	}
}

func (c *claim) acquisition() request {
	return request{verb: acquire, names: &c.names, reserve: c.reserved > 0, afterDoubt: c.inDoubt}
}

// acquired records what came of an acquisition, and returns its grant.
func (c *claim) acquired(r *runner, o *op, failure error) (driver.Grant, error) {
	c.inDoubt, c.reached = c.inDoubt || r.inDoubt, c.reached || r.reached
	switch {
	case failure != nil:
		return driver.Grant{}, failure
	case o.reply[0] == replyGranted:
		return c.grant(o, c.lease, o.token), nil
	case o.reply[0] == replyClash:
		return driver.Grant{}, driver.Refuse("redisstore: the Redis key %q holds %s, not a lock: use another key or redisstore.WithPrefix", c.names.lock, o.reply[1:])
	}
	return driver.Grant{}, driver.ErrBusy
}

// accepts reports whether the waiter may start on the notice n alone, as a grant that
// lasts for term from the heartbeat o. If not, its next heartbeat finds the grant.
func (c *claim) accepts(n notice, o *op, term time.Duration) bool {
	return n.token > 0 &&
		n.heartbeat == o.heartbeat && // a grant made on an earlier heartbeat may be over
		!c.inDoubt && // as may one made on an earlier copy of this one
		!c.fixed &&
		time.Since(o.start) < term/2 &&
		o.info.rules == rules{} && // the grant needs no acknowledgement, quorum or backup entry
		(!o.info.mayForget() || time.Since(o.start) < freshGrant)
}

func (c *claim) grant(o *op, length time.Duration, token int64) driver.Grant {
	c.granted = true
	return driver.Grant{Term: c.term(o, length), Token: token, ReservedTokens: int(c.reserved)}
}

// term returns what the answer to o promises.
func (c *claim) term(o *op, lease time.Duration) driver.Term {
	term := driver.Term{Start: o.start, Length: o.info.termOf(lease)}
	c.incarnation.Store(o.info.incarnation)
	o.info.incarnation.until.advance(term.End())
	return term
}

func (c *claim) untilNextHeartbeat(o *op) time.Duration {
	every := heartbeatEvery
	if o.node.listener.failed.Load() {
		every = pollEvery
	}
	// All waiters of a process ask at the same moments, and so share batches.
	now := time.Now()
	pause := now.Truncate(every).Add(every).Sub(now)
	if ms, _ := strconv.ParseInt(o.reply[1:], 10, 64); ms >= 0 && ms < pause.Milliseconds() {
		pause = time.Duration(ms+1) * time.Millisecond // an expiry announces nothing
	}
	if !c.deadline.IsZero() {
		pause = min(pause, c.deadline.Sub(now))
	}
	return pause
}

func (c *claim) Release(ctx context.Context) error {
	if !c.reached {
		return nil
	}
	r := c.store.runner()
	defer r.recycle()
	o := r.runOne(ctx, time.Time{}, c.release())
	return c.released(r, o, o.failure)
}

func (c *claim) release() request {
	if c.granted && !c.inDoubt && c.mode == driver.Write {
		return request{verb: releaseWrite, names: &c.names}
	}
	return request{verb: remove, names: &c.names, afterDoubt: c.inDoubt}
}

// released records what came of a release, and returns its error.
func (c *claim) released(r *runner, o *op, failure error) error {
	// After a try that may have freed the key, finding it gone means nothing.
	lost := failure == nil && o.reply[0] == replyLost && c.granted && !r.inDoubt
	c.granted = c.granted && failure != nil && !r.inDoubt
	if lost {
		return driver.ErrLost
	}
	return failure
}

// Renew implements [driver.Store].
func (s *Store) Renew(ctx context.Context, renewals []driver.Renewal) {
	runner := s.runner()
	defer runner.recycle()
	ops := runner.newOps(len(renewals), func(i int) request {
		c := renewals[i].Claim.(*claim)
		req := request{verb: renewWrite, names: &c.names, lease: milliseconds(renewals[i].Lease)}
		if c.mode != driver.Write {
			req.verb = renewRead
		}
		return req
	})
	runner.run(ctx, driver.DeadlineOf(ctx), ops)
	for i, o := range ops {
		r := &renewals[i]
		c := r.Claim.(*claim)
		// A server that restarts from a snapshot renews a key that may have had another
		// holder since. So the end of the incarnation overrules the reply.
		r.Err = cmp.Or(c.incarnation.Load().err(), o.failure)
		if r.Err == nil && o.reply[0] == replyOK {
			r.Term = c.term(o, r.Lease)
		} else if r.Err == nil {
			r.Err = driver.ErrLost
		}
	}
}
