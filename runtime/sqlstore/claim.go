package sqlstore

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A claim turns each call into an operation, and waits for the outcome.
type claim struct {
	store *Store
	req   driver.Request
	id    []byte // of its key's row
	owner string

	// Only the calls that acquire and release the claim use these.
	asked     bool // an acquisition has begun
	granted   bool // the caller has been told that it holds the key
	withdrawn bool // acquireAndSwap has given the key back

	// The dispatcher uses these.
	active    bool // it holds its key or wants it: see [reservation]
	footprint footprint
}

// A footprint is what a claim may have left in the database. That includes stray
// statements: those that got no answer, and so may have run or may run yet.
type footprint struct {
	inRow bool // it may be among the row's holders or waiters
	first bool // it was last seen as the first holder, whom one statement can renew
	alone bool // it was also the only one in the row, so that one statement can free the key

	strayInserts int   // inserts of it that went unanswered
	notAfter     int64 // the time from which none of them has any effect
	strayWrite   bool  // an update or delete that concerned it went unanswered
}

var soleHolder = footprint{inRow: true, first: true, alone: true}

// Claim implements [driver.Store].
func (s *Store) Claim(req driver.Request) driver.Claim {
	s.txLimit.poolServesLocks.Store(true)
	return &claim{store: s, req: req, id: rowID(req.Key), owner: s.ownerPrefix + strconv.FormatInt(s.serial.Add(1), 10)}
}

func (c *claim) writes() bool { return c.req.Mode == driver.Write }

// poller returns the poller of the claim's key, or nil. The caller holds the dispatcher's mutex.
func (c *claim) poller() *poller { return c.store.pollers[c.req.Key] }

func (c *claim) label() label {
	process := driver.ThisProcess()
	return label{Read: !c.writes(), Permit: c.req.Mode == driver.Permit, Name: c.req.Name, Host: process.Host, PID: process.PID}
}

func (c *claim) labelJSON() []byte {
	text, _ := json.Marshal(c.label()) // strings and numbers always encode
	return text
}

// waiter returns the claim's entry for the queue. It asks for a hand-off if its process
// listens, and if a first term that is as long as its place would do.
func (c *claim) waiter(until int64) entry {
	e := entry{label: label{Read: c.req.Mode == driver.Read}, Owner: c.owner, Until: until}
	if c.writes() && !c.req.Fixed && c.req.Lease >= placeLife && c.store.listener.ready.Load() {
		e.HandOff = c.labelJSON()
	}
	return e
}

func (c *claim) grant(sent time.Time, token int64) driver.Grant {
	grant := driver.Grant{Term: driver.Term{Start: sent, Length: c.req.Lease}, Token: token}
	if c.writes() {
		grant.ReservedTokens = min(c.req.ReservedTokens, tokenBlock-1)
	}
	return grant
}

func (c *claim) operation(kind kind) *operation {
	op := &operation{claim: c, kind: kind, done: make(chan outcome, 1)}
	if kind == acquiring {
		op.deadline, op.lease, c.asked = c.req.Deadline, c.req.Lease, true
	}
	return op
}

func operations(claims []driver.Claim, kind kind) []*operation {
	ops := make([]*operation, len(claims))
	for i, c := range claims {
		ops[i] = c.(*claim).operation(kind)
	}
	return ops
}

func (c *claim) Acquire(ctx context.Context) (driver.Grant, error) {
	if ctx.Err() != nil {
		return driver.Grant{}, ctx.Err()
	}
	op := c.operation(acquiring)
	c.store.dispatcher.submit(op)
	grant, err := op.wait(ctx)
	c.granted = c.granted || err == nil
	return grant, err
}

func (c *claim) Release(ctx context.Context) error {
	return c.store.release(ctx, []*operation{c.operation(releasing)})[0]
}

// AcquireAll implements [driver.Batcher].
func (s *Store) AcquireAll(ctx context.Context, claims []driver.Claim, swap *driver.Swap) ([]driver.Grant, error) {
	if swap != nil {
		return s.acquireAndSwap(ctx, claims, swap)
	}
	return s.dispatcher.tryAll(ctx, operations(claims, acquiring))
}

// tryAll runs acquisitions that do not wait, and returns a zero grant for a busy key.
func (d *dispatcher) tryAll(ctx context.Context, ops []*operation) ([]driver.Grant, error) {
	for _, op := range ops {
		op.noWait = true
	}
	d.submit(ops...)
	grants, busy := make([]driver.Grant, len(ops)), false
	for i, op := range ops {
		grant, err := op.wait(ctx)
		switch {
		case err == nil:
			grants[i], op.claim.granted = grant, true
		case !errors.Is(err, driver.ErrBusy):
			d.abandon(ops[i+1:]...)
			return nil, err
		case !busy: // each further busy key would cost a poll, and the caller has no use for it
			busy = true
			d.skip(ops[i+1:])
		}
	}
	return grants, nil
}

// skip has acquisitions that have not reached their rows yet end as busy.
func (d *dispatcher) skip(ops []*operation) {
	d.lockForCaller()
	defer d.dispatchAndUnlock()
	for _, op := range ops {
		op.needless = true
		if p := op.claim.poller(); p != nil {
			d.schedule(p)
		}
	}
}

// ReleaseAll implements [driver.Batcher].
func (s *Store) ReleaseAll(ctx context.Context, claims []driver.Claim, swap *driver.Swap) []error {
	ops := operations(claims, releasing)
	if swap != nil {
		if err := s.swapAndFree(ctx, ops, swap); err != nil {
			return slices.Repeat([]error{err}, len(ops))
		}
	}
	return s.release(ctx, ops)
}

func (s *Store) release(ctx context.Context, ops []*operation) []error {
	s.dispatcher.submit(ops...)
	errs := make([]error, len(ops))
	for i, op := range ops {
		_, err := op.wait(ctx)
		if op.claim.granted || !errors.Is(err, driver.ErrLost) { // a key that was never granted cannot be lost
			errs[i] = err
		}
	}
	return errs
}

// Renew implements [driver.Store].
func (s *Store) Renew(ctx context.Context, renewals []driver.Renewal) {
	ops := make([]*operation, len(renewals))
	for i, r := range renewals {
		ops[i] = r.Claim.(*claim).operation(renewing)
		ops[i].lease, ops[i].last, ops[i].deadline = r.Lease, r.Last, driver.DeadlineOf(ctx)
	}
	s.dispatcher.submit(ops...)
	for i, op := range ops {
		grant, err := op.wait(ctx)
		renewals[i].Term, renewals[i].Err = grant.Term, err
	}
}
