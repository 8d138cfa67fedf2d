package codec

import (
	"encoding"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"
)

// A shape is what the codec knows of a type. It is worked out once.
type shape struct {
	typ       reflect.Type
	kind      reflect.Kind
	form      form
	key, elem *shape

	fields   []field // of a struct, as declared, without the blank and the tagged ones
	byName   []field // sorted, with the tagged ones
	hasMutex bool    // the struct has a mutex, so other goroutines may be writing its fields

	// equal calls the type's own Equal or Cmp method, and is nil if it has none.
	equal func(a, b reflect.Value) bool

	refused [purposes]bool         // the type itself is refused, whatever it contains
	checks  [purposes]func() error // why the type, or one that it contains, is refused
}

type field struct {
	*shape
	name               string
	index              int
	exported, embedded bool
	tagged             bool // lock:"-"
	isMutex            bool
	notInJSON          bool
}

// of returns the field of an addressable struct, free to read and write even if
// it is unexported.
func (f *field) of(v reflect.Value) reflect.Value {
	value := v.Field(f.index)
	if f.exported {
		return value
	}
	return reflect.NewAt(f.typ, value.Addr().UnsafePointer()).Elem()
}

// field returns the field of that name, or nil.
func (s *shape) field(name string) *field {
	i, found := slices.BinarySearchFunc(s.byName, name, func(f field, name string) int { return strings.Compare(f.name, name) })
	if !found {
		return nil
	}
	return &s.byName[i]
}

func (s *shape) isBytes() bool { return s.kind == reflect.Slice && s.elem.kind == reflect.Uint8 }

// hasOnlyPrivateFields reports whether a struct has no exported or embedded field.
func (s *shape) hasOnlyPrivateFields() bool {
	return !slices.ContainsFunc(s.byName, func(f field) bool { return f.exported || f.embedded })
}

var (
	shapes    sync.Map // reflect.Type to *shape
	shapesMu  sync.Mutex
	anyType   = reflect.TypeFor[any]()
	errorType = reflect.TypeFor[error]()
	timeType  = reflect.TypeFor[time.Time]()
)

func shapeOf(t reflect.Type) *shape {
	if s, ok := shapes.Load(t); ok {
		return s.(*shape)
	}
	shapesMu.Lock()
	defer shapesMu.Unlock()
	// Types may contain one another, so no shape is published until all are complete.
	drafts := map[reflect.Type]*shape{}
	s := draftShape(t, drafts)
	for t, draft := range drafts {
		shapes.Store(t, draft)
	}
	return s
}

func draftShape(t reflect.Type, drafts map[reflect.Type]*shape) *shape {
	if s, ok := shapes.Load(t); ok {
		return s.(*shape)
	}
	if s := drafts[t]; s != nil {
		return s
	}
	s := &shape{typ: t, kind: t.Kind(), equal: equalMethod(t)}
	drafts[t] = s
	switch s.kind {
	case reflect.Map:
		s.key, s.elem = draftShape(t.Key(), drafts), draftShape(t.Elem(), drafts)
	case reflect.Pointer, reflect.Slice, reflect.Array:
		s.elem = draftShape(t.Elem(), drafts)
	case reflect.Struct:
		s.draftFields(drafts)
		s.form = s.structForm()
	}
	for why := range purposes {
		s.refused[why] = why.refuses(t)
		s.checks[why] = sync.OnceValue(func() error { return why.check(s, nil, map[*shape]bool{}) })
	}
	return s
}

func (s *shape) draftFields(drafts map[reflect.Type]*shape) {
	for i := range s.typ.NumField() {
		declared := s.typ.Field(i)
		if declared.Name == "_" {
			continue
		}
		f := field{
			shape: draftShape(declared.Type, drafts), name: declared.Name, index: i,
			exported: declared.IsExported(), embedded: declared.Anonymous,
			tagged: declared.Tag.Get("lock") == "-", notInJSON: declared.Tag.Get("json") == "-",
			isMutex: isMutex(declared, nil),
		}
		s.hasMutex = s.hasMutex || f.isMutex
		s.byName = append(s.byName, f)
		if !f.tagged {
			s.fields = append(s.fields, f)
		}
	}
	slices.SortFunc(s.byName, func(a, b field) int { return strings.Compare(a.name, b.name) })
}

// isMutex reports whether a field is a mutex that may guard the fields beside it:
// one of package sync, or a struct that contains one and is embedded or can be locked.
func isMutex(f reflect.StructField, enclosing []reflect.Type) bool {
	t := f.Type
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	locker := reflect.TypeFor[sync.Locker]()
	canLock := t.Implements(locker) || reflect.PointerTo(t).Implements(locker)
	if t.PkgPath() == "sync" {
		return canLock
	}
	if t.Kind() != reflect.Struct || !canLock && !f.Anonymous || slices.Contains(enclosing, t) {
		return false
	}
	for i := range t.NumField() {
		if isMutex(t.Field(i), append(enclosing, t)) {
			return true
		}
	}
	return false
}

// equalMethod looks for Equal(T) bool or Cmp(T) int, with T or *T on either side.
// A method that is promoted from an embedded field takes that field's type.
func equalMethod(t reflect.Type) func(a, b reflect.Value) bool {
	pointer := reflect.PointerTo(t)
	fits := func(m reflect.Method, result reflect.Kind) bool {
		return m.Type.NumIn() == 2 && (m.Type.In(1) == t || m.Type.In(1) == pointer) && !m.Type.IsVariadic() &&
			m.Type.NumOut() == 1 && m.Type.Out(0).Kind() == result
	}
	call := func(m reflect.Method, a, b reflect.Value) reflect.Value {
		if m.Type.In(1) == pointer {
			b = b.Addr()
		}
		return m.Func.Call([]reflect.Value{a.Addr(), b})[0]
	}
	// The names must be constants here, or the linker keeps every method of the program.
	if m, ok := pointer.MethodByName("Equal"); ok && fits(m, reflect.Bool) {
		return func(a, b reflect.Value) bool { return call(m, a, b).Bool() }
	}
	if m, ok := pointer.MethodByName("Cmp"); ok && fits(m, reflect.Int) {
		return func(a, b reflect.Value) bool { return call(m, a, b).Int() == 0 }
	}
	return nil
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

// structForm does not go by methods alone: a method that is promoted from an
// embedded field would marshal only that field.
func (s *shape) structForm() form {
	pointer := reflect.PointerTo(s.typ)
	_, isMessage := pointer.MethodByName("ProtoReflect")
	switch {
	case s.typ.ConvertibleTo(timeType):
		return asTime
	case isMessage && s.field("sizeCache") != nil:
		return asMessage
	case s.hasOnlyPrivateFields() && pointer.Implements(reflect.TypeFor[binaryValue]()):
		return asBinary
	}
	return byKind
}
