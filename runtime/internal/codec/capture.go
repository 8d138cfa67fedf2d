package codec

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

var errNoMessages = errors.New("a protobuf message was found where its type does not show one")

// A walker takes addressable values apart.
type walker struct {
	purpose
	messages Messages
	pointers []reflect.Value // those that lead to the current value
	depth    int
	followed int // pointers, each as often as it was reached
}

func (w *walker) capture(v reflect.Value) (node, error) {
	if w.depth++; w.depth > maxDepth {
		return node{}, fmt.Errorf("a value is nested more than %d deep", maxDepth)
	}
	defer func() { w.depth-- }()

	t := v.Type()
	form := w.formOf(t)
	switch {
	case form != byKind:
		return w.captureWhole(form, v)
	case t.Kind() != reflect.Struct && t.Kind() != reflect.Array && v.IsZero():
		return node{kind: kindZero}, nil
	case t.Kind() == reflect.Interface && t.NumMethod() == 0:
		held, err := w.capture(shallowCopy(v.Elem()))
		return node{kind: kindOpaque, data: v.Elem().Type().String(), kids: []node{held}}, err
	case w.refuses(t) && w.purpose == identify:
		return node{}, w.refusal(t, nil)
	case w.refuses(t):
		// An argument may hold such things, as long as the call leaves them be.
		return opaque(t), nil
	}
	switch t.Kind() {
	case reflect.Pointer:
		return w.capturePointer(v)
	case reflect.Struct:
		return w.captureStruct(v)
	case reflect.Slice, reflect.Array:
		return w.captureList(v)
	case reflect.Map:
		return w.captureMap(v)
	default:
		return captureScalar(v), nil
	}
}

func opaque(t reflect.Type) node { return node{kind: kindOpaque, data: t.String()} }

func captureScalar(v reflect.Value) node {
	switch {
	case v.CanInt():
		return node{kind: kindInteger, data: strconv.FormatInt(v.Int(), 10)}
	case v.CanUint():
		return node{kind: kindInteger, data: strconv.FormatUint(v.Uint(), 10)}
	case v.CanFloat():
		return node{kind: kindFloat, data: strconv.FormatFloat(v.Float(), 'g', -1, 64)}
	case v.CanComplex():
		return node{kind: kindComplex, data: strconv.FormatComplex(v.Complex(), 'g', -1, 128)}
	case v.Kind() == reflect.Bool:
		return node{kind: kindBool}
	default:
		return node{kind: kindText, data: v.String()}
	}
}

func (w *walker) captureWhole(f form, v reflect.Value) (node, error) {
	if f == asTime {
		t := v.Convert(timeType).Interface().(time.Time)
		return w.captureTime(t), nil
	}
	if f == asBinary {
		if v.IsZero() {
			return node{kind: kindZero}, nil
		}
		value := v.Addr().Interface().(binaryValue)
		data, err := value.MarshalBinary()
		return node{kind: kindBinary, data: string(data)}, err
	}
	if w.messages == nil {
		return node{}, errNoMessages
	}
	data, err := w.messages.Marshal(v.Addr().Interface())
	return node{kind: kindMessage, data: string(data)}, err
}

func (w *walker) capturePointer(v reflect.Value) (node, error) {
	if w.followed++; w.followed > maxPointers {
		return node{}, fmt.Errorf("a value leads through more than %d pointers", maxPointers)
	}
	if depth := slices.IndexFunc(w.pointers, v.Equal); depth >= 0 {
		return node{kind: kindCycle, data: strconv.Itoa(depth)}, nil
	}
	w.pointers = append(w.pointers, v)
	target, err := w.capture(v.Elem())
	w.pointers = w.pointers[:len(w.pointers)-1]
	return node{kind: kindPointer, kids: []node{target}, at: v.UnsafePointer()}, err
}

func (w *walker) captureStruct(v reflect.Value) (node, error) {
	t := v.Type()
	// A struct that is not plain data may be a handle, such as a *sql.DB, whose
	// insides other goroutines are changing.
	handle := w.purpose == store && Storable(t) != nil && Comparable(t) != nil

	n := node{kind: kindStruct, kids: make([]node, 0, t.NumField())}
	for i := range t.NumField() {
		f := t.Field(i)
		if f.Name == "_" {
			continue
		}
		kid, err := opaque(f.Type), error(nil)
		if !handle || f.IsExported() || f.Anonymous {
			kid, err = w.capture(field(v, i))
		}
		if err != nil {
			return node{}, err
		}
		if w.purpose == store || kid.kind != kindZero {
			kid.name = f.Name
			n.kids = append(n.kids, kid)
		}
	}
	if w.purpose == identify {
		slices.SortFunc(n.kids, byName)
	}
	return w.collapse(n), nil
}

func (w *walker) captureList(v reflect.Value) (node, error) {
	n := node{kind: kindList}
	if v.Kind() == reflect.Slice {
		n.at = v.UnsafePointer()
		if v.Type().Elem().Kind() == reflect.Uint8 {
			n.kind, n.data = kindText, string(v.Bytes())
			return w.collapse(n), nil
		}
	} else if w.purpose == identify && v.IsZero() {
		return node{kind: kindZero}, nil
	}
	n.kids = make([]node, v.Len())
	for i := range n.kids {
		var err error
		if n.kids[i], err = w.capture(v.Index(i)); err != nil {
			return node{}, err
		}
	}
	return w.collapse(n), nil
}

func (w *walker) captureMap(v reflect.Value) (node, error) {
	n := node{kind: kindMap, at: v.UnsafePointer(), kids: make([]node, 0, v.Len())}
	for k, e := range v.Seq2() {
		key, err := w.capture(shallowCopy(k))
		if err != nil {
			return node{}, err
		}
		entry, err := w.capture(shallowCopy(e))
		if err != nil {
			return node{}, err
		}
		if _, found := key.firstOpaque(); found && w.purpose == store {
			entry = node{kind: kindOpaque, data: v.Type().String(), kids: []node{entry}}
		}
		entry.name = string(key.appendTo(nil))
		n.kids = append(n.kids, entry)
	}
	slices.SortFunc(n.kids, byName)
	return w.collapse(n), nil
}

// collapse makes empty and nil the same request: decoders differ on which they
// produce.
func (w *walker) collapse(n node) node {
	if w.purpose == identify && n.data == "" && len(n.kids) == 0 {
		return node{kind: kindZero}
	}
	return n
}

func byName(a, b node) int { return strings.Compare(a.name, b.name) }
