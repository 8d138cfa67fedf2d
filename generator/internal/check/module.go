package check

import (
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ast/edge"
)

// fx applies a decorator only within the fx.Module that has it. This file finds out
// which options go into which module.

// module returns the fx.Module call to which a decorator is limited. It returns false
// for one that applies to the whole container.
func (s site) module() (site, bool) {
	if _, isDecorator := s.enclosingCall("Decorate"); !isDecorator {
		return site{}, false
	}
	for _, place := range s.withUses() {
		if call, ok := place.enclosingCall("Module"); ok {
			return call, true
		}
	}
	return site{}, false
}

// isIn reports whether the option that s is part of goes into a module.
func (s site) isIn(module site) bool {
	return slices.ContainsFunc(s.withUses(), func(place site) bool { return within(place.pos(), module.Node()) })
}

// enclosingCall returns the innermost call around s of a library's function with that name.
func (s site) enclosingCall(name string) (site, bool) {
	for cursor := range s.Enclosing((*ast.CallExpr)(nil)) {
		callee, ok := s.Info.Uses[nameOf(s.at(cursor).call().Fun)].(*types.Func)
		if ok && callee.Name() == name && !s.hasSource(callee.Pkg()) {
			return s.at(cursor), true
		}
	}
	return site{}, false
}

// withUses returns s, the mentions of the variable or function that s is part of, the
// mentions of those that they are part of, and so on.
func (s site) withUses() []site {
	all, visited := []site{s}, map[types.Object]bool{nil: true}
	for i := 0; i < len(all); i++ {
		if object := all[i].partOf(); !visited[object] {
			visited[object] = true
			all = append(all, s.mentions[object]...)
		}
	}
	return all
}

// partOf returns the variable whose value s helps to compute, or else the function
// that contains s. It may return nil.
func (s site) partOf() types.Object {
	for cursor := range s.Enclosing() {
		if decl, ok := cursor.Node().(*ast.FuncDecl); ok {
			return s.Info.Defs[decl.Name]
		}
		if kind := cursor.ParentEdgeKind(); kind == edge.AssignStmt_Rhs || kind == edge.ValueSpec_Values {
			if v := s.variable(s.at(cursor).value().target()); v != nil {
				return v
			}
		}
	}
	return nil
}
