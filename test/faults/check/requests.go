package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/anishathalye/porcupine"

	"github.com/lockgen/lockgen/test/faults/history"
)

// A request is the state of one idempotency key in the model.
type request struct {
	recorded bool             // the store knows of an effect
	receipts []history.CallID // of the effects so far
}

// onceModel allows one effect, and as answers only the receipts of effects.
var onceModel = porcupine.Model{
	Init: func() any { return request{} },
	Step: func(state, input, _ any) (bool, any) {
		s, e := state.(request), input.(history.Event)
		if e.Kind == history.Return {
			return slices.Contains(s.receipts, history.CallID(e.Value)), s
		}
		return !s.recorded, request{true, append(slices.Clip(s.receipts), e.Call)}
	},
	Equal: func(a, b any) bool {
		x, y := a.(request), b.(request)
		return x.recorded == y.recorded && slices.Equal(x.receipts, y.receipts)
	},
}

// checkRequests sees that what happened to each request is linearizable in onceModel.
func (r *Report) checkRequests(events []history.Event) {
	requests := map[int64][]history.Event{}
	for _, e := range events {
		if e.Kind == history.Effect || e.Kind == history.Commit || e.Kind == history.Return && e.Value != 0 {
			requests[e.Key] = append(requests[e.Key], e)
		}
	}
	for key, steps := range requests {
		effects := 0
		var ops []porcupine.Operation
		for _, e := range steps {
			ops = append(ops, operation(e))
			if e.Kind != history.Return {
				effects++
			} else if history.CallID(e.Value) != e.Call {
				r.Replays++
			}
		}
		r.Effects += effects
		if !porcupine.CheckOperations(onceModel, ops) {
			r.violate(Once, steps[0].At, "request %d: %s", key, describe(steps))
		}
	}
}

// checkDenials sees that no caller is told that nothing happened when it did.
func (r *Report) checkDenials(events []history.Event) {
	denied := map[history.CallID]history.Outcome{}
	for _, e := range events {
		if e.Kind == history.Return && e.Outcome != history.Done && e.Outcome != history.Lost && e.Outcome != history.Unknown {
			denied[e.Call] = e.Outcome
		}
	}
	for _, e := range events {
		if outcome, ok := denied[e.Call]; ok && (e.Kind == history.Effect || e.Kind == history.Commit) {
			r.violate(Once, e.At, "request %d: a call of process %d had its effect, and was told %q", e.Key, e.Call.Process(), outcome)
		}
	}
}

func operation(e history.Event) porcupine.Operation {
	return porcupine.Operation{Input: e, Call: int64(e.Since), Return: int64(e.At)}
}

func describe(steps []history.Event) string {
	var parts []string
	for _, e := range steps {
		what := fmt.Sprintf("had the effect %x", uint64(e.Call))
		if e.Kind == history.Return {
			what = fmt.Sprintf("got the receipt of %x", e.Value)
		}
		parts = append(parts, fmt.Sprintf("process %d %s between %v and %v", e.Call.Process(), what, e.Since, e.At))
	}
	return strings.Join(parts, "; ")
}
