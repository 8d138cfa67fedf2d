// Package gotype has the helpers for go/types that several packages need.
package gotype

import "go/types"

// Error is the predeclared type error.
var Error = types.Universe.Lookup("error").Type()

// IsObject reports whether object has that name in the package with that path.
// object may be nil.
func IsObject(object types.Object, path, name string) bool {
	return object != nil && object.Name() == name && object.Pkg() != nil && object.Pkg().Path() == path
}

// IsNamed reports whether t is the type of that name in the package with that path.
func IsNamed(t types.Type, path, name string) bool {
	named, ok := types.Unalias(t).(*types.Named)
	return ok && IsObject(named.Obj(), path, name)
}

// String returns t as a message names it: with package names, not import paths.
func String(t types.Type) string { return types.TypeString(t, (*types.Package).Name) }

// Terms returns the types that a constraint lists, such as int and string for
// "~int | ~string". It returns nil if the constraint allows any type with the right
// methods. Of an intersection it returns one side, so the result may have more types
// than the constraint allows, but never fewer.
func Terms(constraint types.Type) []types.Type {
	switch u := constraint.Underlying().(type) {
	case *types.Interface:
		if u.IsMethodSet() {
			return nil
		}
		for embedded := range u.EmbeddedTypes() {
			if found := Terms(embedded); found != nil {
				return found
			}
		}
		return nil
	case *types.Union:
		var all []types.Type
		for term := range u.Terms() {
			found := Terms(term.Type())
			if found == nil {
				return nil
			}
			all = append(all, found...)
		}
		return all
	default:
		return []types.Type{constraint}
	}
}
