package lock

import (
	"container/heap"
	"errors"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// While a virtual machine is suspended, its monotonic clock may stand still, and
// the timers with it. Leases run on in the store. The only trace is a jump of the
// wall clock when the machine resumes, so the watchdog checks for one.
const (
	checkWallClockEvery = driver.WatchEvery // one timer serves both
	minJump             = 250 * time.Millisecond

	// confirmWithin is how long the store gets to confirm a lease that the jump would
	// have ended. It may only have been a correction of the wall clock.
	confirmWithin = time.Second
)

var errSuspended = errors.New("the wall clock jumped past the end of the lease, as it does when a machine was suspended")

// checkWallClock has every lease renewed at once if the wall clock has jumped
// forward. The caller holds m.mu.
func (m *Manager) checkWallClock(now instant) {
	w := &m.watchdog
	offset := m.wallClock().Round(0).Sub(m.epoch) - time.Duration(m.now()) // Round drops the monotonic reading
	jump := offset - w.wallOffset
	w.wallOffset = offset
	if jump < minJump {
		return
	}
	w.jumpedAt, w.jump = now, jump
	for _, l := range w.leases {
		l.countJump(now, jump)
	}
	heap.Init(&w.leases)
	m.arm()
}

// countJump has l renewed at once, and counts the jump against its term, which began
// before the jump and so may have ended in the store.
func (l *lease) countJump(now instant, jump time.Duration) {
	l.renewAt = now
	l.lossAt = min(l.lossAt, max(l.lossAt.add(-jump), now.add(confirmWithin)))
}

// usedUpByJump reports whether a jump of the wall clock has used up l's term, with no renewal
// since. A body may end before the watchdog has found that out. The caller holds m.mu.
func (m *Manager) usedUpByJump(l *lease) bool {
	w, now := &m.watchdog, m.now()
	m.checkWallClock(now)
	return l.termStart < w.jumpedAt && now.add(w.jump) >= l.termStart.add(l.termLength)
}
