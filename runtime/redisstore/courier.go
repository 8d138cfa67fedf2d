package redisstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A courier takes ops to their nodes and waits for the answers, following
// redirections, for no longer than its caller allows.
type courier struct {
	store *Store
	done  chan *op
	timer *time.Timer
	one   [1]op // room for the usual single op

	// doubt says that a request may have been, or may yet be, carried out
	// without its reply being seen.
	doubt bool
	// reached says that a request has left for Redis at all.
	reached bool
	// spoilt says that a lane still has one of its ops, so it cannot be reused.
	spoilt bool

	waiter waiter
}

// resendPause is the wait before an op goes again to a node that was not ready.
const resendPause = 10 * time.Millisecond

func (s *Store) newCourier(ops int) *courier {
	timer := time.NewTimer(time.Hour)
	timer.Stop()
	return &courier{store: s, done: make(chan *op, ops), timer: timer, waiter: waiter{notices: make(chan notice, 1)}}
}

// courier returns one for single ops, which the caller dismisses.
func (s *Store) courier() *courier {
	if c, ok := s.couriers.Get().(*courier); ok {
		return c
	}
	return s.newCourier(1)
}

func (c *courier) dismiss() {
	if !c.spoilt {
		c.one[0], c.doubt, c.reached = op{}, false, false
		c.store.couriers.Put(c)
	}
}

// send runs one op. A timeout of zero leaves the limit to ctx. The courier
// takes no further op after an error.
func (c *courier) send(ctx context.Context, timeout time.Duration, o op) (*op, error) {
	c.one[0] = o
	var err error
	c.sendAll(ctx, timeout, c.one[:], func(_ int, failure error) { err = failure })
	return &c.one[0], err
}

// sendAll runs ops side by side, and calls fail for each that has no usable
// answer. Such an op must not be read, since a lane may still write to it.
func (c *courier) sendAll(ctx context.Context, timeout time.Duration, ops []op, fail func(int, error)) {
	var expired <-chan time.Time
	if timeout > 0 {
		c.timer.Reset(timeout)
		defer c.timer.Stop()
		expired = c.timer.C
	}
	if err := c.prepare(ctx, expired); err != nil {
		for i := range ops {
			fail(i, err)
		}
		return
	}

	now := time.Now()
	for i := range ops {
		ops[i].done = c.done
		c.post(ctx, &ops[i], nil, now)
	}
	var late error
	var paused []*op
	var resume <-chan time.Time
	for open := len(ops); open > 0 && late == nil; {
		select {
		case o := <-c.done:
			switch next, to := c.review(o); next {
			case settled:
				o.settled = true
				open--
			case resendNow:
				c.post(ctx, o, to, time.Now())
			case resendSoon:
				if paused = append(paused, o); resume == nil {
					resume = time.After(resendPause)
				}
			}
		case <-resume:
			for _, o := range paused {
				c.post(ctx, o, nil, time.Now())
			}
			paused, resume = paused[:0], nil
		case <-expired:
			late = errSilent
		case <-ctx.Done():
			late = ctx.Err()
		}
	}

	for i := range ops {
		if o := &ops[i]; !o.settled {
			fail(i, c.abandon(o, late))
		} else if o.err != nil {
			fail(i, o.err)
		}
	}
}

// prepare makes sure that ops can be routed without I/O.
func (c *courier) prepare(ctx context.Context, expired <-chan time.Time) error {
	s := c.store
	if s.refusal != nil {
		return s.refusal
	}
	if s.cluster == nil || s.cluster.mapped.Load() {
		return ctx.Err()
	}
	m := s.cluster.remap()
	select {
	case <-m.done:
		return refusalOf(m.err)
	case <-expired:
		return errSilent
	case <-ctx.Done():
		return ctx.Err()
	}
}

// post hands o to the lane of node to, or else of the node that has its key.
func (c *courier) post(ctx context.Context, o *op, to *node, now time.Time) {
	o.start, o.previous, o.err = now, o.err, nil
	if to == nil {
		to, o.asking = c.store.single, false
	}
	if to == nil {
		if to, o.err = c.store.cluster.nodeFor(o.names.lock); o.err != nil {
			o.node = nil
			c.done <- o
			return
		}
	}
	o.node = to
	if lane := to.laneFor(o); o != &c.one[0] || !lane.sendInline(ctx, o, now) {
		lane.submit(o)
	}
}

type next uint8

const (
	settled next = iota
	resendNow
	resendSoon
)

// review decides what follows from the answer to o.
func (c *courier) review(o *op) (next, *node) {
	s, err := c.store, o.err
	sent := o.node != nil && !neverSent(err)
	c.reached = c.reached || sent
	switch {
	case err == nil && o.verb.batches() && o.reply[0] == replyAgain:
		return resendNow, nil
	case err == nil, o.node == nil, errors.Is(err, driver.ErrRefused), errors.As(err, new(*unacknowledgedError)):
		return settled, nil
	case errors.Is(err, errUnchecked):
		return resendNow, nil
	case redis.HasErrorPrefix(err, "NOSCRIPT"):
		o.withSource = true
		return resendNow, o.node
	case redis.HasErrorPrefix(err, "TRYAGAIN"):
		return resendSoon, nil
	}
	if s.cluster != nil {
		moved, isMoved := redirection("MOVED", err)
		ask, isAsk := redirection("ASK", err)
		to := s.cluster.nodeAt(moved + ask)
		if !isAsk || to == nil {
			s.cluster.remap() // after an error of any kind, the shard may have a new primary
		}
		if (isMoved || isAsk) && (to == nil || o.redirected) {
			o.redirected = false
			return resendSoon, nil
		}
		if isMoved || isAsk {
			o.asking, o.redirected = isAsk, true
			return resendNow, to
		}
	}
	if o.err = refusalOf(err); !sent || errors.Is(o.err, driver.ErrRefused) {
		return settled, nil
	}

	c.doubt, o.afterDoubt = true, true
	s.shutOut(o.epoch)
	if !o.resent {
		// The commonest cause is one stale connection in the pool.
		o.resent = true
		return resendNow, nil
	}
	return settled, nil
}

// abandon gives up on o for the reason late, and returns its error.
func (c *courier) abandon(o *op, late error) error {
	c.spoilt = true
	if o.node != nil {
		if left, epoch := o.node.laneFor(o).withdraw(o); left {
			c.doubt, c.reached = true, true
			c.store.shutOut(epoch)
		}
	}
	if o.previous != nil {
		return fmt.Errorf("%w, after: %w", late, o.previous)
	}
	return late
}

// run runs a script of one key that takes no batch, and returns its reply,
// which must not be nil. It may run more than once.
func (s *Store) run(ctx context.Context, v verb, sc *script, key string, args ...any) (any, error) {
	c := s.courier()
	defer c.dismiss()
	names := &keyNames{lock: key, slot: slotOf(key)}
	o, err := c.send(ctx, driver.MaxReplyTimeout, op{script: sc, verb: v, names: names, args: args})
	if err != nil {
		return nil, err
	}
	return o.result, nil
}
