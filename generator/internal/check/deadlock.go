package check

import (
	"fmt"
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/analysis"

	"github.com/lockgen/lockgen/exprkey"
	"github.com/lockgen/lockgen/generator/internal/finding"
	"github.com/lockgen/lockgen/generator/internal/model"
)

// checkNested reports a call through a wrapper that would deadlock or fail, because its
// caller holds the same key.
func (c *checker) checkNested(u *use) {
	if !u.synchronous() || u.body.heldPolicy() == nil {
		return
	}
	held, keys := u.body.heldPolicy(), u.keys()
	if !slices.ContainsFunc(keys, func(key exprkey.Term) bool { return slices.ContainsFunc(held.Keys, key.Equal) }) {
		c.noteNesting(u, held)
		return
	}
	caller := model.Title(u.body.function)
	d := analysis.Diagnostic{Pos: u.call.Pos(), End: u.call.End()}
	switch {
	case !held.Mode.Blocks(u.policy.Mode):
		return
	case held.Mode == model.PermitMode && u.policy.Mode == model.WriteMode:
		d.Message = fmt.Sprintf("%s writes under the key of which %s holds only a permit, which always fails: remove permits from %[2]s, or make the call after it has returned", u.title(), caller)
	case held.Mode == model.ReadMode && u.policy.Mode == model.PermitMode:
		d.Message = fmt.Sprintf("%s needs a permit of the key that %s holds for reading, which always fails: give %[2]s permits in place of mode=read, or make the call after it has returned", u.title(), caller)
	case held.Mode == model.ReadMode:
		d.Message = fmt.Sprintf("%s writes under the key that %s holds for reading, which always fails: remove mode=read from %[2]s, or make the call after it has returned", u.title(), caller)
	case u.policy.NoContext:
		d.Message = fmt.Sprintf("%s would wait for the key that its caller %s holds: give it a context.Context parameter, so that it can re-enter", u.title(), caller)
	case held.Carrier < 0:
		d.Message = fmt.Sprintf("%s would wait for the key that its caller %s holds, because no parameter of %[2]s can take the lock's context: give it a context.Context parameter, and pass that", u.title(), caller)
	case u.policy.Carrier >= 0 && u.policy.Carrier < len(u.call.Args):
		f := c.declared[u.body.function]
		own := f.contextAt(held.Carrier)
		root := u.body.rootContext(u.call.Args[u.policy.Carrier])
		fresh, _ := root.(*ast.CallExpr)
		isFresh := fresh != nil && u.body.isContextCall(fresh) && len(fresh.Args) == 0
		if !isFresh && !c.reportsUncertain() {
			return // a caller may have stored a context with the lock, or set gin's ContextWithFallback
		}
		if u.takesPlainContext() && u.body.isFrameworksContext(root, held) {
			d.Message = fmt.Sprintf("%s would wait for the key that its caller %s holds, because %s does not carry the lock: pass %s", u.title(), caller, types.ExprString(root), own)
			d.SuggestedFixes = finding.Replace("Pass the request's context", root.Pos(), root.End(), own)
			break
		}
		if !isFresh && f.usesContext(held.Carrier) {
			return // root may be derived from the body's context
		}
		d.Message = fmt.Sprintf("%s would wait for the key that its caller %s holds, because %s does not carry the lock: ", u.title(), caller, types.ExprString(root))
		if own == "" {
			d.Message += "give " + caller + " a named context.Context parameter, and pass that"
			break
		}
		d.Message += "pass " + own
		if !isFresh {
			break
		}
		d.Message += ", or context.WithoutCancel(" + own + ")"
		// The author chose a fresh context to avoid cancellation, so the fix keeps that.
		if selector, ok := fresh.Fun.(*ast.SelectorExpr); ok {
			d.SuggestedFixes = finding.Replace("Derive it from the body's context", selector.Sel.Pos(), fresh.End(), "WithoutCancel("+own+")")
		}
	default:
		return
	}
	c.reportUnlessWaived(u.cursor, d)
}

// nesting is a call that waits for one kind of key while it holds another.
type nesting struct {
	*use
	held         *model.Policy
	outer, inner string // the shapes of the two keys, such as "order:*"
}

func (c *checker) noteNesting(u *use, held *model.Policy) {
	if !u.policy.Waits {
		return
	}
	for _, outer := range held.Keys {
		for _, inner := range u.policy.Keys {
			// Skip two keys of one shape, such as two accounts: the caller may have sorted them.
			if outer.Shape() != "" && inner.Shape() != "" && !hasShape(held, inner.Shape()) {
				c.nestings = append(c.nestings, nesting{u, held, outer.Shape(), inner.Shape()})
			}
		}
	}
}

func hasShape(policy *model.Policy, shape string) bool {
	return slices.ContainsFunc(policy.Keys, func(key exprkey.Term) bool { return key.Shape() == shape })
}

// checkOrder reports two functions that can each hold what the other waits for.
func (c *checker) checkOrder() {
	for i, second := range c.nestings {
		j := slices.IndexFunc(c.nestings[:i], func(first nesting) bool {
			return first.opposes(second) && !c.Waived(first.call.Pos())
		})
		if j < 0 {
			continue
		}
		first := c.nestings[j]
		c.reportUnlessWaived(second.cursor, analysis.Diagnostic{
			Pos: second.call.Pos(), End: second.call.End(),
			Message: fmt.Sprintf("%s takes %q and then %q, and %s (%s) takes them the other way round, so the two can deadlock: take both at once with key=[a, b]",
				model.Title(second.body.function), second.outer, second.inner, model.Title(first.body.function), c.Line(first.call.Pos())),
		})
	}
}

// opposes reports whether two nestings take the same two kinds of key in opposite orders,
// in modes that block each other.
func (n nesting) opposes(other nesting) bool {
	// If both callers hold a third key, that key may stop them from running together.
	shareKey := slices.ContainsFunc(n.held.Keys, func(key exprkey.Term) bool { return hasShape(other.held, key.Shape()) })
	return n.outer == other.inner && n.inner == other.outer && !shareKey && n.held.Mode.Blocks(other.policy.Mode) && other.held.Mode.Blocks(n.policy.Mode)
}
