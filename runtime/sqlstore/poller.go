package sqlstore

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A poller has all the operations that this process has on one key. It is in at most
// one batch at a time, and exists only while it has operations.
//
// The dispatcher's mutex guards pollers and operations, except that a running batch
// owns hint, and the outcomes and footprints of the operations that it was given.
type poller struct {
	store   *Store
	key     string
	ops     []*operation // in order of arrival
	batch   *batch       // the one that it is in
	running bool         // that batch has started
	timer   *time.Timer  // for the next poll
	hint    struct {
		hasRow  bool      // an insert would fail
		front   string    // who held the key at the last poll
		movedAt time.Time // when that changed
		pollAt  time.Time
	}
}

type kind int

const (
	acquiring kind = iota
	renewing
	releasing

	// These are only kinds of batches.
	vacating // releases keys whose rows must stay for their waiters
	polling  // reads one row, and writes it back
)

// An operation is one call's request about one claim.
type operation struct {
	claim    *claim
	kind     kind
	lease    time.Duration
	deadline time.Time // of an acquisition
	done     chan outcome

	// An acquisition with a recordKey takes its key only if there is no such record, and
	// otherwise may be given that record. It makes one insert, and never polls.
	recordKey string
	record    driver.Record

	noWait    bool     // it must not join the key's queue
	last      bool     // it is the claim's last renewal
	needless  bool     // it ends without a statement, as released or as busy
	abandoned bool     // its caller has left
	notified  *handOff // a notification that it has yet to act on

	outcome
	waiting    bool        // it is in the row's queue
	placeUntil int64       // when its place there ends, by the database's clock
	place      driver.Term // the same by the local clock
	wasHeld    bool        // the claim still had its key after its release had begun
}

type outcome struct {
	completed bool
	grant     driver.Grant
	err       error
}

func (op *operation) complete(err error) { op.outcome = outcome{completed: true, err: err} }

// submit starts operations. Those that come together can share statements.
func (d *dispatcher) submit(ops ...*operation) {
	d.lockForCaller()
	defer d.dispatchAndUnlock()
	for _, op := range ops {
		c := op.claim
		d.setActive(c, op.kind == acquiring || op.kind == renewing && c.active && !op.last)
		p := c.poller()
		if p == nil {
			p = &poller{store: c.store, key: c.req.Key}
			p.store.pollers[p.key] = p
		} else if op.recordKey != "" {
			op.needless = true // this process has the key, or waits for it
		}
		p.ops = slices.DeleteFunc(p.ops, func(old *operation) bool { return old.claim == c && old.abandoned })
		p.ops = append(p.ops, op)
		d.schedule(p)
	}
}

// schedule removes a poller's finished operations. If others are left, it puts the poller
// into a batch or sets the timer for its next poll. The caller holds d.mu.
func (d *dispatcher) schedule(p *poller) {
	if p.running || p.store.pollers[p.key] != p {
		return
	}
	for _, op := range p.ops {
		p.acceptHandOff(op)
	}
	p.ops = slices.DeleteFunc(p.ops, d.retire)
	if p.timer != nil {
		p.timer.Stop()
	}
	pause := time.Until(p.hint.pollAt)
	switch {
	case p.batch != nil:
	case len(p.ops) == 0:
		delete(p.store.pollers, p.key)
	case pause <= 0 || slices.ContainsFunc(p.ops, func(op *operation) bool { return !op.waiting }):
		d.enqueue(p)
	default:
		p.timer = time.AfterFunc(pause, func() {
			d.mu.Lock()
			defer d.dispatchAndUnlock()
			d.schedule(p)
		})
	}
}

// retire reports whether an operation is over, and if so has its caller told. A release
// goes on without its caller, whose next try would start at the back of the queue.
func (d *dispatcher) retire(op *operation) bool {
	switch absent := op.claim.footprint == (footprint{}); {
	case op.completed:
	case op.kind == releasing && (absent || op.needless):
		op.claim.footprint = footprint{}
		op.complete(nil)
	case op.needless && absent:
		op.complete(driver.ErrBusy)
	default:
		return op.abandoned && op.kind != releasing
	}
	if errors.Is(op.err, driver.ErrBusy) && !op.abandoned {
		d.setActive(op.claim, false)
	}
	d.completed = append(d.completed, op)
	return true
}

// next says what the poller should do next: an operation that one statement is likely
// to complete, or else a poll for all of them.
func (p *poller) next() (shape, []*operation) {
	for i, op := range p.ops {
		switch f := op.claim.footprint; {
		case op.kind == renewing && f.first,
			op.kind == acquiring && f == footprint{} && i == 0 && !p.hint.hasRow,
			op.kind == releasing && f == soleHolder && len(p.ops) == 1:
			return shape{p.store, op.kind, op.lease, op.recordKey != ""}, p.ops[i : i+1]
		case op.kind == releasing && f == footprint{inRow: true, first: true} && len(p.ops) == 1 && op.claim.writes():
			return shape{store: p.store, kind: vacating}, p.ops
		}
	}
	return shape{store: p.store, kind: polling}, p.ops
}

// wait returns the outcome of an operation that has been submitted.
func (op *operation) wait(ctx context.Context) (driver.Grant, error) {
	pool := op.claim.store.pool
	outcome, err := await(ctx, pool, op.deadline, &queueProgress{pool: pool, deadline: op.deadline}, op.done)
	if err != nil {
		pool.dispatcher.abandon(op)
		return driver.Grant{}, err
	}
	return outcome.grant, outcome.err
}

// abandon notes that nobody waits for the operations any more.
func (d *dispatcher) abandon(ops ...*operation) {
	d.lockForCaller()
	defer d.dispatchAndUnlock()
	for _, op := range ops {
		op.abandoned = true
		p := op.claim.poller()
		if p == nil {
			continue
		}
		// A running statement is cancelled if no caller waits for it, or if it holds up a renewal.
		// That costs a connection and leaves the outcome in doubt, so it gets a little more time.
		// A hand-off is not cancelled: PostgreSQL would stop waiting for its synchronous standby,
		// and notify the waiter of a grant that a failover can lose. When the statement's own
		// timeout ends it, the term of that grant is already over.
		wanted := func(other *operation) bool { return !other.abandoned }
		if b := p.batch; p.running && b.kind != vacating && (op.kind == renewing || !slices.ContainsFunc(b.ops, wanted)) {
			time.AfterFunc(driver.DeadlineGrace, b.abort)
		}
		d.schedule(p)
	}
}
