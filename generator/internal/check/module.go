package check

import (
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ast/edge"
)

// fx applies a decorator only within the fx.Module that has it. This file finds out
// which options go into which module. A module is the site of its fx.Module call.

// decoratedModules returns the modules to which the provider s is limited. There are none
// unless it is a decorator inside a module.
func (s site) decoratedModules() []site {
	for cursor := range s.Enclosing((*ast.CallExpr)(nil)) {
		if s.at(cursor).callsLibrary("Decorate") {
			return s.modules(false)
		}
	}
	return nil
}

// modules returns the modules that get the option of which s is a part. If outer is set,
// it also returns the modules around those.
func (s site) modules(outer bool) (found []site) {
	places := []site{s}
	for i := 0; i < len(places); i++ {
		if places[i].callsLibrary("Module") {
			found = append(found, places[i])
			if !outer {
				continue
			}
		}
		for _, place := range places[i].goesTo() {
			if !slices.Contains(places, place) {
				places = append(places, place)
			}
		}
	}
	return found
}

// goesTo returns the places that get a value of which s is a part: the mentions of the
// variable, parameter or function that has it, or else the syntax around s.
func (s site) goesTo() (next []site) {
	if s.callsLibrary("New") {
		return nil // fx.New takes options, and its result is not one
	}
	switch s.ParentEdgeKind() {
	case edge.AssignStmt_Rhs, edge.ValueSpec_Values:
		return s.mentions[s.variable(s.value().target())]
	case edge.RangeStmt_X:
		return s.mentions[s.variable(s.Parent().Node().(*ast.RangeStmt).Value)]
	case edge.FuncDecl_Body:
		if f := s.enclosingFunction(); f.hasBody() {
			return slices.Concat(s.mentions[f.object], s.calls(f, true))
		}
	case edge.CallExpr_Args:
		for _, callee := range s.parent().callees() {
			if v, _ := parameter(callee.signature(), s.parent().call(), s.ParentEdgeIndex()); callee.hasBody() {
				next = append(next, s.mentions[v]...)
			}
		}
	default:
	}
	if len(next) == 0 && s.ParentEdgeKind() != edge.Invalid {
		return []site{s.parent()}
	}
	return next
}

// callsLibrary reports whether s is a call of a library's function with that name.
func (s site) callsLibrary(name string) bool {
	call, ok := s.Node().(*ast.CallExpr)
	if !ok {
		return false
	}
	callee, ok := s.Info.Uses[nameOf(call.Fun)].(*types.Func)
	return ok && callee.Name() == name && !s.hasSource(callee.Pkg())
}
