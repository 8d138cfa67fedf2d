package redisstore

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

const (
	maxBatch   = 128 // ops; keeps a script call to about a millisecond
	maxSenders = 3   // lets Redis work on one batch while the next is on the wire

	// stallAfter is how long ops wait behind senders that get no answer. Then new senders start.
	stallAfter = 50 * time.Millisecond

	// Handing an op to a sender and back costs as much as a round trip on a fast
	// network. So where the batcher is idle and the node has just been quick, the
	// caller sends the op itself. It cannot be interrupted meanwhile, and therefore
	// leaves the op to the senders after inlineTimeout.
	quickWithin   = 5 * time.Millisecond
	inlineTimeout = 50 * time.Millisecond

	// Nobody cancels a release, and a second try cannot tell whether the lock was lost.
	inlineReleaseTimeout = 750 * time.Millisecond

	// A timer and a select for each op would add a third to the cost of a lock. So while
	// the node is quick, a runner first waits for nothing but its op. One timer wakes
	// all such runners after wakeAfter, and then they heed their contexts and deadlines.
	wakeAfter = 20 * time.Millisecond
)

// A batcher carries ops to one node. An op goes at once if a sender is free, and
// otherwise in one batch with all that gather until one is. Senders are goroutines
// of their own because go-redis does not let a context interrupt a read. Releases
// and outcomes go ahead of acquisitions, and renewals have a batcher of their own.
type batcher struct {
	node *node
	run  func() // q.send, bound once

	mu             sync.Mutex
	urgent, normal []*op // urgent ones serve calls that have their keys
	underWay       []*batch
	senders        int // of this generation
	starting       int // those of them that have yet to take a batch
	generation     int // rises when stalled senders stop counting against maxSenders
	answered       int // batches so far
	stallTimerSet  bool
	wakeTimerSet   bool
	quick          bool // the last batch was answered within quickWithin

	background, inline, inlineRelease timedClient
}

// submit queues ops side by side, so that they share a batch if they fit.
func (q *batcher) submit(ops ...*op) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, o := range ops {
		q.enqueue(o, false)
	}
	q.dispatch()
}

// submitAndWait queues the only op of a runner. If the node is quick, it waits
// for up to wakeAfter, and returns the op if that has come back. Otherwise it returns nil.
func (q *batcher) submitAndWait(o *op) *op {
	done := o.runner.done
	q.mu.Lock()
	wait := q.quick
	if wait && !q.wakeTimerSet {
		q.wakeTimerSet = true
		time.AfterFunc(wakeAfter, q.wakeAll)
	}
	q.enqueue(o, wait)
	q.dispatch()
	q.mu.Unlock()
	if !wait {
		return nil
	}
	return <-done
}

// enqueue adds o to its queue. The caller holds q.mu.
func (q *batcher) enqueue(o *op, awaited bool) {
	o.queued, o.awaited = true, awaited
	if o.servesHolder() {
		q.urgent = append(q.urgent, o)
	} else {
		q.normal = append(q.normal, o)
	}
}

// wakeAll ends each wait in submitAndWait, unless its op is about to come back.
func (q *batcher) wakeAll() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.wakeTimerSet = false
	wake := func(ops []*op) {
		for _, o := range ops {
			if o.awaited {
				o.awaited = false
				o.runner.done <- nil
			}
		}
	}
	wake(q.urgent)
	wake(q.normal)
	for _, b := range q.underWay {
		wake(b.ops)
	}
}

// dispatch starts a sender if the queued ops need one. The caller holds q.mu.
func (q *batcher) dispatch() {
	switch {
	case len(q.urgent)+len(q.normal) <= q.starting*maxBatch: // the senders that are starting will take them all
	case q.senders < maxSenders:
		q.senders++
		q.starting++
		go q.run()
	case !q.stallTimerSet:
		q.stallTimerSet = true
		answered := q.answered
		time.AfterFunc(stallAfter, func() {
			q.mu.Lock()
			defer q.mu.Unlock()
			q.stallTimerSet = false
			if q.answered == answered && q.starting == 0 {
				q.generation++
				q.senders = 0
			}
			q.dispatch()
		})
	}
}

// withdraw keeps o from being sent. It reports whether it is too late for that,
// and then in which epoch o was sent.
func (q *batcher) withdraw(o *op) (sent bool, epoch int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	sent, o.queued = !o.queued, false // senders skip it
	return sent, o.epoch
}

func (q *batcher) send() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.starting--
	for generation := q.generation; generation == q.generation; {
		if len(q.urgent)+len(q.normal) == 0 {
			q.senders--
			return
		}
		b := newBatch(q.node, time.Now())
		q.urgent, q.normal = b.takeFrom(q.urgent), b.takeFrom(q.normal)
		q.dispatch()
		client := q.background.get(q.node.client, driver.MaxReplyTimeout, b.start)
		q.exchange(b, func() { q.node.onFreeConnection(client, b.run) })
	}
}

// sendInline sends the ops of one call on the caller's goroutine, and reports whether
// it was allowed to. They all acquire, all renew or all release.
func (q *batcher) sendInline(ctx context.Context, ops []*op) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.quick || q.senders > 0 || len(ops) > maxBatch {
		return false
	}
	o, now, cached, timeout := ops[0], time.Now(), &q.inline, inlineTimeout
	if deadline, _ := ctx.Deadline(); o.servesHolder() && !o.verb.renews() && deadline.Sub(now) > inlineReleaseTimeout {
		cached, timeout = &q.inlineRelease, inlineReleaseTimeout
	} else if o.servesHolder() || q.node.info.Load().replicas > 0 || q.node.infoStale.Load() { // a WAIT may rightly take longer
		return false
	}
	b, client, generation := newBatch(q.node, now), cached.get(q.node.client, timeout, now), q.generation
	for _, o := range ops {
		b.add(o)
	}
	q.senders++
	q.exchange(b, func() { _ = b.run(client.ctx, client.client) })
	if generation == q.generation {
		q.senders--
	}
	q.dispatch()
	return true
}

// exchange unlocks q.mu while run sends b, and gives the ops back to their runners.
func (q *batcher) exchange(b *batch, run func()) {
	quick := q.quick
	q.underWay = append(q.underWay, b)
	q.mu.Unlock()
	if len(b.ops) > 0 {
		run()
		quick = b.ops[0].err == nil && time.Since(b.start) < quickWithin
	}
	// A runner uses its ops again as soon as it has them back, so wakeAll must not see them then.
	q.mu.Lock()
	q.underWay = slices.DeleteFunc(q.underWay, func(other *batch) bool { return other == b })
	q.mu.Unlock()
	for _, o := range b.ops {
		o.runner.done <- o
	}
	b.recycle()
	q.mu.Lock()
	q.answered++
	q.quick = quick
}
