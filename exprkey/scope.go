package exprkey

import (
	"go/types"
	"maps"
	"slices"

	"github.com/lockgen/lockgen/internal/spelling"
)

// Scope is what an expression can name. The first match wins, in the order of
// the fields, with Go's predeclared names last.
type Scope struct {
	// Variables holds the parameters and the receiver.
	Variables []*types.Var
	// Aliases holds variables under names other than their own.
	Aliases map[string]*types.Var
	// Package holds the constants, variables, functions and types.
	Package *types.Package
	// Imports holds a *types.PkgName for each imported package, and the
	// members of packages imported with a dot.
	Imports map[string]types.Object

	// Duration is time.Duration, the type of a literal such as 3s.
	Duration types.Type
}

func (s *Scope) lookup(name string) types.Object {
	if name == "_" {
		return nil
	}
	for _, v := range s.Variables {
		if v.Name() == name {
			return v
		}
	}
	if v := s.Aliases[name]; v != nil {
		return v
	}
	if object := s.Package.Scope().Lookup(name); object != nil {
		return object
	}
	if object := s.Imports[name]; object != nil {
		return object
	}
	return types.Universe.Lookup(name)
}

func (s *Scope) isVariable(v *types.Var) bool {
	return slices.Contains(s.Variables, v) || slices.Contains(slices.Collect(maps.Values(s.Aliases)), v)
}

func (s *Scope) variableNames() []string {
	var names []string
	for _, v := range s.Variables {
		if v.Name() != "" && v.Name() != "_" {
			names = append(names, v.Name())
		}
	}
	return names
}

func (s *Scope) undefined(name string, offset int) error {
	candidates := slices.Concat(s.variableNames(), s.Package.Scope().Names(), slices.Sorted(maps.Keys(s.Imports)), builtins)
	if nearest, ok := spelling.Nearest(name, candidates); ok {
		return errorAt(offset, "undefined: %s: did you mean %s?", name, nearest)
	}
	if len(s.Variables) == 0 {
		return errorAt(offset, "undefined: %s: it is not a name of this package or an import, and no parameter is in scope; text needs quotes", name)
	}
	return errorAt(offset, "undefined: %s: it is not a parameter, a name of this package or an import; text needs quotes", name)
}

// members lists the fields and methods of t that pkg can name.
func members(t types.Type, pkg *types.Package) []string {
	var names []string
	seen := map[types.Type]bool{}
	var addFields func(types.Type)
	addFields = func(t types.Type) {
		structure, ok := pointee(t).Underlying().(*types.Struct)
		if !ok || seen[structure] {
			return
		}
		seen[structure] = true
		for field := range structure.Fields() {
			if visible(field, pkg) {
				names = append(names, field.Name())
			}
			if field.Embedded() {
				addFields(field.Type())
			}
		}
	}
	addFields(t)
	t = pointee(t)
	if !types.IsInterface(t) {
		t = types.NewPointer(t)
	}
	for method := range types.NewMethodSet(t).Methods() {
		if visible(method.Obj(), pkg) {
			names = append(names, method.Obj().Name())
		}
	}
	return names
}

func visible(object types.Object, from *types.Package) bool {
	return object.Exported() || object.Pkg() == from
}
