// Package codec stores the outcome of a call so that it can be replayed, and
// hashes a request so that a repeat can be recognised.
//
// It reads Go values field by field, unexported ones too, and ignores struct
// tags and text marshalers: those describe what a type shows to the world,
// which is often less than it holds.
//
// Package storable applies the rules of [Storable] and [Comparable] at
// generation. A change to one needs the same change to the other.
package codec

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"reflect"
	"strconv"
)

// version heads every fingerprint and stored outcome.
const version = 1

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
}

// Fingerprint hashes the values that identify a request. Fields count by name
// and zero fields not at all, so a struct may gain optional fields, or have
// them reordered, without changing the fingerprints of old requests.
func (c Codec) Fingerprint(values []any) ([]byte, error) {
	tree, err := c.captureAll(identify, values)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(tree.appendTo(nil))
	return append([]byte{version}, sum[:]...), nil
}

// A Snapshot is a copy of a call's arguments from before the call.
type Snapshot struct {
	arguments []any
	before    node
}

// Snapshot copies what a call could change through its arguments.
func (c Codec) Snapshot(arguments []any) (Snapshot, error) {
	before, err := c.captureAll(store, arguments)
	return Snapshot{arguments, before}, err
}

// Encode stores the values that results point to, and the parts of the
// arguments that have changed since the snapshot.
func (c Codec) Encode(results []any, since Snapshot) ([]byte, error) {
	values, err := c.captureAll(store, results)
	if err != nil {
		return nil, err
	}
	after, err := c.captureAll(store, since.arguments)
	if err != nil {
		return nil, err
	}
	changes, _ := diff(since.before, after)
	outcome := node{kind: kindList, kids: []node{values, changes}}
	if typeName, found := outcome.firstOpaque(); found {
		return nil, fmt.Errorf("a value of type %s cannot be stored", typeName)
	}
	return outcome.appendTo([]byte{version}), nil
}

// Decode fills in what results point to, and repeats the stored changes to the
// arguments. After an error both may be written in part.
func (c Codec) Decode(data []byte, results, arguments []any) error {
	if len(data) == 0 || data[0] != version {
		return errors.New("the result was stored in a format that this version cannot read")
	}
	outcome, err := parse(string(data[1:]))
	if err != nil {
		return err
	}
	if len(outcome.kids) != 2 {
		return errDamaged
	}
	values, changes := outcome.kids[0].kids, outcome.kids[1].kids
	if len(values) != len(results) {
		return fmt.Errorf("%d results were stored, but the method has %d", len(values), len(results))
	}
	r := restorer{messages: c.Messages}
	for i, value := range values {
		if err := r.follow(value, reflect.ValueOf(results[i])); err != nil {
			return err
		}
	}
	for _, change := range changes {
		i, err := index(change.name, len(arguments))
		if err != nil {
			return err
		}
		if err := r.restore(change, addressable(arguments[i])); err != nil {
			return err
		}
	}
	return nil
}

func (c Codec) captureAll(why purpose, values []any) (node, error) {
	w := walker{purpose: why, messages: c.Messages}
	all := node{kind: kindList, kids: make([]node, len(values))}
	for i, value := range values {
		var err error
		if all.kids[i], err = w.capture(addressable(value)); err != nil {
			return node{}, err
		}
	}
	return all, nil
}

// addressable returns a shallow copy of value.
func addressable(value any) reflect.Value {
	if value == nil {
		return reflect.New(reflect.TypeFor[any]()).Elem()
	}
	return shallowCopy(reflect.ValueOf(value))
}

func shallowCopy(v reflect.Value) reflect.Value {
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	return copied
}

// field returns a field of an addressable struct, free to read and write even
// if it is unexported.
func field(v reflect.Value, i int) reflect.Value {
	f := v.Field(i)
	return reflect.NewAt(f.Type(), f.Addr().UnsafePointer()).Elem()
}

func index(name string, length int) (int, error) {
	i, err := strconv.Atoi(name)
	if err != nil || i < 0 || i >= length {
		return 0, fmt.Errorf("the first call wrote to element %s, and this call has only %d", name, length)
	}
	return i, nil
}
