package check

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/lockgen/lockgen/test/faults/history"
)

// A hold is one body's time on one key. From entered to lastLive its context was
// certainly live, so an overlap of two such spans is never an error of measurement.
type hold struct {
	call    history.CallID
	key     int64
	token   int64
	shared  bool
	permits int
	lease   time.Duration
	atLeast time.Duration
	outcome history.Outcome
	inner   []*hold // the calls that re-entered it

	called, entered history.Instant
	lastLive        history.Instant // zero if it never was

	superseded bool // it entered after a holder with a higher token, and had an excuse
}

func (h *hold) String() string {
	mode := fmt.Sprint("writer with token ", h.token)
	if h.shared {
		mode = "reader"
	}
	if h.permits > 0 {
		mode = "permit"
	}
	return fmt.Sprintf("process %d's %s (lease %v, called at %v, entered at %v, live until %v, %v)",
		h.call.Process(), mode, h.lease, h.called, h.entered, h.lastLive, h.outcome)
}

type holds struct {
	byCall map[history.CallID][]*hold
	byKey  map[int64][]*hold // the outermost ones, in order of entry
}

func gatherHolds(events []history.Event) holds {
	all := holds{map[history.CallID][]*hold{}, map[int64][]*hold{}}
	for _, e := range events {
		if e.Kind == history.Enter {
			all.add(e)
		}
		for _, h := range all.byCall[e.Call] {
			if e.Live {
				h.lastLive = max(h.lastLive, e.At)
			}
			if e.Kind == history.Return {
				h.outcome = e.Outcome
			}
		}
	}
	for _, list := range all.byKey {
		sortByEntry(list)
		for _, h := range list {
			sortByEntry(h.inner)
			for _, inner := range h.inner {
				h.lastLive = max(h.lastLive, inner.lastLive)
			}
		}
	}
	return all
}

func (all holds) add(e history.Event) {
	h := &hold{call: e.Call, key: e.Key, token: e.Value, shared: e.Shared, lease: e.Lease, called: e.Since, entered: e.At}
	h.permits, h.atLeast = int(e.Permits), time.Duration(e.AtLeastMs)*time.Millisecond
	all.byCall[e.Call] = append(all.byCall[e.Call], h)
	if outer := all.byCall[e.Parent]; len(outer) > 0 {
		outer[0].inner = append(outer[0].inner, h)
	} else {
		all.byKey[e.Key] = append(all.byKey[e.Key], h)
	}
}

func sortByEntry(list []*hold) {
	slices.SortStableFunc(list, func(a, b *hold) int { return cmp.Compare(a.entered, b.entered) })
}
