package sqlstore

import (
	"context"
	"encoding/base64"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

const (
	minPause = time.Millisecond
	maxPause = 300 * time.Millisecond

	// minListeningPause is for a waiter that will be notified, unless something goes wrong.
	minListeningPause = 20 * time.Millisecond

	// placeLife is how long a waiter keeps its place in the queue after its process has
	// died. The places of dead waiters expire at the same time, so their delays do not add up.
	placeLife = 3 * time.Second

	// placeRefresh is how often a living waiter writes to keep its place.
	placeRefresh = time.Second
)

// joinQueue tries to queue a writer in one statement, on PostgreSQL. A poll would mostly
// lose the row of a hot key to the next holder, and the writer would never join the queue.
func (p *poller) joinQueue(ctx context.Context, q querier, op *operation) error {
	c, s, sent := op.claim, p.store, time.Now()
	e, notAfter := c.waiter(0), s.notAfter()
	pollAt := sent.Add(3 * e.shortestPause()) // it does not know its place yet
	if s.dialect != Postgres || !c.writes() || op.noWait || c.req.Expired(pollAt) {
		return nil
	}
	until, err := s.sql["lock_join"].number(ctx, q, c.id, c.owner, base64.StdEncoding.EncodeToString(e.HandOff), placeLife.Microseconds(), notAfter)
	if inDoubt(err) {
		c.footprint.noteStrayInsert(notAfter) // keepUntil blocks this statement too
	}
	if until > 0 {
		op.waiting, op.placeUntil, op.place = true, until, driver.Term{Start: sent, Length: placeLife}
		c.footprint.inRow, p.hint.pollAt = true, pollAt
		s.keepListening()
	}
	return err
}

// shortestPause is the time between the polls of a waiter at the front of a queue that moves.
func (e entry) shortestPause() time.Duration {
	if e.HandOff != nil {
		return minListeningPause
	}
	return minPause
}

// poll reads the key's row, applies the operations to it and writes it back. The
// acquisitions that it leaves incomplete are tried again.
func (p *poller) poll(ctx context.Context, q querier, ops []*operation) error {
	s, sent := p.store, time.Now()
	r, granted, err := p.load(ctx, q, ops)
	if err != nil || granted {
		return err
	}
	if i := slices.IndexFunc(ops, func(op *operation) bool { return op.kind == acquiring }); i >= 0 && !r.exists {
		return s.insert(ctx, q, ops[i:i+1])
	}

	outcomes := r.apply(ops, sent, s.serial.Add(1))
	token, err := s.saveRow(ctx, q, r)
	if err != nil {
		for _, op := range ops {
			op.claim.footprint.strayWrite = op.claim.footprint.strayWrite || inDoubt(err)
		}
		return err
	}

	for i, op := range ops {
		op.outcome, op.waiting = outcomes[i], !outcomes[i].completed
		if op.kind == acquiring && op.completed && op.err == nil && r.newWriter {
			op.grant.Token = token
		}
		if op.waiting {
			op.placeUntil = r.waiters[indexOf(r.waiters, op.claim.owner)].Until
			op.place = driver.Term{Start: sent, Length: fromMicros(op.placeUntil - r.now)}
			s.keepListening()
		}
		place := indexOf(r.holders, op.claim.owner)
		op.claim.footprint = footprint{
			// A holder that has lost the key still counts, so that its release looks and reports the loss.
			inRow: place >= 0 || op.waiting || op.kind == renewing,
			first: place == 0,
			alone: place == 0 && len(r.holders)+len(r.waiters) == 1,
		}
	}
	p.planPoll(r, ops)
	return nil
}

// load reads the key's row. A lone waiter may be granted the key in the same statement.
func (p *poller) load(ctx context.Context, q querier, ops []*operation) (r *row, granted bool, err error) {
	op, c, sent := ops[0], ops[0].claim, time.Now()
	if p.store.dialect != Postgres || len(ops) > 1 || !op.waiting || !c.writes() || c.footprint != (footprint{inRow: true}) {
		r, err = p.store.loadRow(ctx, q, p.key)
		return r, false, err
	}
	r, token, err := p.store.takeOrLoadRow(ctx, q, op)
	if err != nil || token == 0 {
		// If this statement lands late, it does nothing once the claim has left its place.
		return r, false, err
	}
	c.footprint = footprint{inRow: true, first: true, alone: len(r.waiters) == 1 && r.keepUntil == 0}
	op.outcome, op.waiting = outcome{completed: true, grant: c.grant(sent, token)}, false
	return r, true, nil
}

// planPoll sets the time of the next poll. That is soon while the queue moves and
// for those near its front, and later and later while one holder stays.
func (p *poller) planPoll(r *row, ops []*operation) {
	now, front := time.Now(), entry{Until: r.now + maxPause.Microseconds()}
	if len(r.holders) > 0 {
		front = r.holders[0]
	}
	if front.Owner != p.hint.front || p.hint.movedAt.IsZero() {
		p.hint.front, p.hint.movedAt = front.Owner, now
	}
	pause := maxPause
	for place, e := range r.waiters {
		if strings.HasPrefix(e.Owner, p.store.ownerPrefix) {
			pause = min(pause, e.shortestPause()*time.Duration(1+place)+now.Sub(p.hint.movedAt)/3)
		}
	}
	pause = min(pause-rand.N(pause/4), fromMicros(front.Until-r.now))
	for _, op := range ops {
		if op.waiting && !op.deadline.IsZero() {
			pause = min(pause, op.deadline.Sub(now))
		}
	}
	p.hint.hasRow, p.hint.pollAt = !r.empty(), now.Add(pause)
}

// apply changes a row in memory as the operations ask, and returns the outcome that
// each has if the row can be saved. The row was asked for at the time sent.
func (r *row) apply(ops []*operation, sent time.Time, renewal int64) []outcome {
	outcomes := make([]outcome, len(ops))
	for _, op := range ops {
		r.blockStrays(op.claim)
	}
	// Releases go first, so that the key passes on within one poll.
	for i, op := range ops {
		outcomes[i] = outcome{completed: true, err: driver.ErrLost}
		switch place := indexOf(r.holders, op.claim.owner); {
		case op.kind == releasing:
			r.changed = r.changed || r.stale
			r.remove(op.claim.owner)
			if place >= 0 || op.wasHeld {
				outcomes[i].err = nil
			}
		case op.kind == renewing && place >= 0:
			r.holders[place].Until, r.holders[place].Renewal = r.now+leaseMicros(op.lease), renewal
			r.changed, r.durable = true, true
			outcomes[i] = op.renewed(sent)
		}
	}
	for i, op := range ops {
		if op.kind == acquiring {
			outcomes[i] = r.acquire(op, sent)
		}
	}
	return outcomes
}

// blockStrays makes sure that no unanswered statement of a claim can still take effect.
// An update needs the revision that it read, so any write blocks it. An insert needs the
// row to be absent, so the row stays, even empty, until the insert is too late.
func (r *row) blockStrays(c *claim) {
	f := c.footprint
	r.changed = r.changed || f.strayWrite
	landed := f.strayInserts == 1 && indexOf(r.holders, c.owner) >= 0
	if f.notAfter > r.now && !landed {
		r.keepUntil, r.changed = max(r.keepUntil, f.notAfter), true
	}
}

func (r *row) acquire(op *operation, sent time.Time) outcome {
	c := op.claim
	// A claim may be among the holders already, if it missed a hand-off or the reply to its grant.
	if indexOf(r.holders, c.owner) >= 0 || r.admits(c.owner, &c.req) {
		r.remove(c.owner)
		r.holders = append(r.holders, entry{label: c.label(), Owner: c.owner, Since: r.now, Until: r.now + leaseMicros(op.lease)})
		r.changed, r.durable, r.newWriter = true, true, c.writes()
		return outcome{completed: true, grant: c.grant(sent, 1)} // a writer gets its token when the row is saved
	}
	if op.noWait || c.req.Expired(time.Now()) {
		r.remove(c.owner)
		return outcome{completed: true, err: driver.ErrBusy}
	}
	e := c.waiter(r.now + placeLife.Microseconds())
	switch i := indexOf(r.waiters, c.owner); {
	case i < 0:
		r.waiters, r.changed = append(r.waiters, e), true
	case r.changed || fromMicros(e.Until-r.waiters[i].Until) >= placeRefresh || len(e.HandOff) != len(r.waiters[i].HandOff):
		// A write that is due anyway refreshes this place too, so a process's waiters share their writes.
		r.waiters[i], r.changed = e, true
	}
	return outcome{}
}
