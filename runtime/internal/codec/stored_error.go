package codec

import (
	"reflect"
	"slices"

	"github.com/lockgen/lockgen/runtime/internal/errtree"
)

// A storedError stands for an error that a body returned, perhaps in another process.
// The comments here call that error the original.
type storedError struct {
	typeName, text string
	value          string         // from encodeFields
	inner          []*storedError // those that it wraps, and then those in its other fields
	wrapped        int
}

func readError(r *reader, depth int) *storedError {
	n := r.next()
	if n.kind != kindError || depth > maxDepth {
		r.rest, r.damaged = "", true
	}
	e := &storedError{typeName: n.name, text: n.data, value: r.next().data}
	e.wrapped = r.next().children
	for range e.wrapped {
		e.inner = append(e.inner, readError(r, depth+1))
	}
	for range r.next().children {
		e.inner = append(e.inner, readError(r, depth+1))
	}
	return e
}

// outermost returns what the caller gets for e. That is a value of the original's
// own type if the type is registered, since frameworks and gRPC look at the
// outermost error without errors.As. For any other type e is the better answer:
// unlike a new value, it matches the variable that the original may have been.
func (e *storedError) outermost() error {
	samples := registered(e.typeName)
	if i := slices.IndexFunc(samples, e.standsFor); i >= 0 {
		return samples[i]
	}
	if len(samples) > 0 {
		if err := e.rebuild(reflect.TypeOf(samples[0]), nil); err != nil && len(errtree.Wrapped(err)) == e.wrapped {
			return err
		}
	}
	return e
}

func (e *storedError) Error() string { return e.text }

func (e *storedError) Unwrap() []error { return e.innerErrors(nil)[:e.wrapped] }

// innerErrors puts target, which may be nil, or a registered variable in the place of
// each error that stands for it. A method may compare its fields with ==.
func (e *storedError) innerErrors(target error) []error {
	errs := make([]error, len(e.inner))
	for i, inner := range e.inner {
		errs[i] = inner
		candidates := append(registered(inner.typeName), target)
		if j := slices.IndexFunc(candidates, inner.standsFor); j >= 0 && inner.inner == nil {
			errs[i] = candidates[j]
		}
	}
	return errs
}

// Is matches the variable that the original was, and what its Is method matched.
func (e *storedError) Is(target error) bool {
	if e.standsFor(target) {
		return true
	}
	first, ok := e.rebuild(e.findType(reflect.TypeOf(target)), target).(interface{ Is(error) bool })
	return ok && errtree.Try(func() bool { return first.Is(target) })
}

// As gives a new value of the original's type.
func (e *storedError) As(target any) bool {
	v := reflect.ValueOf(target).Elem()
	first := e.rebuild(e.findType(v.Type()), nil)
	if first != nil && reflect.TypeOf(first).AssignableTo(v.Type()) {
		v.Set(reflect.ValueOf(first))
		return true
	}
	custom, ok := first.(interface{ As(any) bool })
	return ok && errtree.Try(func() bool { return custom.As(target) })
}

// standsFor reports whether the original had the type, text and fields of err.
// Nothing else tells a variable of one process from that of another.
func (e *storedError) standsFor(err error) bool {
	if err == nil || typeName(reflect.TypeOf(err)) != e.typeName || errtree.Text(err) != e.text {
		return false
	}
	first, anyIndex := e.rebuild(reflect.TypeOf(err), nil), func(error) int { return 0 }
	return first == nil || encodeFields(first, anyIndex) == encodeFields(err, anyIndex)
}

// findType returns the original's type if it is hint or known to this process, or nil.
func (e *storedError) findType(hint reflect.Type) reflect.Type {
	if typeName(hint) == e.typeName {
		return hint
	}
	return knownType(e.typeName)
}

// rebuild returns the original as a value of type t, which may be nil. It returns
// nil unless the fields that were stored give the same text.
func (e *storedError) rebuild(t reflect.Type, target error) error {
	if t == nil || e.value == "" {
		return nil
	}
	return errtree.Try(func() error {
		d, v := decoder{reader: reader{rest: e.value}, purpose: storeError, inner: e.innerErrors(target)}, reflect.New(t).Elem()
		err := d.value(d.next(), v, shapeOf(t))
		if err != nil || d.lost != nil || errtree.Text(v.Interface().(error)) != e.text {
			return nil
		}
		return v.Interface().(error)
	})
}
