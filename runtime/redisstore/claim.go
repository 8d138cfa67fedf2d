package redisstore

import (
	"context"
	"strconv"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

const (
	// waiterTTL is how long a place in the queue lasts after a beat, and
	// spareTokens what a grant may reserve. The scripts have the same figures.
	waiterTTL   = 2500 * time.Millisecond
	spareTokens = 16

	// beatEvery is how often a waiter renews its place, which is also the poll
	// behind the notifications. Without them it asks every pollEvery.
	beatEvery = 500 * time.Millisecond
	pollEvery = 50 * time.Millisecond
)

// A claim is one owner on one key. There is one for every held lock, so it
// keeps of its request only what names does not have.
type claim struct {
	store  *Store
	names  keyNames
	serial uint64
	beats  int64

	lease    time.Duration
	deadline time.Time
	mode     driver.Mode
	fixed    bool
	spare    uint8

	reached   bool // Redis may have heard of it
	granted   bool
	doubt     bool // one of its requests may still be under way
	releasing bool // a release may have been carried out
}

// Claim implements [driver.Store].
func (s *Store) Claim(req driver.Request) driver.Claim {
	c := &claim{store: s, serial: s.serial.Add(1), lease: req.Lease, deadline: req.Deadline, mode: req.Mode, fixed: req.Fixed}
	c.names = s.keys.names(&req, s.id, c.serial)
	if !s.redisson {
		c.spare = uint8(min(req.ReservedTokens, spareTokens))
	}
	return c
}

func (c *claim) Acquire(ctx context.Context) (driver.Grant, error) {
	courier := c.store.courier()
	defer courier.dismiss()
	// Before the first request, since word of a grant can overtake the reply.
	w := &courier.waiter
	c.store.waiters.add(w, c)
	defer c.store.waiters.remove(w)

	for answered := false; ; answered = true {
		w.clear()
		o, err := c.ask(ctx, courier)
		if err != nil && answered {
			err = driver.Interrupted(err)
		}
		if err != nil {
			return driver.Grant{}, err
		}
		switch o.reply[0] {
		case replyGranted:
			return c.grant(o.start, c.lease, o.token), nil
		case replyClash:
			return driver.Grant{}, driver.Refuse("the Redis key %q holds %s, not a lock: use another key or redisstore.WithPrefix", c.names.lock, o.reply[1:])
		}
		if o.beat == 0 {
			return driver.Grant{}, driver.ErrBusy
		}

		w.listen(o.node, o.start)
		courier.timer.Reset(c.untilNextBeat(o))
		select {
		case n := <-w.notices:
			if term := min(waiterTTL, c.lease); c.accepts(n, o, term) {
				return c.grant(o.start, term, n.token), nil
			}
		case <-courier.timer.C:
		case <-ctx.Done():
			return driver.Grant{}, ctx.Err()
		}
	}
}

// ask tries for the key. While there is time left, that is also a beat: it
// takes or keeps a place in the queue. After that it gives the place up.
func (c *claim) ask(ctx context.Context, courier *courier) (*op, error) {
	now, wait := time.Now(), driver.Request{Deadline: c.deadline}
	request := op{script: locksScript, verb: acquire, names: &c.names, spare: c.spare > 0, afterDoubt: c.doubt}
	if !wait.Expired(now) {
		c.beats++
		request.beat = c.beats
	}
	o, err := courier.send(ctx, driver.ReplyTimeout(wait.Deadline), request)
	c.doubt, c.reached = c.doubt || courier.doubt, c.reached || courier.reached
	return o, err
}

// accepts reports whether n is proof enough of a grant that lasts for term from
// the beat. If not, the next beat finds out.
func (c *claim) accepts(n notice, beat *op, term time.Duration) bool {
	return n.token > 0 &&
		n.beat == beat.beat && // a grant made on an earlier beat may be over
		!c.doubt && // as may one made on an earlier copy of this beat
		!c.fixed &&
		time.Since(beat.start) < term/2 &&
		!beat.node.survey.replicated()
}

func (c *claim) grant(start time.Time, length time.Duration, token int64) driver.Grant {
	c.granted = true
	return driver.Grant{Term: driver.Term{Start: start, Length: length}, Token: token, ReservedTokens: int(c.spare)}
}

func (c *claim) untilNextBeat(beat *op) time.Duration {
	every := beatEvery
	if beat.node.listener.deaf() {
		every = pollEvery
	}
	// All waiters of a process beat at the same moments, and so share batches.
	now := time.Now()
	pause := now.Truncate(every).Add(every).Sub(now)
	if ms, _ := strconv.ParseInt(beat.reply[1:], 10, 64); ms >= 0 && ms < pause.Milliseconds() {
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
	courier := c.store.courier()
	defer courier.dismiss()
	request := op{script: locksScript, verb: remove, names: &c.names, afterDoubt: c.doubt}
	if c.granted && !c.doubt && c.mode == driver.Write {
		request.verb = releaseWrite
	}
	o, err := courier.send(ctx, 0, request)
	c.releasing = c.releasing || courier.doubt
	if err != nil {
		return err
	}
	wasLost := o.reply[0] == replyLost && c.granted && !c.releasing
	c.releasing = true
	if wasLost {
		return driver.ErrLost
	}
	return nil
}

// Renew implements [driver.Store].
func (s *Store) Renew(ctx context.Context, renewals []driver.Renewal) {
	ops := make([]op, len(renewals))
	for i := range renewals {
		r := &renewals[i]
		c := r.Claim.(*claim)
		ops[i] = op{script: renewScript, verb: renewWrite, names: &c.names, lease: milliseconds(r.Lease)}
		if c.mode == driver.Read {
			ops[i].verb = renewRead
		}
		r.Err = nil
	}
	s.newCourier(len(ops)).sendAll(ctx, 0, ops, func(i int, err error) { renewals[i].Err = err })
	for i := range renewals {
		switch r := &renewals[i]; {
		case r.Err != nil:
		case ops[i].reply[0] == replyOK:
			r.Term = driver.Term{Start: ops[i].start, Length: r.Lease}
		default:
			r.Err = driver.ErrLost
		}
	}
}
