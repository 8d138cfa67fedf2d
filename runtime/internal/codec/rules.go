package codec

import (
	"fmt"
	"reflect"
	"strings"
)

// A purpose is what a value is taken apart for.
type purpose uint8

const (
	store    purpose = iota // to be restored exactly
	identify                // to be hashed
	salvage                 // an error: to be restored without the fields that cannot be

	purposes
)

// Storable returns an error, naming the field, unless every value of type t
// can be stored and restored.
func Storable(t reflect.Type) error { return shapeOf(t).verdicts[store]() }

// Comparable returns an error, naming the field, unless values of type t can
// be fingerprinted. What an empty interface holds is only known from a value.
func Comparable(t reflect.Type) error { return shapeOf(t).verdicts[identify]() }

func (why purpose) allows(s *shape) bool { return s.verdicts[why]() == nil }

func (why purpose) check(s *shape, path []string, seen map[*shape]bool) error {
	if seen[s] || why.formOf(s) != byKind || why == salvage && s.keepsSomeFields() {
		return nil
	}
	seen[s] = true
	if s.refused[why] {
		return why.refusal(s.typ, path)
	}
	for _, inner := range [...]*shape{s.key, s.elem} {
		if inner == nil {
			continue
		}
		if err := why.check(inner, path, seen); err != nil {
			return err
		}
	}
	for _, f := range s.fields {
		if err := why.check(f.shape, append(path, f.name), seen); err != nil {
			return err
		}
	}
	// A tag hides a mutex from a result, which is the body's own. An argument is shared.
	for _, f := range s.byName {
		if !f.isLock || why == store {
			continue
		}
		if err := why.check(f.shape, append(path, f.name), seen); err != nil {
			return err
		}
	}
	return nil
}

// keepsSomeFields reports whether salvage takes those fields of a struct that it
// can. Any other struct is taken whole or not at all, which keeps the codec out of
// a connection or a request that an error points to.
func (s *shape) keepsSomeFields() bool {
	return s.kind == reflect.Struct && !s.guarded && (s.form == asMessage || reflect.PointerTo(s.typ).Implements(errorType))
}

// refuses looks at t alone, and not at the types that it contains.
func (why purpose) refuses(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Func, reflect.Chan, reflect.UnsafePointer:
		return true
	case reflect.Uintptr:
		return why != salvage || !t.Implements(errorType) // as syscall.Errno does
	case reflect.Interface:
		return why == store || t.NumMethod() > 0 && (why != salvage || t != errorType)
	case reflect.Map:
		return t.Key().Kind() == reflect.Pointer
	case reflect.Struct:
		// These mean something only where they are, or change under a reader.
		switch t.PkgPath() {
		case "sync", "sync/atomic", "weak", "time":
			return true
		case "unique":
			return why != identify
		}
	}
	return false
}

func (why purpose) refusal(t reflect.Type, path []string) error {
	verb := "stored"
	if why == identify {
		verb = "compared"
	}
	if len(path) == 0 {
		return fmt.Errorf("type %s cannot be %s", t, verb)
	}
	return fmt.Errorf("field %s has type %s, which cannot be %s", strings.Join(path, "."), t, verb)
}

func unstorable(typeName string) error {
	return fmt.Errorf("a value of type %s cannot be stored", typeName)
}

func (why purpose) formOf(s *shape) form {
	switch {
	case s.form == asBinary && why == identify:
		return byKind // a marshaler that left something out would make two requests one
	case s.form == asMessage && why == salvage:
		return byKind // a method that returns a gRPC status need not link Messages
	}
	return s.form
}
