package check

import (
	"slices"

	"github.com/lockgen/lockgen/test/faults/history"
)

// checkTickets sees that a ticket lets at most one body run and a forged one none,
// and that a ticket is refused only after a call that may have spent it.
func (r *Report) checkTickets(events []history.Event) {
	offers, spent := map[int64][]history.Event{}, map[int64]history.Event{}
	answers := map[history.CallID]history.Event{} // zero while the call has not returned
	for _, e := range events {
		switch _, offered := answers[e.Call]; {
		case e.Kind == history.Offer:
			offers[e.Key], answers[e.Call] = append(offers[e.Key], e), history.Event{}
		case e.Kind == history.Return && offered:
			answers[e.Call] = e
		case e.Kind == history.Spend && e.Key == history.Forged:
			r.violate(Tickets, e.At, "process %d ran a body with a forged ticket", e.Call.Process())
		case e.Kind == history.Spend:
			if first, again := spent[e.Key]; again {
				r.violate(Tickets, e.At, "ticket %d: process %d spent it at %v, and process %d at %v", e.Key, first.Call.Process(), first.At, e.Call.Process(), e.At)
			}
			spent[e.Key] = e
		}
	}
	r.TicketsSpent = len(spent)

	delete(offers, history.Forged)
	for ticket, calls := range offers {
		for _, call := range calls {
			answer := answers[call.Call]
			maySpend := func(other history.Event) bool {
				outcome := answers[other.Call].Outcome
				return other.At < answer.At && outcome != history.BadTicket && outcome != history.Busy && outcome != history.Closed
			}
			if answer.Outcome == history.BadTicket && !slices.ContainsFunc(calls, maySpend) {
				r.violate(Tickets, answer.At, "ticket %d: process %d was refused at %v, and no call can have spent it", ticket, call.Call.Process(), answer.At)
			}
		}
	}
}
