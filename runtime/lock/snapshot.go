package lock

import "time"

// A CallInfo describes a call that holds its keys or waits for them.
type CallInfo struct {
	Name      string
	Keys      []string // sorted; do not modify
	Mode      Mode
	Waiting   bool
	Reentered bool          // its context held all its keys already
	Leader    bool          // it comes from Lead, so a great age is no fault
	Lost      bool          // the body still runs, but without the lock
	Age       time.Duration // of the wait, or else of the hold
}

// Snapshot lists this manager's holders and waiters, the latest call first.
func (m *Manager) Snapshot() []CallInfo {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.now()
	infos := make([]CallInfo, 0, m.work)
	for h := m.calls; h != nil; h = h.next {
		if h.state == waiting || h.state == running {
			infos = append(infos, CallInfo{
				Name:      h.name,
				Keys:      h.keys,
				Mode:      h.mode,
				Waiting:   h.state == waiting,
				Reentered: h.reentered,
				Leader:    h.leader,
				Lost:      h.lost != nil,
				Age:       now.since(h.since),
			})
		}
	}
	return infos
}
