package codec

import (
	"encoding"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"time"
)

// A purpose is what a value is taken apart for.
type purpose uint8

const (
	store    purpose = iota // to be restored exactly
	identify                // to be hashed
)

// Storable returns an error, naming the field, unless every value of type t
// can be stored and restored.
func Storable(t reflect.Type) error { return verdict(t, store) }

// Comparable returns an error, naming the field, unless values of type t can
// be fingerprinted. What an empty interface holds is only known from a value.
func Comparable(t reflect.Type) error { return verdict(t, identify) }

type question struct {
	reflect.Type
	purpose
}

var verdicts sync.Map // question to error

func verdict(t reflect.Type, why purpose) error {
	cached, ok := verdicts.Load(question{t, why})
	if !ok {
		cached = why.check(t, nil, map[reflect.Type]bool{})
		verdicts.Store(question{t, why}, cached)
	}
	err, _ := cached.(error)
	return err
}

func (why purpose) check(t reflect.Type, path []string, seen map[reflect.Type]bool) error {
	if seen[t] || why.formOf(t) != byKind {
		return nil
	}
	seen[t] = true
	if why.refuses(t) {
		return why.refusal(t, path)
	}
	switch t.Kind() {
	case reflect.Map:
		if err := why.check(t.Key(), path, seen); err != nil {
			return err
		}
		return why.check(t.Elem(), path, seen)
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return why.check(t.Elem(), path, seen)
	case reflect.Struct:
		for i := range t.NumField() {
			f := t.Field(i)
			if f.Name == "_" {
				continue
			}
			if err := why.check(f.Type, append(path, f.Name), seen); err != nil {
				return err
			}
		}
	}
	return nil
}

// refuses looks at t alone, and not at the types that it contains.
func (why purpose) refuses(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Func, reflect.Chan, reflect.Uintptr, reflect.UnsafePointer:
		return true
	case reflect.Interface:
		return why == store || t.NumMethod() > 0
	case reflect.Map:
		return t.Key().Kind() == reflect.Pointer
	case reflect.Struct:
		// These mean something only where they are, or change under a reader.
		switch t.PkgPath() {
		case "sync", "sync/atomic", "weak", "time":
			return true
		case "unique":
			return why == store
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

// A form is the way in which a type is taken apart.
type form uint8

const (
	byKind form = iota
	asTime
	asMessage
	asBinary
)

type binaryValue interface {
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

var (
	timeType = reflect.TypeFor[time.Time]()
	forms    sync.Map // struct type to form
)

func (why purpose) formOf(t reflect.Type) form {
	if t.Kind() != reflect.Struct {
		return byKind
	}
	cached, ok := forms.Load(t)
	if !ok {
		cached = structForm(t)
		forms.Store(t, cached)
	}
	f, _ := cached.(form)
	if f == asBinary && why == identify {
		// A marshaler that left something out would make two requests one.
		return byKind
	}
	return f
}

// structForm is wary of methods: one that is promoted from an embedded field
// speaks for that field alone.
func structForm(t reflect.Type) form {
	if t.ConvertibleTo(timeType) {
		return asTime
	}
	sealed, generated := true, false
	for i := range t.NumField() {
		f := t.Field(i)
		sealed = sealed && !f.IsExported() && !f.Anonymous
		generated = generated || f.Name == "sizeCache"
	}
	pointer := reflect.PointerTo(t)
	if _, ok := pointer.MethodByName("ProtoReflect"); ok && generated {
		return asMessage
	}
	if sealed && pointer.Implements(reflect.TypeFor[binaryValue]()) {
		return asBinary
	}
	return byKind
}
