package check

import (
	"cmp"
	"slices"
	"time"
)

// rounding allows for stores that count their time, and a lease, in whole milliseconds.
const rounding = 2 * time.Millisecond

// checkAtLeast sees that no writer enters before the time of the writer before it is
// over. Tokens give the order of the grants. The moment of a grant is not in the
// history, so the time counts from the call, which came earlier.
func (r *Report) checkAtLeast(all holds) {
	for key, list := range all.byKey {
		kept := slices.DeleteFunc(slices.Clone(list), func(h *hold) bool { return h.atLeast == 0 })
		r.AtLeastHolds += len(kept)
		slices.SortFunc(kept, func(a, b *hold) int { return cmp.Compare(a.token, b.token) })
		for i := 1; i < len(kept); i++ {
			if h, next := kept[i-1], kept[i]; next.entered < h.called+h.atLeast-rounding {
				r.violate(AtLeast, next.entered, "key %d: %v was to keep it for %v, and %v follows", key, h, h.atLeast, next)
			}
		}
	}
}
