package check

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ast/edge"
)

// comesAfter reports whether some function runs the write s when it has done
// with the rewrites, as it does if it calls a constructor and then a setter.
func (s site) comesAfter(rewrites []site) bool {
	last := map[function]token.Pos{}
	for _, rewrite := range rewrites {
		if within(rewrite.pos(), s.Node()) {
			return false // it adds a layer to what was there
		}
		for _, step := range rewrite.withCallers() {
			last[step.enclosingFunction()] = max(last[step.enclosingFunction()], step.Node().End())
		}
	}
	return slices.ContainsFunc(s.withCallers(), func(step site) bool {
		f := step.enclosingFunction()
		return f.hasBody() && last[f].IsValid() && last[f] < step.Node().End()
	})
}

// withCallers returns s, the calls of its function, and the calls of theirs.
func (s site) withCallers() []site {
	all := []site{s}
	for next, depth := all, 0; depth < 2; depth++ {
		start := len(all)
		for _, step := range next {
			if f := step.enclosingFunction(); f.hasBody() {
				all = append(all, s.calls(f, true)...)
			}
		}
		next = all[start:]
	}
	return all
}

// liesBetween reports whether s runs after write, and before the rewrites of its own function.
func (s site) liesBetween(write site, rewrites []site) bool {
	f := s.enclosingFunction()
	first := slices.IndexFunc(rewrites, func(rewrite site) bool { return rewrite.enclosingFunction() == f })
	return first >= 0 && s.Node().End() < rewrites[first].pos() && (write.enclosingFunction() != f || s.pos() >= writtenAt(write))
}

// rewrites reports whether s reads v for a call whose result goes back into v,
// under no condition but those that hold at the write.
func (s site) rewrites(v *types.Var, write site) bool {
	for branch := range s.Enclosing((*ast.IfStmt)(nil), (*ast.CaseClause)(nil)) {
		if !within(write.pos(), branch.Node()) {
			return false
		}
	}
	result := s
	for result.ParentEdgeKind() == edge.CallExpr_Args && !s.Info.Types[result.parent().call().Fun].IsBuiltin() {
		result = result.parent()
	}
	switch result.ParentEdgeKind() {
	case edge.AssignStmt_Rhs:
		return result != s && s.variable(result.value().target()) == v
	case edge.KeyValueExpr_Value:
		_, field := result.literal()
		return result != s && field != nil && field.Origin() == v
	default:
		return false
	}
}
