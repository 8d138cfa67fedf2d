package lock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// params are what a call asks of each of its keys.
type params struct {
	deadline   instant
	lease      time.Duration
	atLeast    time.Duration
	permits    int
	fixed      bool // the lease is not renewed
	noReentry  bool
	canHandOff bool // the key may be handed to or from another local writer
	canShare   bool // the grant may be shared with other local readers
}

// Acquire takes the call's keys. Unless it returns an error, the caller must
// defer [Hold.Release] at once. It is for generated code; see [Manager.Do].
func (m *Manager) Acquire(ctx context.Context, call Call) (*Hold, error) {
	return m.acquire(ctx, &call, false, nil)
}

// acquire takes the keys of a call. If more is set, they are further keys of the
// call that ctx comes from, whose body has not started.
//
// If mark is set, acquire does not wait. It then returns an error only if the store
// has failed, and for any other failure it returns no hold and no error.
func (m *Manager) acquire(ctx context.Context, call *Call, more bool, mark *mark) (*Hold, error) {
	if m == nil {
		panic("lock: the wrapper of " + call.Name + " was given a nil *lock.Manager")
	}
	h := &Hold{m: m, outer: holdOf(ctx), name: m.names.intern(call.Name), mode: call.Mode, wait: call.wait(), since: m.now(), mark: mark, leader: call.leader}
	p, e := m.prepare(ctx, h, call)
	switch {
	case e != nil && mark != nil:
		return nil, nil
	case e != nil:
		m.report(ctx, failure(e))
		return nil, h.mapError(e)
	}
	h.frames = h.oneFramePtr[:0]
	h.ctx.hold = h
	h.ctx.Context, h.cancel = context.WithCancelCause(ctx)

	key, err := m.takeAll(h, p, more)
	if err != nil {
		return m.giveUp(ctx, h, call, key, err)
	}
	return h, nil
}

// prepare checks a call, and fills in h's keys.
func (m *Manager) prepare(ctx context.Context, h *Hold, call *Call) (p params, _ *Error) {
	prefix, err := m.keyPrefix(ctx)
	if err == nil {
		h.keys, err = call.sortedKeys(h.oneKey[:0], prefix)
	}
	if err != nil {
		return p, newError(ErrBadKey, h.name, "", err)
	}
	if p, err = m.paramsOf(h, call); err != nil {
		return p, newError(ErrRefused, h.name, h.keys[0], err)
	}
	if call.Tx {
		txCall := *call // a copy, so that a call without Tx stays on the stack
		h.txCall = &txCall
	}
	return p, nil
}

func (m *Manager) paramsOf(h *Hold, call *Call) (params, error) {
	p := params{
		deadline:  h.since.deadlineAfter(h.wait),
		lease:     call.Lease,
		atLeast:   max(call.AtLeast, 0),
		permits:   call.Permits,
		fixed:     call.Lease != Watchdog,
		noReentry: call.NoReentry,
	}
	if !p.fixed {
		p.lease = m.watchdogLease
	}
	if len(h.keys) == 1 && !p.fixed && p.atLeast == 0 {
		p.canHandOff, p.canShare = h.mode == Write, h.mode == Read
	}
	switch {
	case p.lease < time.Millisecond:
		return p, fmt.Errorf("the lease is %v, and must be at least 1ms", p.lease)
	case h.mode == Permit && (p.permits < 1 || p.permits > driver.MaxPermits):
		return p, fmt.Errorf("the number of permits is %d, and must be from 1 to %d", p.permits, driver.MaxPermits)
	case h.mode == Permit && !m.store.Capabilities().Permits:
		return p, errors.New("this store has no permits")
	case p.atLeast > 0 && !m.store.Capabilities().AtLeast:
		return p, errors.New("this store cannot keep a key after its call has returned, as atleast needs")
	case call.Tx && m.transactor == nil:
		return p, errors.New("tx=true needs a manager made with lock.WithTransactions")
	case call.Tx:
		return p, m.transactor.CheckLocks(m.store)
	}
	return p, nil
}

// takeAll takes h's keys and starts the hold. With an error it returns the key at fault.
func (m *Manager) takeAll(h *Hold, p params, more bool) (key string, err error) {
	m.mu.Lock()
	m.link(h)
	if !m.watchdog.armed {
		m.checkWallClock(m.now()) // or a jump while the manager was idle would count against h's leases
	}
	if more {
		h.nested = h.outer.nested
	} else {
		h.nested = h.insideBody() && !h.leader
	}
	key, err = m.takeInOrder(h, p)
	if err == nil {
		err = m.restartLeases(h, p)
	}
	if err != nil {
		m.mu.Unlock()
		return key, err
	}
	now := m.now()
	losses := h.expire(now)
	// Close, a loss or the caller may have cancelled the call just as it got its last key.
	err = h.ctx.Err()
	waited := now.since(h.since)
	if err == nil {
		h.start(now, p.atLeast)
	}
	m.mu.Unlock()

	m.reportLosses(losses)
	if err == nil && len(m.observers) > 0 {
		m.reportStart(h, h.event(Acquired, waited))
	}
	return key, err
}

// take gives h a frame on key. The caller holds m.mu, which take lets go of
// while it waits.
func (m *Manager) take(h *Hold, key string, p params) error {
	if err := h.ctx.Err(); err != nil {
		return err
	}
	f := h.nextFrame()
	f.parent = h.enclosingFrame(key)

	var err error
	switch {
	case m.closed && !h.nested:
		h.closed, err = true, ErrClosed
	case f.parent != nil:
		err = m.reenter(f, p)
	default:
		h.state = waiting
		err = m.takeNew(f, key, p)
		if errors.Is(err, errNowOwned) {
			return m.take(h, key, p)
		}
	}
	if err == nil {
		h.frames = append(h.frames, f)
	}
	return err
}

// nextFrame returns a frame for h's next key, which the caller appends to h.frames.
func (h *Hold) nextFrame() *frame {
	f := &h.oneFrame
	if len(h.frames) > 0 {
		f = new(frame)
	}
	*f = frame{hold: h, mode: h.mode}
	return f
}

// start marks the beginning of the body. The caller holds m.mu.
func (h *Hold) start(now instant, atLeast time.Duration) {
	h.state, h.since, h.reentered, h.mark = running, now, true, nil
	for _, f := range h.frames {
		h.reentered = h.reentered && f.parent != nil
		// atleast applies only from here on, so that a list that fails frees its keys at once.
		f.lease.keepUntil = max(f.lease.keepUntil, now.add(atLeast))
	}
}

// reportStart tells the observers that h's body starts.
func (m *Manager) reportStart(h *Hold, e Event) {
	reported := false
	defer func() {
		// An observer panicked before the caller could defer the release.
		if !reported {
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
	reported = true
}
