package check

import (
	"iter"
	"slices"
)

// clashes yields the pairs of holds that were live at once and not both readers.
// The list is in order of entry.
func clashes(list []*hold) iter.Seq2[*hold, *hold] {
	return func(yield func(earlier, later *hold) bool) {
		var live []*hold
		for _, h := range list {
			if h.lastLive == 0 {
				continue
			}
			live = slices.DeleteFunc(live, func(earlier *hold) bool { return earlier.lastLive <= h.entered })
			for _, earlier := range live {
				if (!earlier.shared || !h.shared) && !yield(earlier, h) {
					return
				}
			}
			live = append(live, h)
		}
	}
}

func (r *Report) checkExclusion(all holds, x excuses) {
	paused := map[*hold]bool{}
	for key, list := range all.byKey {
		// The later body may have the earlier grant: it can be held up on its way in.
		for a, b := range clashes(list) {
			switch {
			case x.paused(a, b):
				paused[a] = true
			case x.paused(b, a):
				paused[b] = true
			default:
				r.violate(Exclusion, b.entered, "key %d: %v overlaps %v", key, a, b)
			}
		}
	}
	r.ExcusedPaused = len(paused)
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
