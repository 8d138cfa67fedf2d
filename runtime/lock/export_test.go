//go:build go1.26

package lock

import "time"

// WithWallClock lets a test move the wall clock apart from the monotonic one.
func WithWallClock(now func() time.Time) Option {
	return func(m *Manager) { m.wallClock = now }
}

// KeysInMemory counts the entries that m keeps for single keys.
func (m *Manager) KeysInMemory() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.writers) + len(m.readers) + len(m.watchdog.leases)
}
