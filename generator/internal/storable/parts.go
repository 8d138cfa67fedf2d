package storable

import (
	"go/types"
	"iter"

	"golang.org/x/tools/go/types/typeutil"
)

// A part is a type within another, and the fields that lead to it.
type part struct {
	typ  types.Type // never an alias
	path []string
}

// parts visits t and, depth first, each type that the codec meets inside it.
func parts(t types.Type, why purpose) iter.Seq[part] {
	return func(yield func(part) bool) {
		var seen typeutil.Map
		var visit func(t types.Type, path []string) bool
		visit = func(t types.Type, path []string) bool {
			t = types.Unalias(t)
			if seen.Set(t, true) != nil {
				return true
			}
			if !yield(part{t, path}) || isEndless(t) {
				return false
			}
			for name, inner := range why.inside(t) {
				innerPath := path
				if name != "" {
					innerPath = append(innerPath, name)
				}
				if !visit(inner, innerPath) {
					return false
				}
			}
			return true
		}
		visit(t, nil)
	}
}

// isEndless reports whether t comes of a generic type that contains ever larger
// instances of itself, such as "type G[P any] struct{ Next *G[[]P] }". The
// compiler refuses those, but go/types expands them for as long as it is asked.
func isEndless(t types.Type) bool {
	const longestName = 1000
	named, ok := t.(*types.Named)
	return ok && named.TypeArgs().Len() > 0 && len(types.TypeString(t, func(*types.Package) string { return "" })) > longestName
}

// inside lists the types directly within t, with their field names if any.
func (why purpose) inside(t types.Type) iter.Seq2[string, types.Type] {
	return func(yield func(string, types.Type) bool) {
		var unnamed []types.Type
		switch u := t.Underlying().(type) {
		case *types.Struct:
			if why.takesWhole(t) {
				return
			}
			for f := range u.Fields() {
				if f.Name() != "_" && !yield(f.Name(), f.Type()) {
					return
				}
			}
		case *types.Interface:
			unnamed = terms(u) // t is a type parameter, if there are any
		case *types.Map:
			unnamed = []types.Type{u.Key(), u.Elem()}
		case *types.Chan:
		case interface{ Elem() types.Type }:
			unnamed = []types.Type{u.Elem()}
		}
		for _, inner := range unnamed {
			if !yield("", inner) {
				return
			}
		}
	}
}

// terms lists types that cover all that a constraint allows. It is empty if
// the constraint allows any type with the right methods.
func terms(constraint types.Type) []types.Type {
	switch u := constraint.Underlying().(type) {
	case *types.Interface:
		if u.IsMethodSet() {
			return nil
		}
		for embedded := range u.EmbeddedTypes() {
			if found := terms(embedded); len(found) > 0 {
				return found
			}
		}
		return nil
	case *types.Union:
		var all []types.Type
		for term := range u.Terms() {
			found := terms(term.Type())
			if len(found) == 0 {
				return nil
			}
			all = append(all, found...)
		}
		return all
	default:
		return []types.Type{constraint}
	}
}
