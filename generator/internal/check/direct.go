package check

import (
	"fmt"
	"go/types"
	"slices"

	"golang.org/x/tools/go/analysis"

	"github.com/lockgen/lockgen/generator/internal/finding"
	"github.com/lockgen/lockgen/generator/internal/model"
)

// checkDirect reports a use that goes round the wrapper.
func (c *checker) checkDirect(u *use) {
	if c.depth == Local && u.owner.Pkg() != c.Types && !u.body.isMethodOf(u.receiverType()) {
		return
	}
	if u.body != nil {
		if lock, annotated := c.Locks[u.body.function]; annotated && lock == nil {
			return // its own directive is to be fixed first
		}
	}
	var held *model.Guard
	if u.body != nil {
		held = u.body.held()
	}
	why, safe := u.underLock(held)
	if safe {
		return
	}
	node := u.cursor.Node()
	what := "is called without its lock"
	if u.call == nil {
		what = "is handed out without its lock"
	}
	advice, replacement := c.throughWrapper(u)
	d := analysis.Diagnostic{
		Pos: node.Pos(), End: node.End(),
		Message: fmt.Sprintf("%s %s%s: %s, or //lock:direct REASON if that is meant", u.title(), what, why, advice),
	}
	if replacement != "" {
		d.SuggestedFixes = finding.Replace("Go through the wrapper", node.Pos(), node.End(), replacement)
	}
	c.flag(u.cursor, d)
}

func (u *use) receiverType() types.Type {
	if u.selected == nil {
		return nil
	}
	return u.selected.Recv()
}

// underLock reports whether the caller provably does all that the wrapper would.
// If it holds the keys and that is not enough, why says so.
func (u *use) underLock(held *model.Guard) (why string, safe bool) {
	if held == nil || !u.synchronous() {
		return "", false
	}
	for _, key := range u.keys() {
		if !slices.ContainsFunc(held.Keys, key.Equal) {
			return "", false
		}
		if u.body.lends(key, u.readsKeyAt()) {
			return " (the key may have changed since it was taken)", false
		}
	}
	switch {
	case u.guard.Beyond != "":
		return " (its " + u.guard.Beyond + " would not apply)", false
	case held.Mode == model.PermitMode && u.guard.Mode == model.WriteMode:
		return " (the caller holds only a permit of the key)", false
	case !held.Mode.Covers(u.guard.Mode):
		return " (the caller holds the key only for reading)", false
	case u.guard.Tx && !held.Tx:
		return " (it would run outside a transaction)", false
	}
	return "", true
}
