package lock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// terms are what a call asks of each of its keys.
type terms struct {
	deadline  instant
	lease     time.Duration
	atLeast   time.Duration
	fixed     bool // the lease is not renewed
	noReentry bool
	passable  bool // the key may pass to or from another local call
}

// Acquire takes the call's keys. Unless it returns an error, the caller must
// defer [Hold.Release] at once. It is for generated code; see [Manager.Do].
func (m *Manager) Acquire(ctx context.Context, call Call) (*Hold, error) {
	if m == nil {
		panic("lock: the wrapper of " + call.Name + " was given a nil *lock.Manager")
	}
	h := &Hold{m: m, outer: holdOf(ctx), name: call.Name, mode: call.Mode, wait: call.wait(), since: m.now()}
	var err error
	if h.keys, err = call.sortedKeys(h.oneKey[:0]); err != nil {
		return nil, m.fail(ctx, newError(ErrBadKey, call.Name, "", err))
	}
	t, err := m.termsOf(h, &call)
	if err != nil {
		return nil, m.fail(ctx, newError(ErrRefused, call.Name, h.keys[0], err))
	}
	if call.Tx {
		txCall := call // a copy, so that call stays on the stack without Tx
		h.tx = &txCall
	}
	h.frames = h.oneFramePtr[:0]
	h.ctx.hold = h
	h.ctx.Context, h.cancel = context.WithCancelCause(ctx)

	if key, err := m.takeAll(h, t); err != nil {
		return m.giveUp(ctx, h, &call, key, err)
	}
	return h, nil
}

func (m *Manager) termsOf(h *Hold, call *Call) (terms, error) {
	t := terms{
		deadline:  h.since.deadlineAfter(h.wait),
		lease:     call.Lease,
		atLeast:   max(call.AtLeast, 0),
		fixed:     call.Lease != Watchdog,
		noReentry: call.NoReentry,
	}
	if !t.fixed {
		t.lease = m.watchdogLease
	}
	t.passable = len(h.keys) == 1 && h.mode == Write && !t.fixed && t.atLeast == 0
	switch {
	case t.lease < time.Millisecond:
		return t, fmt.Errorf("the lease is %v, and must be at least 1ms", t.lease)
	case t.atLeast > 0 && !m.store.Capabilities().AtLeast:
		return t, errors.New("this store cannot keep a key after its call has returned, as atleast needs")
	case call.Tx && m.transactor == nil:
		return t, errors.New("tx=true needs a manager made with lock.WithTransactions")
	case call.Tx:
		return t, m.transactor.CheckLocks(m.store)
	}
	return t, nil
}

// takeAll takes h's keys in order and starts the hold, or says which key failed.
func (m *Manager) takeAll(h *Hold, t terms) (key string, err error) {
	m.mu.Lock()
	m.link(h)
	for _, key = range h.keys {
		if err = m.take(h, key, t); err != nil {
			m.mu.Unlock()
			return key, err
		}
	}
	if t.fixed && len(h.keys) > 1 {
		err = m.fixLeases(h, t)
	}
	now := m.now()
	losses := h.expire(now)
	if err == nil {
		// Close, a loss or the caller may have ended the call just as it won.
		err = h.ctx.Err()
	}
	waited := now.since(h.since)
	if err == nil {
		h.start(now, t.atLeast)
	}
	m.mu.Unlock()

	m.reportLosses(losses)
	if err == nil && len(m.observers) > 0 {
		m.announce(h, h.event(Acquired, waited))
	}
	return key, err
}

// take gives h a frame on key. The caller holds m.mu, which take lets go of
// while it waits.
func (m *Manager) take(h *Hold, key string, t terms) error {
	if err := h.ctx.Err(); err != nil {
		return err
	}
	f := &h.oneFrame
	if len(h.frames) > 0 {
		f = new(frame)
	}
	*f = frame{hold: h, mode: h.mode, parent: h.enclosingFrame(key)}

	var err error
	switch {
	case f.parent != nil:
		err = m.reenter(f, t)
	case m.closed:
		h.closed, err = true, ErrClosed
	default:
		h.state = waiting
		if err = m.takeAfresh(f, key, t); errors.Is(err, errNowOwned) {
			return m.take(h, key, t)
		}
	}
	if err == nil {
		h.frames = append(h.frames, f)
	}
	return err
}

// start marks the beginning of the body. The caller holds m.mu.
func (h *Hold) start(now instant, atLeast time.Duration) {
	h.state, h.since, h.reentered = running, now, true
	for _, f := range h.frames {
		if f.parent == nil {
			h.reentered = false
			// Only from here on, so that a list that fails frees its keys.
			f.lease.keepUntil = now.add(atLeast)
		}
	}
}

// announce tells the observers that h's body starts.
func (m *Manager) announce(h *Hold, e Event) {
	announced := false
	defer func() {
		// An observer panicked before the caller could defer the release.
		if !announced {
			h.Release(nil)
		}
	}()
	ctx := h.ctx.Context
	m.report(ctx, e)
	if len(m.tracers) > 0 {
		for _, tracer := range m.tracers {
			ctx = tracer.StartHold(ctx, e)
		}
		m.mu.Lock()
		h.ctx.Context = ctx
		m.mu.Unlock()
	}
	announced = true
}

// giveUp frees what a failed call took, and decides what its caller gets.
func (m *Manager) giveUp(ctx context.Context, h *Hold, call *Call, key string, err error) (*Hold, error) {
	m.mu.Lock()
	kind, cause := h.kindOf(err)
	if h.lost != nil {
		key = h.lost.key
	}
	m.freeAll(h.leaveAll(m.now(), nil), briefly)
	h.frames = nil
	switch {
	case call.SkipIfBusy && errors.Is(kind, ErrBusy):
		h.state = skipped
	case call.Fallback && errors.Is(kind, ErrUnavailable) && h.ctx.Err() == nil:
		h.state = unlocked
	default:
		h.state = ended
	}
	if h.state != unlocked {
		h.cancel(nil)
		m.unlink(h)
		m.finishWork()
	}
	m.mu.Unlock()

	event := h.event(Failed, m.now().since(h.since))
	event.Key = key
	var e *Error
	switch {
	case h.state == skipped:
		event.Kind = Skipped
		m.report(ctx, event)
		return h, nil
	case kind == nil:
		event.Reason, event.Err = "canceled", ctx.Err()
		m.report(ctx, event)
		return nil, ctx.Err()
	case errors.Is(kind, ErrBusy):
		e = call.busy(key)
	default:
		e = newError(kind, h.name, key, cause)
	}
	event.Reason, event.Err = reasonFor(kind), e
	m.report(ctx, event)
	if h.state == unlocked {
		event.Kind = FellBack
		m.report(ctx, event)
		return h, nil
	}
	return nil, m.mapError(e)
}

// kindOf sorts the error of h's wait into a kind of [Error] and its cause. There
// is no kind if it was the caller's context that ended, for whatever cause.
// The caller holds m.mu.
func (h *Hold) kindOf(err error) (kind, cause error) {
	switch {
	case h.lost != nil:
		return ErrLost, h.lost.err
	case h.closed:
		return ErrClosed, nil
	case h.ctx.Err() != nil:
		return nil, nil
	case errors.Is(err, ErrUpgrade):
		return ErrUpgrade, nil
	case errors.Is(err, errKeptRead):
		return ErrUpgrade, err
	case errors.Is(err, driver.ErrBusy):
		return ErrBusy, nil
	case errors.Is(err, driver.ErrLost):
		return ErrLost, err
	case errors.Is(err, driver.ErrRefused):
		return ErrRefused, err
	}
	return ErrUnavailable, err
}
