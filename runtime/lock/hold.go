package lock

import (
	"context"
	"sync/atomic"
	"time"
)

// A Hold is one call's possession of its keys, from [Manager.Acquire] to
// [Hold.Release], or from [Manager.Lock] to [Hold.Unlock].
type Hold struct {
	m      *Manager
	outer  *Hold // the innermost call of the context that this one was given
	ctx    holdContext
	cancel context.CancelCauseFunc

	name   string
	keys   []string // sorted
	wait   time.Duration
	txCall *Call // kept only for a call with Tx, whose lock in the database may be busy
	mode   Mode

	// mark is the record that goes to the store with the keys, if there is one.
	mark *mark

	state      holdState
	reentered  bool
	leader     bool        // it comes from Lead and would never end, so Close cancels it
	nested     bool        // a running body made this call, so Close does not fail it
	closed     bool        // Close has failed it
	inTx       bool        // a transaction of this call is open
	committed  bool        // its transaction has committed, or its outcome is stored
	txUsed     atomic.Bool // its body has used its transaction
	inDoubt    atomic.Bool // a nested call may have acted; calls of any manager set it, so not under m.mu
	failed     atomic.Bool // an event has said so, with Held
	since      instant     // when the wait began, and later the body
	frames     []*frame    // one per key taken so far, and those kept for its transaction
	lost       *lease      // the first of its leases to be lost
	prev, next *Hold       // in m.calls

	// Most calls have one key, and need no allocation beyond the Hold.
	oneKey      [1]string
	oneFrame    frame
	oneFramePtr [1]*frame
}

type holdState uint8

const (
	starting holdState = iota // has not had to wait so far
	waiting
	running
	unlocked // runs its fallback
	skipped
	ended
)

type holdKey struct{}

// A holdContext is a body's context. A call that is made with it may re-enter the hold's keys.
type holdContext struct {
	context.Context
	hold *Hold
}

func (c *holdContext) Value(key any) any {
	if key == (holdKey{}) {
		return c.hold
	}
	return c.Context.Value(key)
}

func holdOf(ctx context.Context) *Hold {
	h, _ := ctx.Value(holdKey{}).(*Hold)
	return h
}

// Context returns the context for the body.
func (h *Hold) Context() context.Context { return &h.ctx }

// Skipped reports that the key of a [Call] with SkipIfBusy was busy. The body
// must not run.
func (h *Hold) Skipped() bool { return h.state == skipped }

// Unlocked reports that the store was down for a [Call] with Fallback.
// The fallback runs in place of the body.
func (h *Hold) Unlocked() bool { return h.state == unlocked }

// expire loses the leases whose deadline has passed. After a pause of the
// process the watchdog's timer may not have run yet. The caller holds m.mu.
func (h *Hold) expire(now instant) (losses []loss) {
	for _, f := range h.frames {
		if l := f.lease; f.hold == h && f.active && l.state == held && now >= l.lossAt {
			losses = append(losses, h.m.lose(l, l.whyExpired(now)))
		}
	}
	return losses
}

func (h *Hold) event(kind EventKind, d time.Duration) Event {
	return Event{Kind: kind, Name: h.name, Key: h.keys[0], Keys: h.keys, Mode: h.mode, Reentered: h.reentered, Leader: h.leader, Duration: d}
}

// insideBody reports whether h was made with the context of a running body of
// the same manager. The caller holds m.mu.
func (h *Hold) insideBody() bool {
	for outer := h.outer; outer != nil; outer = outer.outer {
		if outer.m == h.m && (outer.state == running || outer.state == unlocked) {
			return true
		}
	}
	return false
}

// link adds h to the manager's calls. The caller holds m.mu.
func (m *Manager) link(h *Hold) {
	h.next = m.calls
	if h.next != nil {
		h.next.prev = h
	}
	m.calls = h
	m.work++
}

// unlink takes h out of the manager's calls. The caller holds m.mu, and calls
// finishWork once h's keys are released.
func (m *Manager) unlink(h *Hold) {
	if h.next != nil {
		h.next.prev = h.prev
	}
	if h.prev != nil {
		h.prev.next = h.next
	} else {
		m.calls = h.next
	}
	h.prev, h.next = nil, nil
}
