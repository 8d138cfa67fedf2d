package check

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ast/edge"
)

// This file decides which readers of a field, or of a package-level variable, get a
// bare value that was written to it. A rewrite is the s.repo on the right side of
//
//	s.repo = NewLockedRepo(s.repo, locks)
//
// If there is one, the other readers are assumed to run later and to get the wrapper.

// reachReaders follows the value from the write at to the mentions of v that may read it.
func (w *walk) reachReaders(v *types.Var, at site, p path) {
	var rewrites, lasting []site
	var copies []*types.Var
	for _, use := range w.mentions[v] {
		if !use.rewrites(v, at) {
			continue
		}
		rewrites = append(rewrites, use)
		if local := use.discardedCopy(v, at); local != nil && w.reportsUncertain() {
			copies = append(copies, local)
		} else {
			lasting = append(lasting, use)
		}
	}
	wraps := func(uses []site) bool {
		return len(uses) > 0 && w.followToConstructor(func(w *walk) { w.reachMentions(v, uses, p) })
	}
	wrapped := len(rewrites) > 0 && !at.comesAfter(rewrites) && wraps(rewrites)
	originalWrapped := wrapped && (len(copies) == 0 || wraps(lasting))
	w.reachMentions(v, slices.DeleteFunc(slices.Clone(w.mentions[v]), func(use site) bool {
		getsWrapper := originalWrapped || wrapped && slices.Contains(copies, use.structVariable(use.Node()))
		return getsWrapper && !use.liesBetween(at, rewrites)
	}), p)
}

// discardedCopy returns the local variable whose field the rewrite s sets, if that is
// a copy of the struct and the copy goes nowhere. A value receiver and the variable of a
// range loop are such copies. The original struct, which got the bare value at write,
// then keeps that value.
func (s site) discardedCopy(field *types.Var, write site) *types.Var {
	result := s.outermostCall()
	var target ast.Expr
	if result.ParentEdgeKind() == edge.KeyValueExpr_Value {
		literal, _ := result.literal()
		target = literal.value().target()
	} else {
		target = result.value().target()
	}
	local := s.structVariable(target)
	if local == nil || write.refersTo(write.statement(), local) {
		return nil
	}
	if slices.ContainsFunc(s.mentions[local], func(use site) bool { return use.passesOn(field, local) }) {
		return nil
	}
	return local
}

// structVariable returns the x of x, x.a or x.a.b, if x is a local variable of a struct
// type and no pointer lies on the way. Otherwise it returns nil.
func (c *checker) structVariable(node ast.Node) *types.Var {
	switch e := node.(type) {
	case *ast.SelectorExpr:
		if selection := c.Info.Selections[e]; selection != nil && !selection.Indirect() {
			return c.structVariable(e.X)
		}
	case *ast.Ident:
		if v := c.variable(e); v != nil && isLocal(v) && isStruct(v.Type()) {
			return v
		}
	}
	return nil
}

// passesOn reports whether s, a mention of the struct variable local, can take the
// value of field to another struct: by using a whole struct that has the field, or by
// copying the field to the same field elsewhere.
func (s site) passesOn(field, local *types.Var) bool {
	if _, isReturn := s.Node().(*ast.ReturnStmt); isReturn {
		return true
	}
	for s.ParentEdgeKind() == edge.SelectorExpr_X && s.variable(s.parent().expr()) != nil {
		s = s.parent()
	}
	isReturned := s.ParentEdgeKind() == edge.ReturnStmt_Results
	switch v := s.value(); {
	case s.variable(s.expr()) == field && isReturned:
		return slices.ContainsFunc(s.calls(s.enclosingFunction(), true), func(call site) bool { return call.storedIn() == field })
	case !hasField(v.typ(), field):
		return s.variable(s.expr()) == field && s.storedIn() == field && s.structVariable(v.target()) != local
	case isReturned:
		calls := s.calls(s.enclosingFunction(), true)
		return len(calls) == 0 || slices.ContainsFunc(calls, func(call site) bool { return !(value{call, v.position()}).isDropped() })
	}
	return s.ParentEdgeKind() != edge.AssignStmt_Lhs
}

// comesAfter reports whether some function runs the write s after the last of the
// rewrites, as when it calls a constructor and then a setter. The rewrites do not wrap
// such a write.
func (s site) comesAfter(rewrites []site) bool {
	last := map[function]token.Pos{}
	for _, rewrite := range rewrites {
		if within(rewrite.pos(), s.Node()) {
			return false // the write is itself a rewrite, which adds a layer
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

// withCallers returns s, the calls of its function, and the calls of those callers.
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

// liesBetween reports whether s runs after write, and before the first rewrite in the
// function of s.
func (s site) liesBetween(write site, rewrites []site) bool {
	f := s.enclosingFunction()
	first := slices.IndexFunc(rewrites, func(rewrite site) bool { return rewrite.enclosingFunction() == f })
	return first >= 0 && s.Node().End() < rewrites[first].pos() && (write.enclosingFunction() != f || s.pos() >= writtenAt(write))
}

// rewrites reports whether s reads v for a call whose result goes back into v. It does not
// count if it depends on a condition that write does not.
func (s site) rewrites(v *types.Var, write site) bool {
	for branch := range s.Enclosing((*ast.IfStmt)(nil), (*ast.CaseClause)(nil)) {
		if !within(write.pos(), branch.Node()) {
			return false
		}
	}
	result := s.outermostCall()
	return result != s && result.storedIn() == v
}

// outermostCall returns f(g(s)) for the s in it, or s itself if s is not an argument.
func (s site) outermostCall() site {
	for s.ParentEdgeKind() == edge.CallExpr_Args && !s.Info.Types[s.parent().call().Fun].IsBuiltin() {
		s = s.parent()
	}
	return s
}

// storedIn returns the variable or field that an assignment or a keyed struct literal
// sets to s, or nil.
func (s site) storedIn() *types.Var {
	if s.ParentEdgeKind() == edge.KeyValueExpr_Value {
		if _, field := s.literal(); field != nil {
			return field.Origin()
		}
	}
	return s.variable(s.value().target())
}
