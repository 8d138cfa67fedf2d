//go:build unix

package history

import "golang.org/x/sys/unix"

// Now reads the system's monotonic clock. Go's own counts from the start of
// each process.
func Now() Instant {
	var t unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &t); err != nil {
		panic(err)
	}
	return Instant(t.Nano())
}
