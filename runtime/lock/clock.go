package lock

import (
	"context"
	"math"
	"time"
)

// An instant is a reading of the monotonic clock: the time since the manager
// was made. It is a third the size of a time.Time and quicker to read.
type instant time.Duration

const never = instant(math.MaxInt64)

func (m *Manager) now() instant { return instant(time.Since(m.epoch)) }

func (m *Manager) instantOf(t time.Time) instant { return instant(t.Sub(m.epoch)) }

// timeOf returns the zero time for never, as stores expect.
func (m *Manager) timeOf(i instant) time.Time {
	if i == never {
		return time.Time{}
	}
	return m.epoch.Add(time.Duration(i))
}

// add saturates, so that a wait or lease of centuries does not overflow.
func (i instant) add(d time.Duration) instant {
	if d > 0 && i > never-instant(d) {
		return never
	}
	return i + instant(d)
}

func (i instant) since(earlier instant) time.Duration { return time.Duration(i - earlier) }

// deadlineAfter is the end of a wait that starts at i.
func (i instant) deadlineAfter(wait time.Duration) instant {
	if wait == Forever {
		return never
	}
	return i.add(wait)
}

// shortWait is how long a wait lasts before it gets a timer of its own. Most are over by then.
const shortWait = 100 * time.Millisecond

// await blocks until it can receive from ready, ctx ends or the deadline passes.
// The caller holds m.mu, which await lets go of while it waits.
func (m *Manager) await(ctx context.Context, ready <-chan struct{}, deadline instant) {
	now := m.now()
	short := m.shortWaits.get(now, shortWait)
	m.mu.Unlock()
	defer m.mu.Lock()
	if deadline.since(now) > shortWait {
		select {
		case <-ready:
			return
		case <-ctx.Done():
			return
		case <-short.Done():
		}
	}
	timer := time.NewTimer(deadline.since(m.now()))
	defer timer.Stop()
	select {
	case <-ready:
	case <-ctx.Done():
	case <-timer.C:
	}
}

// A sharedTimeout gives one context to all the calls that start within a tenth of
// its timeout. A timer for each would cost more than the rest of the call.
type sharedTimeout struct {
	ctx    context.Context
	cancel context.CancelFunc // unused: the context is left to expire
	until  instant
}

func (s *sharedTimeout) get(now instant, timeout time.Duration) context.Context {
	if s.ctx == nil || now > s.until {
		s.ctx, s.cancel = context.WithTimeout(context.Background(), timeout)
		s.until = now.add(timeout / 10)
	}
	return s.ctx
}
