package check

import (
	"iter"
	"slices"
)

// entries yields each hold that was ever live, with those that were live as it
// entered. The list is in order of entry.
func entries(list []*hold) iter.Seq2[*hold, []*hold] {
	return func(yield func(h *hold, live []*hold) bool) {
		var live []*hold
		for _, h := range list {
			if h.lastLive == 0 {
				continue
			}
			live = slices.DeleteFunc(live, func(earlier *hold) bool { return earlier.lastLive <= h.entered })
			if !yield(h, live) {
				return
			}
			live = append(live, h)
		}
	}
}

// clashes yields the pairs of holds that were live at once and not both readers.
func clashes(list []*hold) iter.Seq2[*hold, *hold] {
	return func(yield func(earlier, later *hold) bool) {
		for h, live := range entries(list) {
			for _, earlier := range live {
				if (!earlier.shared || !h.shared) && !yield(earlier, h) {
					return
				}
			}
		}
	}
}

func (r *Report) checkExclusion(all holds, x excuses) {
	for key, list := range all.byKey {
		// The later body may have the earlier grant: it can be held up on its way in.
		for a, b := range clashes(list) {
			switch {
			case x.paused(a, b):
				x.used[a] = true
			case x.paused(b, a):
				x.used[b] = true
			default:
				r.violate(Exclusion, b.entered, "key %d: %v overlaps %v", key, a, b)
			}
		}
	}
}

// checkPermits counts the permits of a key whenever another one enters. A permit
// beside a writer is for checkExclusion.
func (r *Report) checkPermits(all holds, x excuses) {
	for key, list := range all.byKey {
		permits := slices.DeleteFunc(slices.Clone(list), func(h *hold) bool { return h.permits == 0 })
		r.PermitHolds += len(permits)
		for h, others := range entries(permits) {
			if len(others) < h.permits {
				continue
			}
			holders, counted := append(slices.Clip(others), h), 0
			for _, holder := range holders {
				if slices.ContainsFunc(holders, func(next *hold) bool { return next != holder && x.paused(holder, next) }) {
					x.used[holder] = true
				} else {
					counted++
				}
			}
			if counted > h.permits {
				r.violate(Permits, h.entered, "key %d has %d permits, and these holders: %v", key, h.permits, holders)
			}
		}
	}
}

// checkTurns judges the calls that re-enter one hold. They never leave their
// process, so nothing excuses them.
func (r *Report) checkTurns(all holds) {
	for key, list := range all.byKey {
		for _, outer := range list {
			for a, b := range clashes(outer.inner) {
				r.violate(Exclusion, b.entered, "key %d, re-entered: %v overlaps %v", key, a, b)
			}
			for _, inner := range outer.inner {
				if !inner.shared && inner.token != outer.token {
					r.violate(Fencing, inner.entered, "key %d: %v re-entered %v", key, inner, outer)
				}
			}
		}
	}
}
