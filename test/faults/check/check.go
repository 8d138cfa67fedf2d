// Package check judges the history of a fault campaign.
//
// It trusts nothing that lockgen says of itself: it sees only when bodies ran,
// whether their contexts had ended, their tokens, and what their callers got.
package check

import (
	"fmt"
	"slices"

	"github.com/lockgen/lockgen/test/faults/history"
)

// A Rule is a promise that a history may break.
type Rule string

// The rules. The campaign tries Recovery itself, on the live store.
const (
	Exclusion Rule = "exclusion" // bodies with live contexts do not overlap
	Fencing   Rule = "fencing"   // tokens rise, so that a resource accepts no stale write
	Once      Rule = "once"      // a request has one effect, and every answer is its receipt
	Permits   Rule = "permits"   // a key has no more live holders than permits
	AtLeast   Rule = "atleast"   // a key stays taken for as long as atleast= says
	Tickets   Rule = "tickets"   // a ticket lets one body run, and is good until it is offered
	Fallback  Rule = "fallback"  // a fallback runs only in an outage
	Shutdown  Rule = "shutdown"  // no call gets ErrClosed before Shutdown, and no body outlasts it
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

	PermitHolds  int
	AtLeastHolds int
	TicketsSpent int
	Shutdowns    int

	ExcusedPaused   int // holders that overlapped while their process stood still
	RefusedByTokens int // writes that a resource refused
}

// Of returns the violations of one rule.
func (r *Report) Of(rule Rule) []Violation {
	return slices.DeleteFunc(slices.Clone(r.Violations), func(v Violation) bool { return v.Rule != rule })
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
	r.checkPermits(holds, excuses)
	r.ExcusedPaused = len(excuses.used)
	r.checkAtLeast(holds)
	r.checkTurns(holds)
	r.checkTokens(holds)
	r.checkResources(events, holds)
	r.checkRequests(events)
	r.checkDenials(events)
	r.checkTickets(events)
	r.checkFallbacks(events)
	r.checkShutdowns(events)
	return r
}
