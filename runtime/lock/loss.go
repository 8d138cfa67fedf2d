package lock

import (
	"context"
	"slices"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A loss is a Lost event that waits for m.mu to be let go of.
type loss struct {
	ctx   context.Context
	event Event
}

// lose cancels every call that is on l. The caller holds m.mu, and passes the
// result to reportLosses afterwards.
func (m *Manager) lose(l *lease, why error) loss {
	l.state, l.err = lost, why
	m.watchdog.forget(l)
	for _, f := range l.frames {
		f.hold.loseTo(l)
	}
	if l.turns != nil {
		for place := l.turns.Front(); place != nil; place = place.Next() {
			place.Value.(turn).frame.hold.loseTo(l)
		}
	}
	m.promoteNext(l)
	return loss{l.frames[0].hold.ctx.Context, l.event(Lost, why)}
}

// revoke loses the leases that a [driver.Watcher] no longer stands by.
func (m *Manager) revoke(isLost func(driver.Claim) error) {
	var losses []loss
	m.mu.Lock()
	for _, l := range slices.Clone(m.watchdog.leases) {
		if why := isLost(l.claim); why != nil {
			losses = append(losses, m.lose(l, why))
		}
	}
	m.mu.Unlock()
	m.reportLosses(losses)
}

func (h *Hold) loseTo(l *lease) {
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
