package check_test

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/lockgen/lockgen/test/faults/check"
	"github.com/lockgen/lockgen/test/faults/history"
)

// Times are in milliseconds, and every lease is 3 s.
func ms(n int) time.Duration { return time.Duration(n) * time.Millisecond }

type events = []history.Event

// A body is a hold of key 1, whose context is live from its entry until live.
type body struct {
	process               int
	n, parent             uint64
	token                 int64 // zero for a reader
	called, entered, live int
	outcome               history.Outcome
}

func (b body) events() events {
	id, parent := history.NewCallID(b.process, b.n), history.CallID(0)
	if b.parent != 0 {
		parent = history.NewCallID(b.process, b.parent)
	}
	return events{
		{Kind: history.Enter, Call: id, Parent: parent, Key: 1, Value: b.token, Shared: b.token == 0, Lease: ms(3000), Since: ms(b.called), At: ms(b.entered), Live: true},
		{Kind: history.Leave, Call: id, Parent: parent, At: ms(b.live), Live: true},
		{Kind: history.Return, Call: id, Outcome: b.outcome, At: ms(b.live)},
	}
}

func done(process int, token int64, called, entered, live int) events {
	return body{process, 1, 0, token, called, entered, live, history.Done}.events()
}

func lost(process int, token int64, called, entered, live int) events {
	return body{process, 1, 0, token, called, entered, live, history.Lost}.events()
}

// nested re-enters the hold of process 1.
func nested(n uint64, token int64, entered, live int) events {
	return body{1, n, 1, token, entered, entered, live, history.Done}.events()
}

func stall(process int, from, to int) events {
	return events{{Kind: history.Stall, Call: history.NewCallID(process, 0), Since: ms(from), At: ms(to)}}
}

func effect(process int, at int) events {
	return events{{Kind: history.Effect, Call: history.NewCallID(process, 1), Key: 7, Since: ms(at - 1), At: ms(at)}}
}

func answer(process, receiptOf int, at int) events {
	return events{{
		Kind: history.Return, Outcome: history.Done, Call: history.NewCallID(process, 1),
		Key: 7, Value: int64(history.NewCallID(receiptOf, 1)), Since: ms(at - 1), At: ms(at),
	}}
}

// permit holds one of two permits.
func permit(process, called, entered, live int, outcome history.Outcome) events {
	all := body{process, 1, 0, 0, called, entered, live, outcome}.events()
	all[0].Permits = 2
	return all
}

// kept is a short hold under atleast=1s.
func kept(process int, token int64, called, entered int, outcome history.Outcome) events {
	all := body{process, 1, 0, token, called, entered, entered + 1, outcome}.events()
	all[0].AtLeastMs = 1000
	return all
}

func told(process int, outcome history.Outcome, called, at int) events {
	return events{{Kind: history.Return, Call: history.NewCallID(process, 1), Outcome: outcome, Since: ms(called), At: ms(at)}}
}

// offer is a call with a ticket, whose body runs if the outcome is Done.
func offer(process int, ticket int64, at int, outcome history.Outcome) events {
	id := history.NewCallID(process, 1)
	all := events{{Kind: history.Offer, Call: id, Key: ticket, At: ms(at)}}
	if outcome == history.Done {
		all = append(all, history.Event{Kind: history.Spend, Call: id, Key: ticket, At: ms(at + 1)})
	}
	return append(all, told(process, outcome, at, at+2)...)
}

func outage(process, from, to int) events {
	return events{{Kind: history.Outage, Call: history.NewCallID(process, 0), Since: ms(from), At: ms(to)}}
}

func drain(process, from, to int) events {
	return events{{Kind: history.Drain, Call: history.NewCallID(process, 0), Since: ms(from), At: ms(to)}}
}

func TestHistory(t *testing.T) {
	const none = check.Rule("")
	// Process 2 enters at 4,000 ms, while process 1 is live until 5,010 ms.
	overstays, next := lost(1, 10, 1, 2, 5010), done(2, 11, 100, 4000, 4100)
	two := slices.Concat(permit(1, 1, 2, 5010, history.Lost), permit(2, 1, 3, 6000, history.Done))
	third := permit(3, 100, 4000, 4100, history.Done)
	fellBack := told(1, history.FellBack, 9000, 9500)

	for name, c := range map[string]struct {
		want    check.Rule
		history []events
	}{
		"writers in turn":            {none, []events{done(1, 10, 1, 2, 9), done(2, 11, 1, 10, 20)}},
		"readers together":           {none, []events{done(1, 0, 1, 2, 9), done(2, 0, 1, 3, 20)}},
		"writers together":           {check.Exclusion, []events{overstays, next}},
		"a writer beside a reader":   {check.Exclusion, []events{done(1, 0, 1, 2, 9), done(2, 11, 1, 3, 20)}},
		"a body that was told":       {none, []events{lost(1, 10, 1, 2, 2900), {{Kind: history.Stay, Call: history.NewCallID(1, 1), At: ms(5010)}}, next}},
		"a paused holder":            {none, []events{overstays, next, stall(1, 500, 5000)}},
		"the other one paused":       {check.Exclusion, []events{overstays, next, stall(2, 500, 5000)}},
		"paused after its deadline":  {check.Exclusion, []events{overstays, next, stall(1, 4000, 5000)}},
		"live long after its pause":  {check.Exclusion, []events{overstays, next, stall(1, 500, 4900)}},
		"paused within a good lease": {check.Exclusion, []events{overstays, done(2, 11, 100, 700, 800), stall(1, 500, 5000)}},
		"paused and never told":      {check.Exclusion, []events{done(1, 10, 1, 2, 5010), next, stall(1, 500, 5000)}},
		"paused on its way in":       {none, []events{lost(1, 10, 1, 5001, 5002), done(2, 11, 100, 4000, 6000), stall(1, 2, 5000)}},

		"nested calls in turn":        {none, []events{done(1, 10, 1, 2, 50), nested(2, 10, 3, 9), nested(3, 10, 10, 20)}},
		"nested calls together":       {check.Exclusion, []events{done(1, 10, 1, 2, 50), nested(2, 10, 3, 15), nested(3, 0, 10, 20)}},
		"a nested call's own token":   {check.Fencing, []events{done(1, 10, 1, 2, 50), nested(2, 11, 3, 9)}},
		"a token twice":               {check.Fencing, []events{done(1, 10, 1, 2, 9), done(2, 10, 1, 20, 30)}},
		"a falling token":             {check.Fencing, []events{done(1, 10, 1, 2, 9), lost(2, 9, 10, 11, 20)}},
		"a falling token, while told": {check.Fencing, []events{done(1, 10, 1, 2, 9), done(2, 9, 1, 11, 20)}},
		"tokens that start anew":      {check.Fencing, []events{done(1, 10, 1, 2, 9), done(2, 1, 300, 301, 310)}},

		"one effect, replayed":     {none, []events{effect(1, 10), answer(1, 1, 12), answer(2, 1, 20)}},
		"two effects":              {check.Once, []events{effect(1, 10), effect(2, 20)}},
		"an answer without effect": {check.Once, []events{answer(1, 1, 12)}},
		"another call's receipt":   {check.Once, []events{effect(1, 10), answer(2, 2, 20)}},
		"an effect that is denied": {check.Once, []events{effect(1, 10), {{Kind: history.Return, Call: history.NewCallID(1, 1), Outcome: history.Busy}}}},
		"a strange error":          {check.Errors, []events{{{Kind: history.Return, Outcome: history.Unexpected}}}},

		"all permits taken":          {none, []events{two}},
		"a permit passed on":         {none, []events{two, permit(3, 100, 5020, 5100, history.Done)}},
		"a permit too many":          {check.Permits, []events{two, third}},
		"a paused permit":            {none, []events{two, third, stall(1, 500, 5000)}},
		"one pause and two too many": {check.Permits, []events{two, third, permit(4, 100, 4001, 4100, history.Done), stall(1, 500, 5000)}},
		"a permit beside a writer":   {check.Exclusion, []events{permit(1, 1, 2, 9, history.Done), done(2, 11, 1, 3, 20)}},

		"a key kept long enough":  {none, []events{kept(1, 10, 1, 2, history.Done), kept(2, 11, 900, 1001, history.Done)}},
		"a key given up early":    {check.AtLeast, []events{kept(1, 10, 1, 2, history.Done), kept(2, 11, 900, 990, history.Done)}},
		"a kept key's late entry": {none, []events{kept(1, 10, 1, 4100, history.Lost), kept(2, 11, 4000, 4001, history.Done)}},

		"a ticket spent once":         {none, []events{offer(1, 5, 10, history.Done), offer(2, 5, 20, history.BadTicket)}},
		"a ticket spent twice":        {check.Tickets, []events{offer(1, 5, 10, history.Done), offer(2, 5, 20, history.Done)}},
		"a forged ticket refused":     {none, []events{offer(1, history.Forged, 10, history.BadTicket)}},
		"a forged ticket taken":       {check.Tickets, []events{offer(1, history.Forged, 10, history.Done)}},
		"a ticket gone in an outage":  {none, []events{offer(1, 5, 10, history.Unavailable), offer(2, 5, 20, history.BadTicket)}},
		"a ticket gone on a busy key": {check.Tickets, []events{offer(1, 5, 10, history.Busy), offer(2, 5, 20, history.BadTicket)}},
		"a ticket refused, then good": {check.Tickets, []events{offer(1, 5, 10, history.BadTicket), offer(2, 5, 20, history.Done)}},

		"a fallback, servers down":    {none, []events{fellBack, outage(history.Everybody, 8000, 12000)}},
		"a fallback, cut off":         {none, []events{fellBack, outage(1, 5000, 8900)}},
		"a fallback, all healthy":     {check.Fallback, []events{fellBack}},
		"a fallback, another cut off": {check.Fallback, []events{fellBack, outage(2, 8000, 12000)}},
		"a fallback, outage long ago": {check.Fallback, []events{fellBack, outage(1, 1000, 6900)}},
		"a fallback before an outage": {check.Fallback, []events{fellBack, outage(1, 9600, 12000)}},
		"a fallback after a pause":    {check.Fallback, []events{fellBack, stall(1, 5000, 9400)}},

		"a shutdown that waits":      {none, []events{done(1, 10, 1, 2, 50), drain(1, 10, 60), drain(2, 10, 11), told(2, history.Closed, 12, 13)}},
		"a body after the shutdown":  {check.Shutdown, []events{done(1, 10, 1, 2, 50), drain(1, 10, 40)}},
		"an effect after it":         {check.Shutdown, []events{effect(1, 50), drain(1, 10, 40)}},
		"closed before the shutdown": {check.Shutdown, []events{told(1, history.Closed, 1, 2), drain(1, 10, 40)}},
		"closed without a shutdown":  {check.Shutdown, []events{told(1, history.Closed, 1, 2)}},
	} {
		t.Run(name, func(t *testing.T) {
			violations := judge(c.history...).Violations
			if (len(violations) == 0) != (c.want == none) || slices.ContainsFunc(violations, func(v check.Violation) bool { return v.Rule != c.want }) {
				t.Errorf("want %q, got %v", c.want, violations)
			}
		})
	}
}

func TestResourceRefusesThePausedHolder(t *testing.T) {
	r := judge(lost(1, 10, 1, 2, 5010), done(2, 11, 100, 4000, 4100), stall(1, 500, 5000))
	if r.RefusedByTokens != 1 || r.ExcusedPaused != 1 {
		t.Errorf("want one refused write and one excused holder, got %+v", r)
	}
}

func TestResourceThatAcceptsAStaleWrite(t *testing.T) {
	r := judge(lost(1, 10, 1, 2, 5010), done(2, 9, 100, 4000, 4100), stall(1, 500, 5000))
	if !slices.ContainsFunc(r.Violations, func(v check.Violation) bool { return v.Rule == check.Fencing && v.At == ms(5010) }) {
		t.Errorf("the write at 5.01s was not reported: %v", r.Violations)
	}
}

func judge(parts ...events) *check.Report {
	all := slices.Concat(parts...)
	slices.SortStableFunc(all, func(a, b history.Event) int { return cmp.Compare(a.At, b.At) })
	return check.History(all)
}
