// Package holds follows the calls of lock managers for lockprom and lockhttp:
// those that run or wait now, and the longest holds of late.
package holds

import (
	"slices"
	"sync"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
)

// Window is how long a finished hold stays among the longest, to the minute.
const Window = 10 * time.Minute

// A Tracker remembers managers and their longest holds, in constant memory per
// manager. It is safe for concurrent use.
type Tracker struct {
	epoch time.Time

	mu sync.Mutex
	// An observer may outlive any number of managers, and must not keep them.
	managers []managerRef
	minutes  [Window / time.Minute]minute // a ring
}

// A minute has the longest holds that ended in it.
type minute struct {
	number  int
	longest ranking
}

// NewTracker returns a tracker without managers.
func NewTracker() *Tracker { return &Tracker{epoch: time.Now()} }

// Attach adds m's calls to those that [Tracker.Calls] lists.
func (t *Tracker) Attach(m *lock.Manager) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.managers = slices.DeleteFunc(t.managers, func(p managerRef) bool {
		return p.Value() == nil || p.Value() == m
	})
	t.managers = append(t.managers, refTo(m))
}

// Calls lists the holders and waiters of all the managers.
func (t *Tracker) Calls() []lock.CallInfo {
	t.mu.Lock()
	managers := slices.Clone(t.managers)
	t.mu.Unlock()

	var calls []lock.CallInfo
	for _, p := range managers {
		if m := p.Value(); m != nil {
			calls = append(calls, m.Snapshot()...)
		}
	}
	return calls
}

// Finished notes a hold that has just ended. It does not allocate.
func (t *Tracker) Finished(name, key string, d time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.minute()
	m := &t.minutes[now%len(t.minutes)]
	if m.number != now {
		*m = minute{number: now}
	}
	m.longest.offer(Hold{Name: name, Key: key, Duration: d})
}

// Longest returns the ten keys held longest, by one of calls or by a call that
// ended within the [Window]. The longest comes first, and leaders are left out.
func (t *Tracker) Longest(calls []lock.CallInfo) []Hold {
	var longest ranking
	for _, c := range calls {
		if !c.Waiting && !c.Lost && !c.Leader {
			longest.offer(Hold{Name: c.Name, Key: c.Keys[0], Duration: c.Age, Running: true})
		}
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.minute()
	for i := range t.minutes {
		if m := &t.minutes[i]; now-m.number < len(t.minutes) {
			for _, h := range m.longest.all() {
				longest.offer(h)
			}
		}
	}
	return longest.all()
}

func (t *Tracker) minute() int { return int(time.Since(t.epoch) / time.Minute) }
