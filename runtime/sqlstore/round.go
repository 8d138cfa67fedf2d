package sqlstore

import (
	"context"
	"slices"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A round is one attempt at all of a key's errands. Those that it leaves
// unsettled are waiting in the row's queue.
type round struct {
	store   *Store
	key     string
	errands []*errand
	seen    *row // the row as the round left it, if it looked
	pace    *pace

	callers int // how many still wait for the round; guarded by store.mu
	abort   func()
}

func (r *round) open() []*errand {
	return slices.DeleteFunc(slices.Clone(r.errands), func(e *errand) bool { return e.settled })
}

// giveUp ends a round that nobody waits for. But a release keeps its place in the
// queue for a connection, which may be longer than any one try at it.
func (r *round) giveUp() {
	releases := slices.ContainsFunc(r.errands, func(e *errand) bool { return e.purpose == releasing })
	if !releases || r.pace.talking.Load() {
		r.abort()
	}
}

func (r *round) run(ctx context.Context) {
	pr, needed := ordinary, false
	for _, e := range r.errands {
		if e.purpose == releasing && e.claim.traces.none() {
			e.settled = true
			continue
		}
		needed = true
		if e.purpose == renewing {
			pr = urgent
		}
	}
	if !needed {
		return
	}
	if err := r.store.exchange(ctx, pr, r.talk); err != nil {
		for _, e := range r.open() {
			e.outcome = outcome{settled: true, err: err}
			if e.queued {
				e.err = driver.Interrupted(err)
			}
		}
	}
}

func (r *round) talk(ctx context.Context, q querier) error {
	q = r.pace.follow(q)
	defer r.pace.rest()
	if err := r.guess(ctx, q); err != nil {
		return err
	}
	for try := 0; ; try++ {
		errands := r.open()
		if len(errands) == 0 {
			return nil
		}
		if done, err := r.revise(ctx, q, errands); done || err != nil {
			return err
		}
		if try > 0 {
			if err := driver.Sleep(ctx, driver.Backoff(min(try, 6))); err != nil {
				return err
			}
		}
	}
}

// guess settles a lone errand with one statement, if nobody else wants the key.
func (r *round) guess(ctx context.Context, q querier) error {
	if len(r.errands) > 1 {
		return nil
	}
	e := r.errands[0]
	switch c := e.claim; {
	case e.purpose == acquiring && c.traces.none():
		_, err := r.insert(ctx, q, e)
		return err
	case e.purpose == releasing && c.traces == traces{inRow: true} && c.first.Load():
		n, err := r.store.sql.lockRelease.affect(ctx, q, rowID(r.key), c.owner)
		if n > 0 {
			c.traces, e.settled = traces{}, true
		}
		if inDoubt(err) {
			e.noteStrayWrite()
		}
		return err
	default:
		return nil
	}
}

// inDoubt reports whether a statement may have taken effect, or may yet.
func inDoubt(err error) bool { return err != nil && classify(err) == unanswered }

func (e *errand) noteStrayWrite() {
	t := &e.claim.traces
	t.strayWrite, t.strayRelease = true, t.strayRelease || e.purpose == releasing
}

// insert tries to grant an errand a key that has no row.
func (r *round) insert(ctx context.Context, q querier, e *errand) (granted bool, err error) {
	c := e.claim
	fresh := &row{key: r.key, holders: []entry{c.entry(0, span(e.lease))}, keepUntil: c.traces.landBy}
	sent, landBy := time.Now(), r.store.landBy()
	token, err := r.store.insertRow(ctx, q, fresh, landBy)
	switch {
	case token > 0:
		c.traces = traces{inRow: true}
		c.first.Store(true)
		e.outcome = outcome{settled: true, grant: c.grant(sent, token)}
	case inDoubt(err):
		c.traces.inRow = true
		c.traces.strayInserts++
		c.traces.landBy = max(c.traces.landBy, landBy)
	}
	return token > 0, err
}

// landBy is the database's time from which an insert sent now must do nothing.
func (s *Store) landBy() int64 { return s.clock.estimate() + driver.MaxReplyTimeout.Microseconds() }

// revise reads the row, applies the errands and writes it back. It is not done
// if somebody else wrote first.
func (r *round) revise(ctx context.Context, q querier, errands []*errand) (done bool, err error) {
	s, sent := r.store, time.Now()
	row, err := s.loadRow(ctx, q, r.key)
	if err != nil {
		return false, err
	}
	if !row.exists {
		// No row, no time: read the clock, which may have jumped past an insert's limit.
		if err := s.checkSchema(ctx, q); err != nil {
			return false, err
		}
		row.now = s.clock.estimate()
		if i := slices.IndexFunc(errands, func(e *errand) bool { return e.purpose == acquiring }); i >= 0 {
			_, err := r.insert(ctx, q, errands[i])
			return false, err
		}
	}

	outcomes := s.apply(row, errands, sent)
	for i, e := range errands {
		if o := &outcomes[i]; e.purpose == acquiring && o.settled && o.err == nil && !e.claim.read() {
			// Drawn between the read and the write, the token is the newest if
			// the write succeeds: no other grant can have come in between.
			if o.grant.Token, err = s.sql.draw.number(ctx, q, rowID(r.key)); err != nil {
				return false, err
			}
			if o.grant.Token <= 0 {
				return false, driver.Refuse("sqlstore: the counter of fencing tokens is gone: %s", s.migrationAdvice())
			}
		}
	}
	if saved, err := r.save(ctx, q, row); !saved {
		if inDoubt(err) {
			for _, e := range errands {
				e.noteStrayWrite()
			}
		}
		return false, err
	}

	for i, e := range errands {
		c := e.claim
		place := indexOf(row.holders, c.owner)
		c.first.Store(place == 0)
		// A holder that is gone stays on the books until its release reports that.
		c.traces = traces{inRow: place >= 0 || !outcomes[i].settled || e.purpose == renewing}
		e.outcome, e.queued = outcomes[i], !outcomes[i].settled
	}
	r.seen = row
	return true, nil
}

func (r *round) save(ctx context.Context, q querier, row *row) (bool, error) {
	switch {
	case !row.changed || !row.exists && row.empty():
		return true, nil
	case row.exists:
		return r.store.saveRow(ctx, q, row)
	default:
		token, err := r.store.insertRow(ctx, q, row, r.store.landBy())
		return token > 0, err
	}
}
