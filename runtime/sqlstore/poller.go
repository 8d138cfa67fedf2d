package sqlstore

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

const (
	minPoll = time.Millisecond
	maxPoll = 300 * time.Millisecond

	// lingering is how long a statement may go on after its callers have left.
	// Cutting it short costs a connection and leaves its outcome in doubt.
	lingering = time.Second
)

// A poller does everything that a process wants of one key, in rounds: each
// reads the row once and writes it once, for all the claims together. It lives
// only while it has errands, so a key that is merely held has none.
type poller struct {
	store *Store
	key   string
	wake  chan struct{}
	pace  pace

	errands []*errand // in order of arrival; guarded by store.mu

	front   string    // who was at the front at the last look
	movedAt time.Time // when that changed
}

type purpose int

const (
	acquiring purpose = iota
	renewing
	releasing
)

// An errand is one call's request to a poller.
type errand struct {
	claim   *claim
	purpose purpose
	lease   time.Duration
	poller  *poller

	round *round // the one that is working on it; guarded by store.mu

	queued bool // an earlier round found the key taken

	outcome
	done chan struct{} // closed once the outcome is final
}

type outcome struct {
	settled bool
	grant   driver.Grant
	err     error
}

// send gives the claim's poller an errand, and starts the poller if need be.
func (c *claim) send(purpose purpose, lease time.Duration) *errand {
	s, key := c.store, c.req.Key
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.pollers[key]
	if p == nil {
		p = &poller{store: s, key: key, wake: make(chan struct{}, 1), pace: pace{store: s}}
		s.pollers[key] = p
		go p.run()
	}
	e := &errand{claim: c, purpose: purpose, lease: lease, poller: p, done: make(chan struct{})}
	p.errands = append(p.errands, e)
	p.nudge()
	return e
}

// wait returns the errand's outcome. It abandons the errand if ctx ends, or if the
// database is silent for driver.DeadlineGrace after the deadline, which may be zero.
func (e *errand) wait(ctx context.Context, deadline time.Time) (driver.Grant, error) {
	var overdue <-chan time.Time
	if !deadline.IsZero() {
		overdue = time.After(max(time.Until(deadline), 0) + driver.DeadlineGrace)
	}
	for {
		select {
		case <-e.done:
			return e.grant, e.err
		case <-ctx.Done():
			e.abandon()
			return driver.Grant{}, ctx.Err()
		case <-overdue:
		}
		left := driver.DeadlineGrace - e.poller.pace.silence()
		if left <= 0 {
			break
		}
		overdue = time.After(left)
	}
	select {
	case <-e.done: // the process was slow, not the database
		return e.grant, e.err
	default:
		e.abandon()
		return driver.Grant{}, e.claim.store.pool.silence()
	}
}

func (e *errand) abandon() {
	p := e.poller
	p.store.mu.Lock()
	defer p.store.mu.Unlock()
	p.errands = slices.DeleteFunc(p.errands, func(other *errand) bool { return other == e })
	if r := e.round; r != nil {
		if r.callers--; r.callers == 0 {
			time.AfterFunc(lingering, r.giveUp)
		}
	}
	if len(p.errands) == 0 {
		p.nudge()
	}
}

func (p *poller) nudge() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

func (p *poller) run() {
	p.store.pool.retain()
	for {
		ctx, abort := context.WithCancel(context.Background())
		r := p.begin(abort)
		r.run(ctx)
		abort()
		if retired := p.finish(r); retired {
			return
		}
		select {
		case <-p.wake:
		case <-time.After(p.pause(r)):
		}
	}
}

// begin starts a round with the errands that there are.
func (p *poller) begin(abort func()) *round {
	p.store.mu.Lock()
	defer p.store.mu.Unlock()
	select {
	case <-p.wake:
	default:
	}
	r := &round{store: p.store, key: p.key, pace: &p.pace, errands: slices.Clone(p.errands), callers: len(p.errands), abort: abort}
	for _, e := range r.errands {
		e.round = r
	}
	return r
}

// finish hands out a round's outcomes, and retires the poller if it is idle.
func (p *poller) finish(r *round) (retired bool) {
	s := p.store
	s.mu.Lock()
	for _, e := range r.errands {
		e.round = nil
	}
	p.errands = slices.DeleteFunc(p.errands, func(e *errand) bool { return e.settled })
	if retired = len(p.errands) == 0; retired {
		delete(s.pollers, p.key)
	}
	s.mu.Unlock()

	for _, e := range r.errands {
		switch {
		case !e.settled:
		case e.purpose == releasing:
			e.claim.end()
		case e.err == nil:
			e.claim.hold(e.grant.Term)
		}
	}
	if retired {
		s.pool.release()
	}
	for _, e := range r.errands {
		if e.settled {
			close(e.done)
		}
	}
	return retired
}

// pause is the time until the next look. It is short while the queue moves and
// for those near its front, and grows while one holder stays.
func (p *poller) pause(r *round) time.Duration {
	row, now := r.seen, time.Now()
	if row == nil {
		return 0
	}
	front := ""
	if len(row.holders) > 0 {
		front = row.holders[0].Owner
	}
	if front != p.front || p.movedAt.IsZero() {
		p.front, p.movedAt = front, now
	}
	place := slices.IndexFunc(row.waiters, func(e entry) bool { return p.store.owns(e.Owner) })
	pause := min(minPoll*time.Duration(1+max(place, 0))+now.Sub(p.movedAt)/3, maxPoll)
	pause -= rand.N(pause / 4)

	if len(row.holders) > 0 {
		pause = min(pause, duration(row.holders[0].Until-row.now))
	}
	for _, e := range r.errands {
		if deadline := e.claim.req.Deadline; !e.settled && !deadline.IsZero() {
			pause = min(pause, deadline.Sub(now))
		}
	}
	return pause
}
