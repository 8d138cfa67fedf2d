package check

import "github.com/lockgen/lockgen/test/faults/history"

// checkShutdowns sees that a process turns no call away before its Shutdown has
// begun, and runs no body after that has returned.
func (r *Report) checkShutdowns(events []history.Event) {
	drains := map[int]history.Event{}
	for _, e := range events {
		if e.Kind == history.Drain {
			drains[e.Call.Process()] = e
		}
	}
	r.Shutdowns = len(drains)
	for _, e := range events {
		process := e.Call.Process()
		drain, drained := drains[process]
		switch e.Kind {
		case history.Return:
			if e.Outcome == history.Closed && (!drained || e.At < drain.Since) {
				r.violate(Shutdown, e.At, "process %d turned a call away at %v, before any Shutdown", process, e.At)
			}
		case history.Enter, history.Stay, history.Leave, history.Effect, history.Spend:
			if drained && e.At > drain.At {
				r.violate(Shutdown, e.At, "process %d ran a body at %v, and its Shutdown had returned at %v", process, e.At, drain.At)
			}
		default:
		}
	}
}
