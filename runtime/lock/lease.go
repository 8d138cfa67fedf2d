package lock

import (
	"container/list"
	"errors"
	"fmt"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A lease is this process's side of one claim in the store.
type lease struct {
	key, name      string
	claim          driver.Claim
	mode           Mode
	state          leaseState
	reservedTokens uint8 // left for local hand-offs
	index          int32 // in the watchdog's heap, or -1
	err            error // why it was lost, or why its last renewal failed

	token int64

	length     time.Duration // what the call asked for
	asked      time.Duration // what the store was asked for at first
	granted    instant
	termStart  instant // of the latest grant or renewal
	termLength time.Duration
	fixedEnd   instant // never, under the watchdog
	keepUntil  instant // the key stays taken until then, even if released
	renewAt    instant // never, while a renewal is under way or none is needed
	lossAt     instant // when the holder is cancelled, unless a renewal has succeeded

	frames     []*frame
	oneFrame   [1]*frame
	exclusive  int        // how many of the frames are not readers
	reentering *list.List // of reentryWaiter
	queue      *list.List // of *waiter: the local calls that want the key next
}

type leaseState uint8

const (
	requested leaseState = iota
	held
	lost
	freed
)

func newLease(key string, h *Hold) *lease {
	l := &lease{key: key, name: h.name, mode: h.mode, fixedEnd: never, index: -1}
	l.frames = l.oneFrame[:0]
	return l
}

// setTerm records a term, and works out when to renew and when to count the lease as lost.
func (l *lease) setTerm(start instant, length time.Duration) {
	length = min(length, l.length)
	l.termStart, l.termLength, l.err = start, length, nil
	end := start.add(length)
	l.lossAt = min(end.add(-safetyMargin(length)), l.fixedEnd.add(-safetyMargin(l.length)))
	l.renewAt = start.add(length / 3)
	if end.add(time.Millisecond) >= l.fixedEnd {
		l.renewAt = never
	}
}

// safetyMargin is how much sooner than the store the holder learns that a lease is
// over. It allows for a late timer, and for clocks that run at different rates.
func safetyMargin(lease time.Duration) time.Duration {
	return min(lease/10, 50*time.Millisecond) + lease/100
}

// wanted is how long from now the store should keep l.
func (l *lease) wanted(now instant) time.Duration {
	return max(min(l.length, l.fixedEnd.since(now)), l.keepUntil.since(now), time.Millisecond)
}

func (l *lease) whyExpired(now instant) error {
	switch {
	case now >= l.fixedEnd.add(-safetyMargin(l.length)):
		return fmt.Errorf("the fixed lease of %v ran out", l.length)
	case l.err != nil:
		return errors.New("the lease ran out, and renewing it failed: " + l.err.Error())
	}
	return errors.New("the lease ran out before it was renewed")
}
