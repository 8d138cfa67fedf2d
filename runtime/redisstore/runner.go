package redisstore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/errtree"
)

// A runner takes the ops of one call to their nodes, follows redirections, and
// waits for the answers. It leaves a failure to its caller to retry.
type runner struct {
	store  *Store
	done   chan *op // has room for every op, and for the nil of wakeAll
	waiter waiter

	// Memory that the next call uses again.
	one    op
	many   []op
	list   []*op // points into many
	record *recordRequest

	reached   bool // some request has been sent
	inDoubt   bool // a request may have been, or may yet be, carried out without its reply being seen
	abandoned bool // a batcher still has one of its ops, so it cannot be reused
}

// promptResends is how often an op goes again with no pause, whatever its deadline.
const promptResends = 4

// maxPause is how long an op waits for a server that has just started or taken
// over, whatever its deadline.
const maxPause = max(startGrace, takeoverPause)

var errAgain = errors.New("redisstore: the script keeps asking for the request again")

// runner returns an idle one, which the caller recycles.
func (s *Store) runner() *runner {
	if r, ok := s.runners.Get().(*runner); ok {
		return r
	}
	return &runner{store: s, done: make(chan *op, 2), waiter: waiter{notices: make(chan notice, 1)}}
}

func (r *runner) recycle() {
	if r.abandoned || len(r.many) > maxBatch {
		return
	}
	r.one, r.many, r.list, r.inDoubt, r.reached = op{}, emptied(r.many), r.list[:0], false, false
	if r.record != nil {
		*r.record = recordRequest{locks: r.record.locks[:0]}
	}
	r.store.runners.Put(r)
}

// newOps returns an op for each of n requests. They are valid until r is recycled.
func (r *runner) newOps(n int, requestAt func(int) request) []*op {
	r.many, r.list = slices.Grow(r.many, n)[:n], slices.Grow(r.list, n)[:n]
	for i := range n {
		r.many[i].request, r.list[i] = requestAt(i), &r.many[i]
	}
	return r.list
}

// runOne runs one request. The runner takes no further one after a failure.
func (r *runner) runOne(ctx context.Context, deadline time.Time, req request) *op {
	r.one = op{request: req}
	r.run(ctx, deadline, []*op{&r.one})
	return &r.one
}

// run runs ops side by side.
func (r *runner) run(ctx context.Context, deadline time.Time, ops []*op) {
	if cap(r.done) < len(ops) {
		r.done = make(chan *op, len(ops))
	}
	var back *op // has come back, and is not reviewed yet
	err := r.store.prepare(ctx, deadline)
	if err == nil && len(ops) > 0 {
		back = r.post(ctx, ops)
	}
	var resendUntil time.Time
	for open := ops; len(open) > 0 && err == nil; {
		if open[0].finished {
			open = open[1:]
			continue
		}
		o, monitor := back, open[0].node.monitor
		if o == nil {
			o, err = driver.Await(ctx, monitor, deadline, monitor, r.done)
		}
		if err != nil {
			break
		}
		back = nil
		again, to := r.review(o)
		if later, early := o.err.(*notYetError); early { //nolint:errorlint // admit does not wrap it
			pause := time.Until(later.until)
			again = (pause <= maxPause || deadline.IsZero() || later.until.Before(deadline)) && driver.Sleep(ctx, pause) == nil
		} else if again {
			resendUntil = cmp.Or(resendUntil, time.Now().Add(driver.ReplyTimeout(deadline)))
			o.tries++
			again = o.tries <= promptResends ||
				time.Now().Before(resendUntil) && driver.Sleep(ctx, time.Until(o.start.Add(driver.Backoff(o.tries-promptResends)))) == nil
		}
		if !again {
			o.finished, o.failure = true, explain(ctx, o.node.monitor, o.err)
			continue
		}
		r.route(o, to)
		if !o.finished {
			o.node.batcherFor(o).submit(o)
		}
	}
	for _, o := range ops {
		if !o.finished {
			r.abandon(o, err)
		}
	}
}

// post hands each op to the batcher of the node that has its key. It may return
// an op that has come back already.
func (r *runner) post(ctx context.Context, ops []*op) *op {
	for _, o := range ops {
		o.runner = r
		r.route(o, nil)
	}
	for rest := ops; len(rest) > 0; {
		first, n := rest[0], 1
		for n < len(rest) && rest[n].node == first.node {
			n++
		}
		switch {
		case first.finished:
		case n == len(ops):
			return r.sendToOneNode(ctx, ops)
		default:
			first.node.batcherFor(first).submit(rest[:n]...)
		}
		rest = rest[n:]
	}
	return nil
}

// sendToOneNode is post for the ops of one node. It sends them on this goroutine if the
// batcher allows it. Otherwise, or if that times out, it leaves them to the batcher's senders.
func (r *runner) sendToOneNode(ctx context.Context, ops []*op) *op {
	q := ops[0].node.batcherFor(ops[0])
	sent := q.sendInline(ctx, ops)
	if sent {
		if !slices.ContainsFunc(ops, func(o *op) bool { return errtree.HasTimeout(o.err) }) {
			return <-r.done
		}
		for range ops {
			r.review(<-r.done) // records that the server may still carry it out
		}
	}
	// Renewals and records may run under driver.WithDeadline, whose timer only driver.Await stops.
	if o := ops[0]; len(ops) == 1 && !sent && (o.verb == acquire || o.verb.releases()) {
		return q.submitAndWait(o)
	}
	q.submit(ops...)
	return nil
}

// route addresses o to a node: to, or else the one that has its key. If there is
// none, o fails.
func (r *runner) route(o *op, to *node) {
	o.node = to
	if to == nil {
		o.asking = false
		o.node, o.failure = r.store.nodeFor(o.names.lock)
	}
	o.finished = o.failure != nil
}

// review says whether the answer to o calls for sending it again, and perhaps to which node.
func (r *runner) review(o *op) (again bool, to *node) {
	err, cluster := o.err, r.store.cluster
	sent := o.info != nil && !neverSent(err)
	r.reached = r.reached || sent
	switch {
	case err == nil && o.reply[0] == replyAgain:
		o.err = errAgain
		return true, nil
	case err == nil, errors.Is(err, driver.ErrRefused), errors.As(err, new(*notYetError)):
		return false, nil
	case errors.Is(err, errServerChanged):
		r.inDoubt = r.inDoubt || sent && o.servesHolder() // a repeat finds the keys released
		return true, nil
	case redis.HasErrorPrefix(err, "NOSCRIPT"):
		o.withSource = true
		return true, o.node
	case redis.HasErrorPrefix(err, "TRYAGAIN"):
		return true, nil
	}
	if cluster != nil {
		kind, addr := redirection(err)
		to, o.asking = cluster.nodeAt(addr), kind == "ASK"
		if !o.asking || to == nil {
			cluster.remap() // after an error of any kind, the shard may have a new primary
		}
		if kind != "" {
			return true, to
		}
	}
	if sent && !errors.As(err, new(redis.Error)) {
		r.inDoubt, o.afterDoubt = true, true
		r.store.advanceEpoch(o.epoch)
	}
	return false, nil
}

// abandon gives up on o.
func (r *runner) abandon(o *op, why error) {
	o.failure = why
	if o.node == nil {
		return
	}
	r.abandoned = true
	sent, epoch := o.node.batcherFor(o).withdraw(o)
	if sent {
		r.inDoubt, r.reached = true, true
		r.store.advanceEpoch(epoch)
	}
}

// advanceEpoch moves the store past the epoch in which a request was sent. Once a
// request with afterDoubt has arrived, Redis refuses acquisitions of older epochs.
func (s *Store) advanceEpoch(epoch int64) { s.epoch.CompareAndSwap(epoch, epoch+1) }
