package lock

import (
	"context"
	"slices"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A loss is a Lost event that is yet to be reported. Observers must not be called
// while m.mu is held.
type loss struct {
	ctx   context.Context
	event Event
}

// lose cancels every call that holds l or waits to re-enter it. The caller
// holds m.mu, and passes the result to reportLosses afterwards.
func (m *Manager) lose(l *lease, why error) loss {
	l.state, l.err = lost, why
	m.watchdog.forget(l)
	for _, f := range l.frames {
		f.hold.markLost(l)
	}
	if l.reentering != nil {
		for place := l.reentering.Front(); place != nil; place = place.Next() {
			place.Value.(reentryWaiter).frame.hold.markLost(l)
		}
	}
	m.promoteNext(l)
	return loss{l.frames[0].hold.ctx.Context, l.event(Lost, why)}
}

// revoke loses the leases that a [driver.Watcher] says may be gone from the store.
func (m *Manager) revoke(whyLost func(driver.Claim) error) {
	m.loseAll(func(l *lease) error { return whyLost(l.claim) })
}

// loseAll loses each held lease for which whyLost returns an error, and reports
// whether there was one.
func (m *Manager) loseAll(whyLost func(*lease) error) bool {
	var losses []loss
	m.mu.Lock()
	for _, l := range slices.Clone(m.watchdog.leases) { // lose takes l out of that heap
		if why := whyLost(l); why != nil {
			losses = append(losses, m.lose(l, why))
		}
	}
	m.mu.Unlock()
	m.reportLosses(losses)
	return len(losses) > 0
}

// markLost cancels h, which has lost l. The caller holds m.mu.
func (h *Hold) markLost(l *lease) {
	if h.lost == nil {
		h.lost = l
	}
	h.cancel(ErrLost)
}

func (m *Manager) reportLosses(losses []loss) {
	for _, loss := range losses {
		m.report(loss.ctx, loss.event)
	}
}

func (l *lease) event(kind EventKind, err error) Event {
	return Event{Kind: kind, Name: l.name, Key: l.key, Mode: l.mode, Err: err}
}
