// Package check judges the history of a fault campaign.
//
// It trusts nothing that lockgen says of itself: it sees only when bodies ran,
// whether their contexts had ended, their tokens, and what their callers got.
package check

import (
	"fmt"

	"github.com/lockgen/lockgen/test/faults/history"
)

// A Rule is a promise that a history may break.
type Rule string

// The rules. The campaign tries Recovery itself, on the live store.
const (
	Exclusion Rule = "exclusion" // bodies with live contexts do not overlap
	Fencing   Rule = "fencing"   // tokens rise, so that a resource accepts no stale write
	Once      Rule = "once"      // a request has one effect, and every answer is its receipt
	Errors    Rule = "errors"    // a fault gives one of the errors that are meant for it
	Recovery  Rule = "recovery"  // every key is free a lease after the faults, and nothing is left
)

// A Violation is one breach of a rule.
type Violation struct {
	Rule Rule
	At   history.Instant
	What string
}

// A Report is the verdict on a history, and how much it had to judge.
type Report struct {
	Violations []Violation

	Outcomes map[history.Outcome]int // of the outermost calls
	Effects  int                     // of idempotent bodies
	Replays  int

	ExcusedPaused   int // holders that overlapped while their process stood still
	RefusedByTokens int // writes that a resource refused
}

func (r *Report) violate(rule Rule, at history.Instant, format string, args ...any) {
	r.Violations = append(r.Violations, Violation{rule, at, fmt.Sprintf(format, args...)})
}

// History applies the rules to events, which are in the order of the file.
func History(events []history.Event) *Report {
	r := &Report{Outcomes: map[history.Outcome]int{}}
	for _, e := range events {
		if e.Kind != history.Return {
			continue
		}
		r.Outcomes[e.Outcome]++
		if e.Outcome == history.Unexpected {
			r.violate(Errors, e.At, "a call of process %d failed in a way that no fault explains: see its output", e.Call.Process())
		}
	}
	holds, excuses := gatherHolds(events), gatherExcuses(events)
	r.checkExclusion(holds, excuses)
	r.checkTurns(holds)
	r.checkTokens(holds)
	r.checkResources(events, holds)
	r.checkRequests(events)
	r.checkDenials(events)
	return r
}
