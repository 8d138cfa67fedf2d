package storable

import (
	"go/types"
	"iter"
	"reflect"
	"slices"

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
		if why == marshal && hasOwnJSON(t) {
			return
		}
		var unnamed []types.Type
		switch u := t.Underlying().(type) {
		case *types.Struct:
			if why.takesWhole(t) {
				return
			}
			for i := range u.NumFields() {
				if f := u.Field(i); why.reads(f, reflect.StructTag(u.Tag(i))) && !yield(f.Name(), f.Type()) {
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

// reads reports whether a field counts for the purpose.
func (why purpose) reads(f *types.Var, tag reflect.StructTag) bool {
	if why == marshal {
		return (f.Exported() || f.Embedded()) && tag.Get("json") != "-"
	}
	// A tag hides a mutex from a result, which is the body's own. An argument is shared.
	return f.Name() != "_" && (!isTagged(tag) || why == identify && isLock(f, nil))
}

func isTagged(tag reflect.StructTag) bool { return tag.Get("lock") == "-" }

// isLock reports whether a field is a mutex that may guard the fields beside it:
// one of package sync, or a struct round one that is embedded or can be locked.
func isLock(f *types.Var, enclosing []*types.Var) bool {
	t := pointee(f.Type())
	canLock := hasMethod(t, "Lock", tuple(), tuple()) && hasMethod(t, "Unlock", tuple(), tuple())
	if packageOf(t) == "sync" {
		return canLock || types.IsInterface(t)
	}
	return (canLock || f.Embedded()) && !slices.Contains(enclosing, f.Origin()) &&
		hasField(t, func(inner *types.Var) bool { return isLock(inner, append(enclosing, f.Origin())) })
}

func pointee(t types.Type) types.Type {
	if pointer, ok := t.Underlying().(*types.Pointer); ok {
		t = pointer.Elem()
	}
	return types.Unalias(t)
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
