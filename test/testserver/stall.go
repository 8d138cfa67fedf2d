package testserver

import "time"

// A process counts as starved if it gets less than a third of one core.
const (
	probeWork = 10 * time.Millisecond
	minStall  = 2 * probeWork
)

// watchStalls sleeps and works in turns, until stop is called. Stop returns the
// longest time by which a turn was late.
func watchStalls() (stop func() time.Duration) {
	const pause = 500 * time.Millisecond
	result := make(chan time.Duration)
	go func() {
		var longest time.Duration
		for {
			start := time.Now()
			select {
			case result <- longest:
				return
			case <-time.After(pause):
			}
			work(probeWork)
			longest = max(longest, time.Since(start)-pause-probeWork)
		}
	}()
	return func() time.Duration { return <-result }
}

// machineIsBusy reports whether this process is starved for a longer stretch.
func machineIsBusy() bool {
	const turns = 30
	start := time.Now()
	work(turns * probeWork)
	return time.Since(start) >= turns*(probeWork+minStall)
}

// work returns once it has used d of CPU time. A gap between two readings of the
// clock is time in which something else had the CPU.
func work(d time.Duration) {
	const gap = 100 * time.Microsecond
	for last := time.Now(); d > 0; {
		now := time.Now()
		d -= min(now.Sub(last), gap)
		last = now
	}
}
