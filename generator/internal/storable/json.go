package storable

import "go/types"

func hasOwnJSON(t types.Type) bool {
	return method(t, "UnmarshalJSON") != nil || method(t, "UnmarshalText") != nil
}

// fitsJSON reports whether encoding/json can write t and read it back. It does not look at
// the types inside t.
func fitsJSON(t types.Type) bool {
	if _, isParameter := t.(*types.TypeParam); isParameter || hasOwnJSON(t) {
		return true
	}
	switch u := t.Underlying().(type) {
	case *types.Signature, *types.Chan:
		return false
	case *types.Basic:
		return u.Info()&types.IsComplex == 0 && u.Kind() != types.UnsafePointer
	case *types.Interface:
		return u.NumMethods() == 0
	case *types.Map:
		key, isBasic := u.Key().Underlying().(*types.Basic)
		_, isParameter := u.Key().(*types.TypeParam)
		return isBasic && key.Info()&(types.IsString|types.IsInteger) != 0 || isParameter || hasOwnJSON(u.Key())
	case *types.Struct:
		// A struct with only unexported fields would be read back as zero, without an error.
		return u.NumFields() == 0 || hasField(t, func(f *types.Var) bool { return f.Exported() || f.Embedded() })
	}
	return true
}
