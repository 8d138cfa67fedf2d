//go:build go1.26

package lock

import "time"

// WithWallClock lets a test move the wall clock apart from the monotonic one.
func WithWallClock(now func() time.Time) Option {
	return func(m *Manager) { m.wallClock = now }
}
