package check

import (
	"time"

	"github.com/lockgen/lockgen/test/faults/history"
)

const (
	// notice is how long before the end of a lease its holder's deadline falls,
	// at the least, for the leases of a campaign. A process that has run for that
	// long since its deadline must have cancelled the body.
	notice = 50 * time.Millisecond
)

type period struct{ from, to history.Instant }

// excuses are the one condition under which lockgen does not promise exclusion.
type excuses struct {
	stalls map[int][]period // by process
	used   map[*hold]bool   // the holders that have needed one
}

func gatherExcuses(events []history.Event) excuses {
	x := excuses{stalls: map[int][]period{}, used: map[*hold]bool{}}
	for _, e := range events {
		if e.Kind == history.Stall {
			x.stalls[e.Call.Process()] = append(x.stalls[e.Call.Process()], period{e.Since, e.At})
		}
	}
	return x
}

// paused reports whether a pause explains that h was live after next had entered.
func (x excuses) paused(h, next *hold) bool {
	// A grant may come with a shortened term, and pass on with half of that left.
	couldHaveExpired := next.entered >= h.called+h.lease/3
	return couldHaveExpired && x.stoodStill(h, next.entered) && h.outcome != history.Done
}

// stoodStill reports whether h's process had no chance to cancel the body, from
// the deadline of a lease that ended at leaseEnd until the body was last live.
func (x excuses) stoodStill(h *hold, leaseEnd history.Instant) bool {
	from, to := leaseEnd-notice, max(h.lastLive, leaseEnd)
	ran := to - from
	for _, stall := range x.stalls[h.call.Process()] {
		ran -= max(min(stall.to, to)-max(stall.from, from), 0)
	}
	return ran < notice
}
