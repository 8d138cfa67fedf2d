package lock

import (
	"context"
	"errors"
	"fmt"

	"github.com/lockgen/lockgen/runtime/driver"
)

// giveUp frees the keys that a failed call took. It returns the caller's error, or a
// hold without keys if the call is to be skipped or to run its fallback.
func (m *Manager) giveUp(ctx context.Context, h *Hold, call *Call, key string, err error) (*Hold, error) {
	m.mu.Lock()
	m.freeBriefly(h.leaveAll(m.now(), nil), h.mark)
	h.frames = nil
	kind, cause := h.kindOf(err)
	down := false
	if call.Fallback && errors.Is(kind, ErrUnavailable) {
		m.mu.Unlock()
		down, err = m.isDown(h, err)
		m.mu.Lock()
		kind, cause = h.kindOf(err)
	}
	if h.lost != nil {
		key = h.lost.key
	}
	switch {
	case call.SkipIfBusy && errors.Is(kind, ErrBusy):
		h.state = skipped
	case down && errors.Is(kind, ErrUnavailable):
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
	if h.mark != nil && !errors.Is(kind, ErrUnavailable) {
		return nil, nil
	}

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
		e = call.busy(h.name, key)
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
	return nil, h.mapError(e)
}

// mapError applies the user's mapper, except for Lead, which must see the error's kind first.
func (h *Hold) mapError(e *Error) error {
	if h.leader {
		return e
	}
	return h.m.mapError(e)
}

// isDown reports whether the servers of all of h's keys are down. If one of them is not,
// other processes may hold its key, and a fallback would run beside them. It returns
// the call's failure, with the reason added if the answer is no.
func (m *Manager) isDown(h *Hold, failure error) (bool, error) {
	monitors := make(map[*driver.Monitor]bool)
	for _, key := range h.keys {
		monitors[m.store.Monitor(key)] = true
	}
	ctx, verdicts := h.ctx.Context, make(chan error, len(monitors))
	for monitor := range monitors {
		go func() { verdicts <- monitor.Check(ctx) }()
	}
	for range monitors {
		switch err := <-verdicts; {
		case errors.Is(err, driver.ErrDown):
		case errors.Is(err, driver.ErrRefused):
			return false, err
		case err != nil:
			return false, fmt.Errorf("%w; no fallback runs, since %w", failure, err)
		default:
			return false, fmt.Errorf("%w; no fallback runs, since a server that has one of the call's keys answers a ping", failure)
		}
	}
	return true, failure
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
