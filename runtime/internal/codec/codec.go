// Package codec stores the outcome of a call so that it can be replayed, and
// hashes a request so that a repeat can be recognised.
//
// It reads Go values field by field, unexported ones too, and ignores text
// marshalers and every struct tag but lock:"-": those describe what a type shows
// to others, which is often less than it holds.
//
// Package storable applies the rules of [Storable] and [Comparable] at
// generation. A change to one needs the same change to the other.
package codec

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A stored outcome is a version and then a list of the results, the changes to the
// arguments, and the error if there is one. It takes the lowest version that can
// hold it, so that an older process replays it if that process can do so correctly.
const (
	versionPlain = 1 // results alone; the first release also stored changes, without what they replaced
	versionFull  = 2 // adds kindChange, kindJSON and kindError
)

// Messages encodes protobuf messages, so that this package need not link the
// protobuf library.
type Messages interface {
	// Marshal gives equal bytes for equal messages.
	Marshal(message any) ([]byte, error)
	Unmarshal(data []byte, message any) error
}

// A Codec reads and restores values. Messages may be nil if they hold none.
type Codec struct {
	Messages Messages
	JSON     bool // Encode stores results as JSON
}

// An Outcome is what a call gave to its caller.
type Outcome struct {
	Results []any    // pointers to them
	Before  Snapshot // of the arguments, which the call may have changed since
	Err     error
}

// Encode stores an outcome in at most [driver.MaxResultLen] bytes.
func (c Codec) Encode(o Outcome) (data []byte, err error) {
	defer recoverAs(&err)
	changes, err := o.Before.changes(c)
	if err != nil {
		return nil, err
	}
	e := c.newEncoder(store, driver.MaxResultLen)
	defer e.recycle()
	version, parts := byte(versionPlain), 2
	if o.Err != nil {
		parts++
	}
	if o.Err != nil || changes != nil || c.JSON {
		version = versionFull
	}
	e.out = append(e.out, version)
	put(e, kindList, "", "", parts)
	put(e, kindList, "", "", len(o.Results))
	for _, result := range o.Results {
		if c.JSON {
			e.json("", addressable(result))
		} else {
			e.root(result)
		}
	}
	if changes == nil {
		put(e, kindList, "", "", 0)
	}
	e.splice(changes)
	if e.opaques > 0 {
		e.fail(unstorable(e.lastOpaque))
	}
	if o.Err != nil {
		e.splice(encodeError(o.Err))
	}
	return e.result()
}

// An Argument is one that a replay may write through.
type Argument struct {
	Value any

	// AsFound reports that the argument is known to equal the first call's. Without
	// that, a change of versionPlain is repeated only in a place that is zero.
	AsFound func() bool
}

// Decode fills in what results point to, and repeats each stored change to the
// arguments whose place still holds what the first call found there. After an
// error both may be written in part.
func (c Codec) Decode(data []byte, results []any, arguments []Argument) (err error) {
	defer recoverAs(&err)
	d := decoder{purpose: store, messages: c.Messages}
	d.reader, err = openOutcome(data)
	if err != nil {
		return err
	}
	if err := d.results(results); err != nil {
		return err
	}
	return d.changes(arguments)
}

// DecodeError returns the error of a stored outcome, or nil if it has none that
// can be read.
func DecodeError(data []byte) error {
	r, err := openOutcome(data)
	if err != nil {
		return nil
	}
	r.skip(r.next()) // the results
	r.skip(r.next()) // the changes
	stored := readError(&r, 0)
	if r.damaged {
		return nil
	}
	return stored.outermost()
}

// openOutcome returns a reader that is positioned at the outcome's results.
func openOutcome(data []byte) (reader, error) {
	if len(data) == 0 || data[0] != versionPlain && data[0] != versionFull {
		return reader{}, errors.New("the result was stored in a format that this version cannot read")
	}
	r := reader{rest: string(data[1:])}
	root := r.next()
	if root.children < 2 {
		return reader{}, errDamaged
	}
	return r, nil
}

// Annotate returns a stored outcome with a note in it, which no version of Decode
// looks at.
func Annotate(data []byte, note string) []byte {
	r := reader{rest: string(data[1:])}
	root := r.next()
	return append(appendNode([]byte{data[0]}, root.kind, "", note, root.children), r.rest...)
}

// Annotation returns the note that [Annotate] added, or "".
func Annotation(data []byte) string {
	const noteLength = 3 // its offset, after the version, the kind and the empty name
	if len(data) <= noteLength || data[noteLength] == 0 {
		return "" // without a copy of data
	}
	r := reader{rest: string(data[1:])}
	return r.next().data
}

// recoverAs turns a panic, such as one in a user's marshaler, into an error.
func recoverAs(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("a method of a stored value panicked: %v", p)
	}
}

// addressable returns a shallow copy of value.
func addressable(value any) reflect.Value {
	if value == nil {
		return reflect.New(anyType).Elem()
	}
	return shallowCopy(reflect.ValueOf(value))
}

func shallowCopy(v reflect.Value) reflect.Value {
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	return copied
}
