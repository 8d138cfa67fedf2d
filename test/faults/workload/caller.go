package workload

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"sync"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/test/faults/history"
)

// CreateBookings makes the table that transactions write to. It has no unique
// key, so that a second effect would show.
const CreateBookings = "CREATE TABLE bookings (request bigint NOT NULL, receipt bigint NOT NULL)"

var (
	errDeclined    = errors.New("the body declined")
	errAfterEffect = errors.New("the body failed after its effect")
)

// A caller makes calls and records them.
type caller struct {
	*Client
	service *lockedService
	log     *history.Recorder
}

// A visit is a call that holds keys.
type visit struct {
	method  func(context.Context, job) error
	keys    []int64
	wait    time.Duration
	shared  bool
	permits uint16
	atLeast time.Duration
	lease   time.Duration
	stay    time.Duration // how long the body lasts, even if its context ends
	nest    bool          // the body re-enters its key
	parent  history.CallID
}

func (c caller) visit(ctx context.Context, v visit) error {
	id, called := c.log.NewCall(), c.log.Now()
	err := v.method(ctx, job{keys: v.keys, wait: v.wait, body: func(ctx context.Context) error {
		e := history.Event{Kind: history.Enter, Call: id, Parent: v.parent, Shared: v.shared, Lease: v.lease, Since: called}
		e.Permits, e.AtLeastMs = v.permits, uint16(v.atLeast.Milliseconds())
		for _, e.Key = range slices.Compact(slices.Sorted(slices.Values(v.keys))) {
			e.Value, _ = lock.FencingTokenFor(ctx, keyName(e.Key))
			c.recordLiveness(ctx, e)
		}
		if v.nest {
			c.reenter(ctx, v.keys, id)
		}
		for end := c.log.Now() + v.stay; c.log.Now() < end; {
			time.Sleep(min(v.stay, 25*time.Millisecond))
			c.recordLiveness(ctx, history.Event{Kind: history.Stay, Call: id})
		}
		c.recordLiveness(ctx, history.Event{Kind: history.Leave, Call: id, Parent: v.parent})
		return nil
	}})
	if v.parent == 0 {
		c.recordReturn(id, called, err)
	}
	return err
}

func (c caller) recordReturn(id history.CallID, called history.Instant, err error) {
	c.log.Record(history.Event{Kind: history.Return, Call: id, Outcome: outcomeOf(err), Since: called, At: c.log.Now()})
}

// recordLiveness reads the clock before the context. A context never comes back to
// life, so one that is live now was live then.
func (c caller) recordLiveness(ctx context.Context, e history.Event) {
	e.At = c.log.Now()
	e.Live = ctx.Err() == nil
	c.log.Record(e)
}

// reenter has two writers and a reader share the body's context.
func (c caller) reenter(ctx context.Context, keys []int64, parent history.CallID) {
	var nested sync.WaitGroup
	for _, v := range []visit{{method: c.service.Write}, {method: c.service.Read, shared: true}, {method: c.service.Write}} {
		v.keys, v.wait, v.stay, v.parent = keys, time.Minute, 50*time.Microsecond, parent
		nested.Go(func() {
			if err := c.visit(ctx, v); err != nil && ctx.Err() == nil {
				log.Printf("re-entry failed under a live context: %v", err)
				c.log.Record(history.Event{Kind: history.Return, Call: c.log.NewCall(), Outcome: history.Unexpected, At: c.log.Now()})
			}
		})
	}
	nested.Wait()
}

// A payment is an idempotent call.
type payment struct {
	request  int64
	wait     time.Duration
	inTx     bool
	joined   bool          // a transaction writes through the joined handle
	decline  bool          // the body fails: before its effect, or in a transaction after it
	failLate bool          // outside a transaction, the body fails after its effect
	linger   time.Duration // after the effect
}

func (c caller) pay(ctx context.Context, p payment) error {
	id, called := c.log.NewCall(), c.log.Now()
	method, body := c.service.Pay, func(context.Context) error {
		if p.decline {
			return lock.Retryable(errDeclined)
		}
		c.log.Record(history.Event{Kind: history.Effect, Call: id, Key: p.request, Since: called, At: c.log.Now()})
		time.Sleep(p.linger)
		if p.failLate {
			return errAfterEffect
		}
		return nil
	}
	began := false
	if p.inTx {
		method, body = c.service.Book, func(ctx context.Context) error {
			began = true
			err := c.exec(ctx, p.joined, fmt.Sprintf("INSERT INTO bookings VALUES (%d, %d)", p.request, id))
			time.Sleep(p.linger)
			if err != nil || p.decline {
				return errors.Join(errDeclined, err)
			}
			return nil
		}
	}
	receipt, err := method(ctx, job{keys: []int64{p.request}, wait: p.wait, body: body, receipt: int64(id)})
	switch _, ofLock := errors.AsType[*lock.Error](err); {
	case err == nil || ofLock:
	case began:
		err = errors.Join(errDeclined, err) // the database's own error says that it rolled back
	case errors.Is(err, errAfterEffect):
		err = nil // it comes with the receipt of the one effect, and is judged as a result
	}
	e := history.Event{Kind: history.Return, Call: id, Outcome: outcomeOf(err), Since: called, At: c.log.Now()}
	if err == nil {
		e.Key, e.Value = p.request, receipt
		if receipt == 0 {
			log.Printf("request %d succeeded without a receipt", p.request)
			e.Outcome = history.Unexpected
		}
	}
	c.log.Record(e)
	return err
}

func outcomeOf(err error) history.Outcome {
	switch {
	case err == nil:
		return history.Done
	case errors.Is(err, lock.ErrLost):
		return history.Lost
	case errors.Is(err, lock.ErrBusy):
		return history.Busy
	case errors.Is(err, lock.ErrUnavailable):
		return history.Unavailable
	case errors.Is(err, lock.ErrOutcomeUnknown):
		return history.Unknown
	case errors.Is(err, lock.ErrBadTicket):
		return history.BadTicket
	case errors.Is(err, lock.ErrClosed):
		return history.Closed
	case errors.Is(err, errFellBack):
		return history.FellBack
	case errors.Is(err, errDeclined):
		return history.Declined
	case errors.Is(err, context.DeadlineExceeded):
		return history.Canceled
	}
	log.Printf("unexpected error: %v", err)
	return history.Unexpected
}
