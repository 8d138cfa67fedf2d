package lock

import (
	"context"
	"errors"
	"time"
)

// An Observer is told what a manager does. It is called from many goroutines,
// on the path of calls, and must be quick.
type Observer interface {
	Observe(context.Context, Event)
}

// An Attacher is an [Observer] that wants its managers, to read their
// [Manager.Snapshot]. [NewManager] calls Attach once.
type Attacher interface {
	Attach(*Manager)
}

// A Tracer is an [Observer] that adds to the body's context. StartHold follows
// each Acquired event and must return a child of the context that it is given.
// The hold's later events come with that child.
type Tracer interface {
	StartHold(context.Context, Event) context.Context
}

// An Event is one thing that happened to a call.
type Event struct {
	Kind      EventKind
	Mode      Mode
	Reentered bool     // the call's context held all its keys already
	Leader    bool     // the call comes from Lead, so a long wait or hold is no fault
	Held      bool     // of a call's first Failed or Skipped event: it had got its keys, so it has a Released event too
	Name      string   // the call's label
	Key       string   // the key concerned, or a list's first; may be personal data
	Keys      []string // all keys of the call, sorted, once it has asked for them; do not modify
	Duration  time.Duration
	Reason    Reason // of a Failed event
	Err       error  // its text may hold the key
}

// EventKind says what an [Event] reports.
type EventKind uint8

// The kinds of event.
const (
	Acquired       EventKind = iota + 1 // the body starts, after a wait of Duration
	Released                            // the body ended after Duration; Err is set if the lock was lost
	Failed                              // the call fails for Reason, after a wait of Duration if it waited
	Skipped                             // a job found its key busy
	FellBack                            // after Failed: the fallback runs, unlocked
	Renewed                             // the watchdog extended a lease
	Lost                                // a key was lost, or may have been; the body may still be running
	ReleaseFailed                       // a key stays taken until a retry gets through or its lease ends
	Replayed                            // a stored result was returned
	OutcomeUnknown                      // an attempt was left with an unknown outcome
	TxUnused                            // the body of a call with Tx ended without having used its transaction
)

// Reason says why a call failed, in a word fit for a metric's label. It is
// "canceled" if the caller's context ended, and else named after the kind of
// [Error]: busy, unavailable, lost, closed, bad_key, upgrade, refused,
// key_reused, outcome_unknown, no_result or bad_ticket.
type Reason string

var reasons = []struct {
	kind   error
	reason Reason
}{
	{ErrBusy, "busy"},
	{ErrUnavailable, "unavailable"},
	{ErrLost, "lost"},
	{ErrClosed, "closed"},
	{ErrBadKey, "bad_key"},
	{ErrUpgrade, "upgrade"},
	{ErrRefused, "refused"},
	{ErrKeyReused, "key_reused"},
	{ErrOutcomeUnknown, "outcome_unknown"},
	{ErrNoResult, "no_result"},
	{ErrBadTicket, "bad_ticket"},
}

func reasonFor(kind error) Reason {
	for _, r := range reasons {
		if errors.Is(kind, r.kind) {
			return r.reason
		}
	}
	return "other"
}

// report tells the observers and the log of e.
func (m *Manager) report(ctx context.Context, e Event) {
	catchFailure(ctx, &e)
	m.log.write(ctx, &e)
	for _, o := range m.observers {
		o.Observe(ctx, e)
	}
}

// fail reports e and returns what the caller should get for it. If the call has got
// its keys, ctx comes from its hold. Otherwise any hold in ctx is that of an outer call.
func (m *Manager) fail(ctx context.Context, e *Error) error {
	if errors.Is(e.Kind, ErrLost) || errors.Is(e.Kind, ErrOutcomeUnknown) {
		for h := holdOf(ctx); h != nil; h = h.outer {
			h.inDoubt.Store(true)
		}
	}
	event := failure(e)
	if h := holdOf(ctx); h != nil && h.m == m && h.name == e.Name {
		event.Held, event.Leader = h.failsFirst(), h.leader
	}
	m.report(ctx, event)
	return m.mapError(e)
}

// failsFirst notes that h has failed with its keys in hand, and reports whether that is new.
func (h *Hold) failsFirst() bool { return !h.failed.Swap(true) }

func failure(e *Error) Event {
	return Event{Kind: Failed, Name: e.Name, Key: e.Key, Reason: reasonFor(e.Kind), Err: e}
}

func (m *Manager) mapError(e *Error) error {
	if m.mapper != nil {
		// With a nil error the wrapper would run the body without the lock.
		if mapped := m.mapper(e); mapped != nil {
			return mapped
		}
	}
	return e
}
