package storable

import (
	"go/types"
	"iter"
	"reflect"
	"slices"

	"golang.org/x/tools/go/types/typeutil"

	"github.com/lockgen/lockgen/internal/gotype"
)

// A part is a type within another, and the fields that lead to it.
type part struct {
	typ  types.Type // never an alias
	path []string
}

// parts yields t and, depth first, each type that the codec would encode inside it.
func parts(t types.Type, use purpose) iter.Seq[part] {
	return func(yield func(part) bool) {
		var seen typeutil.Map
		var visit func(t types.Type, path []string) bool
		visit = func(t types.Type, path []string) bool {
			t = types.Unalias(t)
			if seen.At(t) != nil {
				return true
			}
			seen.Set(t, true)
			if !yield(part{t, path}) || isEndless(t) {
				return false
			}
			for name, inner := range use.inside(t) {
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

// isEndless reports whether t is an instance of a generic type that contains ever larger
// instances of itself, such as "type G[P any] struct{ Next *G[[]P] }". The compiler
// refuses such a type, but go/types would expand it without end.
func isEndless(t types.Type) bool {
	const longestName = 1000
	named, ok := t.(*types.Named)
	return ok && named.TypeArgs().Len() > 0 && len(types.TypeString(t, func(*types.Package) string { return "" })) > longestName
}

// inside lists the types directly within t, with their field names if any.
func (use purpose) inside(t types.Type) iter.Seq2[string, types.Type] {
	return func(yield func(string, types.Type) bool) {
		if use == marshal && hasOwnJSON(t) {
			return
		}
		var unnamed []types.Type
		switch u := t.Underlying().(type) {
		case *types.Struct:
			if use.takesWhole(t) {
				return
			}
			for i := range u.NumFields() {
				if f := u.Field(i); use.reads(f, reflect.StructTag(u.Tag(i))) && !yield(f.Name(), f.Type()) {
					return
				}
			}
		case *types.Interface:
			unnamed = gotype.Terms(u) // t is a type parameter, if there are any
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
func (use purpose) reads(f *types.Var, tag reflect.StructTag) bool {
	if use == marshal {
		return (f.Exported() || f.Embedded()) && tag.Get("json") != "-"
	}
	// lock:"-" can exclude a mutex from a result, which no other goroutine has yet. It cannot
	// in an argument: reading the other fields without that mutex could be a data race.
	return f.Name() != "_" && (!isTagged(tag) || use == identify && isLock(f, nil))
}

func isTagged(tag reflect.StructTag) bool { return tag.Get("lock") == "-" }

// isLock reports whether a field is a mutex that may protect the other fields of its
// struct. That is a lock of package sync, or a struct that contains one and is embedded or
// has Lock and Unlock. enclosing stops the recursion on a cyclic type.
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
