package check

import (
	"cmp"
	"slices"

	"github.com/lockgen/lockgen/test/faults/history"
)

// checkTokens sees that the writers of a key enter with rising tokens. One may
// come late with a lower token only if its grant can be the older one. No fault
// excuses a token that is used twice.
func (r *Report) checkTokens(all holds) {
	for key, list := range all.byKey {
		var rising []*hold
		users := map[int64]*hold{}
		for _, h := range list {
			if h.shared {
				continue
			}
			above, _ := slices.BinarySearchFunc(rising, h.token, func(h *hold, token int64) int { return cmp.Compare(h.token, token) })
			switch {
			case h.token <= 0:
				r.violate(Fencing, h.entered, "key %d: %v has no token", key, h)
			case users[h.token] != nil:
				r.violate(Fencing, h.entered, "key %d: %v has the token of %v", key, h, users[h.token])
			case above == len(rising):
				rising = append(rising, h)
			case h.called < rising[above].entered && h.outcome != history.Done:
				h.superseded = true
			default:
				r.violate(Fencing, h.entered, "key %d: %v follows %v", key, h, rising[above])
			}
			users[h.token] = h
		}
	}
}

// A resource refuses a write whose token is below the highest that it has seen.
type resource struct {
	highest int64
	newest  *hold // of all that have tried to write, the last to be called
}

// checkResources plays the writes to a resource for each key, in the order in
// which they reached the file. It tells a stale write by the clock, not by its
// token: a call that was made after the writer had entered has been there before it.
func (r *Report) checkResources(events []history.Event, all holds) {
	resources := map[int64]resource{}
	for _, e := range events {
		if e.Kind != history.Enter && e.Kind != history.Leave || e.Parent != 0 {
			continue
		}
		for _, h := range all.byCall[e.Call] {
			if h.shared || e.Kind == history.Enter && h.key != e.Key {
				continue
			}
			res := resources[h.key]
			if h.token < res.highest {
				r.RefusedByTokens++
			} else if res.newest != nil && res.newest.called > h.entered {
				r.violate(Fencing, e.At, "key %d: the resource accepted a write of %v after one of %v", h.key, h, res.newest)
			}
			res.highest = max(res.highest, h.token)
			if !h.superseded && (res.newest == nil || h.called > res.newest.called) {
				res.newest = h
			}
			resources[h.key] = res
		}
	}
}
