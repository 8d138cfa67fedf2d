// Package storable says at generation whether the results of an idempotent
// method can be replayed and its arguments compared.
//
// It applies to go/types the rules that the runtime's package codec applies to
// reflect. A test checks that the two agree.
package storable

import (
	"fmt"
	"go/types"
	"reflect"
	"strings"

	"github.com/lockgen/lockgen/internal/gotype"
)

// Result returns an error, naming the field, unless every value of type t can be stored
// and read back unchanged.
func Result(t types.Type) error { return check(t, store) }

// JSON returns an error, naming the field, if encoding/json cannot read back what it
// writes for type t. What an empty interface holds is only known from a value.
func JSON(t types.Type) error { return check(t, marshal) }

// Comparable returns an error, naming the field, unless values of type t can
// identify a request.
func Comparable(t types.Type) error { return check(t, identify) }

// Writable reports whether a method can change its caller's data through an
// argument of type t, in a way that a replay can repeat.
func Writable(t types.Type) bool {
	for part := range parts(t, store) {
		switch u := part.typ.Underlying().(type) {
		case *types.Pointer, *types.Slice, *types.Map:
			return true
		case *types.Interface:
			if u.NumMethods() == 0 {
				return true
			}
		}
	}
	return false
}

// HasMessages reports whether values of type t may hold a protobuf message,
// other than inside an interface.
func HasMessages(t types.Type) bool {
	for part := range parts(t, identify) {
		if isMessage(part.typ) {
			return true
		}
	}
	return false
}

// MayLeaveOut reports whether a lock:"-" tag may exclude field when values of type t are
// compared.
func MayLeaveOut(t types.Type, field *types.Var) bool {
	for part := range parts(t, identify) {
		s, _ := part.typ.Underlying().(*types.Struct)
		for i := 0; s != nil && i < s.NumFields(); i++ {
			if f := s.Field(i); isTagged(reflect.StructTag(s.Tag(i))) && (f.Origin() == field.Origin() || f.Embedded()) {
				return true
			}
		}
	}
	return false
}

// IsGetter reports whether function is a generated getter of a protobuf message.
func IsGetter(function *types.Func) bool {
	receiver := function.Signature().Recv()
	return receiver != nil && strings.HasPrefix(function.Name(), "Get") && isMessage(pointee(receiver.Type()))
}

// A purpose is what the runtime encodes a value for. Its text goes into messages.
type purpose string

const (
	store    purpose = "stored"
	identify purpose = "compared"
	marshal  purpose = "stored as JSON"
)

func check(t types.Type, use purpose) error {
	for part := range parts(t, use) {
		if isEndless(part.typ) {
			return fmt.Errorf("type %s contains ever larger instances of itself, and cannot be %s", part.typ.(*types.Named).Obj().Name(), use)
		}
		if !use.refuses(part.typ) {
			continue
		}
		name := gotype.String(part.typ)
		if len(part.path) == 0 {
			return fmt.Errorf("type %s cannot be %s", name, use)
		}
		return fmt.Errorf("field %s has type %s, which cannot be %s", strings.Join(part.path, "."), name, use)
	}
	return nil
}

// refuses reports whether t cannot serve the purpose. It does not look at the types inside
// t.
func (use purpose) refuses(t types.Type) bool {
	if use == marshal {
		return !fitsJSON(t)
	}
	if param, ok := t.(*types.TypeParam); ok {
		return len(gotype.Terms(param.Constraint())) == 0
	}
	switch u := t.Underlying().(type) {
	case *types.Signature, *types.Chan:
		return true
	case *types.Basic:
		return u.Kind() == types.Uintptr || u.Kind() == types.UnsafePointer
	case *types.Interface:
		return use == store || u.NumMethods() > 0
	case *types.Map:
		_, pointer := u.Key().Underlying().(*types.Pointer)
		return pointer
	case *types.Struct:
		if use.takesWhole(t) {
			return false
		}
		switch packageOf(t) {
		case "sync", "sync/atomic", "weak", "time":
			return true
		case "unique":
			return use == store
		}
	}
	return false
}

func packageOf(t types.Type) string {
	if named, ok := t.(*types.Named); ok && named.Obj().Pkg() != nil {
		return named.Obj().Pkg().Path()
	}
	return ""
}
