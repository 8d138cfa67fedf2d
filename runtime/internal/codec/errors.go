package codec

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/errtree"
)

// maxErrorLen leaves room in a record for the results.
const maxErrorLen = driver.MaxResultLen / 2

// encodeError never fails: it leaves out what does not fit.
func encodeError(err error) []byte {
	for _, d := range [...]detail{{maxErrorLen, true}, {briefTextLen, true}, {briefTextLen, false}} {
		e := Codec{}.newEncoder(storeError, maxErrorLen)
		e.error(err, d)
		nodes, failure := e.result()
		e.recycle()
		if failure == nil {
			return nodes
		}
	}
	return encodeError(errors.New(cut(errtree.Text(err), maxErrorLen/2)))
}

// A detail says how much of an error is stored.
type detail struct {
	innerTextLen int // the most of each error's text but the outermost
	withValues   bool
}

// briefTextLen is enough to tell one variable from another.
const briefTextLen = 256

// cut returns at most n bytes of text, and no part of a character.
func cut(text string, n int) string {
	if len(text) <= n {
		return text
	}
	return strings.ToValidUTF8(text[:n], "")
}

// error writes err as [readError] reads it.
func (e *encoder) error(err error, d detail) {
	e.depth++
	defer func() { e.depth-- }()
	if e.depth > maxDepth {
		e.fail(errTooDeep)
	}
	if e.err != nil {
		return
	}
	name, value, inner, wrapped := takeApart(err, d.withValues)
	textLen := d.innerTextLen
	if e.depth == 1 {
		textLen = maxErrorLen / 2
	}
	put(e, kindError, name, cut(errtree.Text(err), textLen), 3)
	put(e, kindText, "", value, 0)
	for _, list := range [...][]error{inner[:wrapped], inner[wrapped:]} {
		put(e, kindList, "", "", len(list))
		for _, err := range list {
			e.error(err, d)
		}
	}
}

// takeApart returns the parts of a [storedError].
//
//nolint:errorlint // each error of a chain is taken by itself
func takeApart(err error, withValue bool) (name, value string, inner []error, wrapped int) {
	if replayed, ok := err.(*storedError); ok { // a nested call's, which the body has passed on
		if withValue {
			value = replayed.value
		}
		return replayed.typeName, value, replayed.innerErrors(nil), replayed.wrapped
	}
	inner = errtree.Wrapped(err)
	wrapped = len(inner)
	noteType(reflect.TypeOf(err))
	if withValue {
		value = encodeFields(err, func(field error) int {
			i := slices.IndexFunc(inner, func(known error) bool { return errtree.Try(func() bool { return known == field }) })
			if i < 0 {
				i, inner = len(inner), append(inner, field)
			}
			return i
		})
	}
	return typeName(reflect.TypeOf(err)), value, inner, wrapped
}

// encodeFields returns the nodes of an error's own value, or "" if it has none to store.
func encodeFields(err error, indexOf func(error) int) string {
	t := reflect.TypeOf(err)
	if path := pointee(t).PkgPath(); path == "errors" || path == "fmt" || !storeError.allows(shapeOf(t)) {
		return "" // errors of the packages errors and fmt have nothing but a text and what they wrap
	}
	return errtree.Try(func() string {
		e := Codec{}.newEncoder(storeError, maxErrorLen)
		defer e.recycle()
		e.indexOf = indexOf
		e.root(err)
		if e.err != nil {
			return ""
		}
		return string(e.out)
	})
}

func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// typeName is the same in every program that has the type.
func typeName(t reflect.Type) string { return pointee(t).PkgPath() + " " + t.String() }
