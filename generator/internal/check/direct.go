package check

import (
	"fmt"
	"go/types"
	"slices"

	"golang.org/x/tools/go/analysis"

	"github.com/lockgen/lockgen/generator/internal/finding"
	"github.com/lockgen/lockgen/generator/internal/model"
)

// checkDirect reports a use that bypasses the wrapper.
func (c *checker) checkDirect(u *use) {
	if c.depth == Local && u.owner.Pkg() != c.Types && !u.body.isMethodOf(u.receiverType()) {
		return
	}
	var held *model.Policy
	if u.body != nil {
		if lock, annotated := c.Locks[u.body.function]; annotated && lock == nil {
			return // the caller's directive is invalid, so we cannot tell what it holds
		}
		held = u.body.heldPolicy()
	}
	why, safe := u.coveredBy(held)
	if safe {
		return
	}
	node := u.cursor.Node()
	what := "is called without its lock"
	if u.call == nil {
		what = "is used as a value without its lock"
	}
	advice, replacement := c.throughWrapper(u)
	d := analysis.Diagnostic{
		Pos: node.Pos(), End: node.End(),
		Message: fmt.Sprintf("%s %s%s: %s, or //lock:direct REASON if that is meant", u.title(), what, why, advice),
	}
	if replacement != "" {
		d.SuggestedFixes = finding.Replace("Go through the wrapper", node.Pos(), node.End(), replacement)
	}
	c.reportUnlessWaived(u.cursor, d)
}

func (u *use) receiverType() types.Type {
	if u.selected == nil {
		return nil
	}
	return u.selected.Recv()
}

// coveredBy reports whether the caller's policy, held, provably does all that the wrapper
// would do for this call. If the caller holds the keys but that is not enough, why has the
// reason, for the message.
func (u *use) coveredBy(held *model.Policy) (why string, safe bool) {
	if held == nil || !u.synchronous() {
		return "", false
	}
	for _, key := range u.keys() {
		if !slices.ContainsFunc(held.Keys, key.Equal) {
			return "", false
		}
		if u.body.exposesKey(key, u.readsKeyAt()) {
			return " (the key may have changed since it was taken)", false
		}
	}
	switch {
	case u.policy.ExtraOption != "":
		return " (its " + u.policy.ExtraOption + " would not apply)", false
	case held.Mode == model.PermitMode && u.policy.Mode == model.WriteMode:
		return " (the caller holds only a permit of the key)", false
	case !held.Mode.Covers(u.policy.Mode):
		return " (the caller holds the key only for reading)", false
	case u.policy.Tx && !held.Tx:
		return " (it would run outside a transaction)", false
	}
	return "", true
}
