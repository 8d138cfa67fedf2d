package codec

import (
	"fmt"
	"reflect"
	"strings"
)

// A purpose is what a value is taken apart for.
type purpose uint8

const (
	store      purpose = iota // to be restored exactly
	identify                  // to be hashed
	storeError                // an error: to be restored without the fields that cannot be

	purposes
)

// Storable returns an error, naming the field, unless every value of type t
// can be stored and restored.
func Storable(t reflect.Type) error { return shapeOf(t).checks[store]() }

// Comparable returns an error, naming the field, unless values of type t can
// be fingerprinted. What an empty interface holds is only known from a value.
func Comparable(t reflect.Type) error { return shapeOf(t).checks[identify]() }

func (why purpose) allows(s *shape) bool { return s.checks[why]() == nil }

func (why purpose) check(s *shape, path []string, seen map[*shape]bool) error {
	if seen[s] || why.formOf(s) != byKind || why == storeError && s.keepsSomeFields() {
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
	// A result may have a tagged mutex, since only the body knows that value yet. An
	// argument may not: other goroutines may be writing the fields that the mutex guards.
	for _, f := range s.byName {
		if !f.isMutex || why == store {
			continue
		}
		if err := why.check(f.shape, append(path, f.name), seen); err != nil {
			return err
		}
	}
	return nil
}

// keepsSomeFields reports whether storeError takes those fields of a struct that it
// can. Any other struct is taken whole or not at all, which keeps the codec out of
// a connection or a request that an error points to.
func (s *shape) keepsSomeFields() bool {
	return s.kind == reflect.Struct && !s.hasMutex && (s.form == asMessage || reflect.PointerTo(s.typ).Implements(errorType))
}

// refuses looks at t alone, and not at the types that it contains.
func (why purpose) refuses(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Func, reflect.Chan, reflect.UnsafePointer:
		return true
	case reflect.Uintptr:
		return why != storeError || !t.Implements(errorType) // as syscall.Errno does
	case reflect.Interface:
		return why == store || t.NumMethod() > 0 && (why != storeError || t != errorType)
	case reflect.Map:
		return t.Key().Kind() == reflect.Pointer
	case reflect.Struct:
		// Values of these packages must not be copied, or change while they are read.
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
		return byKind // a marshaler that left something out would give two requests one fingerprint
	case s.form == asMessage && why == storeError:
		return byKind // a method that returns a gRPC status need not link Messages
	}
	return s.form
}
