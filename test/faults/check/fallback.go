package check

import (
	"slices"
	"time"

	"github.com/lockgen/lockgen/test/faults/history"
)

// verdictLasts is how long a process may go by its finding that the store is down,
// if it gets no answer meanwhile.
const verdictLasts = 2 * time.Second

// checkFallbacks sees that each call that fell back met an outage of its own process.
// A pause, a burst or the fault of another process is none.
func (r *Report) checkFallbacks(events []history.Event) {
	var outages []history.Event
	for _, e := range events {
		if e.Kind == history.Outage {
			outages = append(outages, e)
		}
	}
	for _, e := range events {
		met := func(outage history.Event) bool {
			victim := outage.Call.Process()
			return (victim == history.Everybody || victim == e.Call.Process()) && outage.Since <= e.At && e.Since <= outage.At+verdictLasts
		}
		if e.Outcome == history.FellBack && !slices.ContainsFunc(outages, met) {
			r.violate(Fallback, e.At, "process %d fell back in a call from %v to %v, while it could reach the store", e.Call.Process(), e.Since, e.At)
		}
	}
}
