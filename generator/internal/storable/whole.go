package storable

import (
	"go/types"

	"github.com/lockgen/lockgen/internal/gotype"
)

// takesWhole reports whether the codec leaves the fields of a struct type to
// the type's own encoding.
func (use purpose) takesWhole(t types.Type) bool {
	return use != marshal && (isTime(t) || isMessage(t) || use == store && isBinary(t))
}

// isTime reports whether t is time.Time, or a type that is defined from it.
func isTime(t types.Type) bool {
	return hasField(t, func(f *types.Var) bool { return f.Name() == "wall" && f.Pkg().Path() == "time" })
}

func isMessage(t types.Type) bool {
	return hasField(t, func(f *types.Var) bool { return f.Name() == "sizeCache" }) && method(t, "ProtoReflect") != nil
}

// isBinary reports whether t has only unexported fields, and its own binary encoding.
func isBinary(t types.Type) bool {
	bytes := types.NewSlice(types.Typ[types.Byte])
	return !hasField(t, func(f *types.Var) bool { return f.Exported() || f.Embedded() }) &&
		hasMethod(t, "MarshalBinary", tuple(), tuple(bytes, gotype.Error)) &&
		hasMethod(t, "UnmarshalBinary", tuple(bytes), tuple(gotype.Error))
}

func hasField(t types.Type, match func(*types.Var) bool) bool {
	if s, ok := t.Underlying().(*types.Struct); ok {
		for f := range s.Fields() {
			if match(f) {
				return true
			}
		}
	}
	return false
}

func hasMethod(t types.Type, name string, params, results *types.Tuple) bool {
	m := method(t, name)
	return m != nil && types.Identical(m.Type(), types.NewSignatureType(nil, nil, nil, params, results, false))
}

// method finds an exported method of *t.
func method(t types.Type, name string) *types.Selection {
	return types.NewMethodSet(types.NewPointer(t)).Lookup(nil, name)
}

func tuple(of ...types.Type) *types.Tuple {
	vars := make([]*types.Var, len(of))
	for i, t := range of {
		vars[i] = types.NewParam(0, nil, "", t)
	}
	return types.NewTuple(vars...)
}
