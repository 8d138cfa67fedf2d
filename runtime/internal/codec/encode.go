package codec

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unsafe"

	"github.com/lockgen/lockgen/runtime/driver"
)

var (
	errNoMessages = errors.New("a protobuf message was found where its type does not show one")
	errTooDeep    = fmt.Errorf("a value is nested more than %d deep", maxDepth)
)

// An encoder writes addressable values as nodes.
type encoder struct {
	output
	purpose
	messages Messages
	pointers []reflect.Value // those that lead to the current value
	depth    int

	opaques    int // values that cannot be restored
	lastOpaque string

	// For a snapshot.
	isSnapshot bool
	places     []place

	// For identify.
	withTagged bool // read the fields tagged lock:"-" too
	tagged     int  // fields left out for that tag
	foundEqual bool // some value has an Equal or Cmp method
	setAside   bool // put such values in aside, and write kindEqual
	aside      []reflect.Value

	// For storeError: the index under which an error in a field is stored.
	indexOf func(error) int
}

var encoders = sync.Pool{New: func() any { return new(encoder) }}

func (c Codec) newEncoder(why purpose, limit int) *encoder {
	e := encoders.Get().(*encoder)
	e.limit, e.purpose, e.messages = limit, why, c.Messages
	return e
}

// maxRecycledLen keeps one huge argument from staying in memory for as long as small ones come.
const maxRecycledLen = 2 * driver.MaxResultLen

// result returns what e has written, in memory that [encoder.recycle] leaves alone.
func (e *encoder) result() ([]byte, error) {
	switch {
	case e.err != nil:
		return nil, e.err
	case cap(e.out) > maxRecycledLen:
		return e.out, nil
	}
	return slices.Clone(e.out), nil
}

// recycle lets another call use e's memory. Nothing may refer to e.out afterwards.
func (e *encoder) recycle() {
	if cap(e.out) > maxRecycledLen {
		return
	}
	clear(e.visited)
	clear(e.pointers[:cap(e.pointers)])
	clear(e.places)
	*e = encoder{output: output{out: e.out[:0], visited: e.visited}, pointers: e.pointers[:0], places: e.places[:0]}
	encoders.Put(e)
}

// put writes a node without its children, and returns k.
func put[T string | []byte](e *encoder, k kind, name string, data T, children int) kind {
	e.reserve(minNodeLen + len(name) + len(data))
	if e.err == nil {
		// The node goes into the reserved room. Changing only the length avoids a write barrier.
		e.out = e.out[:len(appendNode(e.out, k, name, data, children))]
	}
	return k
}

func (e *encoder) zero(name string) kind { return put(e, kindZero, name, "", 0) }

func (e *encoder) opaque(name string, t reflect.Type, children int) kind {
	e.opaques, e.lastOpaque = e.opaques+1, t.String()
	return put(e, kindOpaque, name, e.lastOpaque, children)
}

func (e *encoder) list(values []any) {
	put(e, kindList, "", "", len(values))
	for _, value := range values {
		e.root(value)
	}
}

func (e *encoder) root(value any) {
	if value == nil {
		e.zero("")
		return
	}
	v := reflect.ValueOf(value)
	s := shapeOf(v.Type())
	if s.kind == reflect.Struct || s.kind == reflect.Array || s.equal != nil {
		v = shallowCopy(v) // only fields and methods need an address
	}
	e.value("", v, s)
}

// value writes v with its children, and returns the kind of its node.
func (e *encoder) value(name string, v reflect.Value, s *shape) kind {
	if e.depth >= maxDepth {
		e.fail(errTooDeep)
	}
	if e.err != nil {
		return kindZero
	}
	e.depth++
	k := e.byRule(name, v, s)
	e.depth--
	return k
}

func (e *encoder) byRule(name string, v reflect.Value, s *shape) kind {
	form := e.formOf(s)
	if e.purpose == identify && s.equal != nil && form == byKind && !s.hasMutex && store.allows(s) {
		e.foundEqual = true
		if e.setAside && !hidesText(v, s, e.messages) {
			e.aside = append(e.aside, v)
			return put(e, kindEqual, name, "", 0)
		}
	}
	switch {
	case s.hasMutex && e.isSnapshot:
		return e.opaque(name, s.typ, 0)
	case s.hasMutex && e.purpose == identify:
		e.fail(cmp.Or(s.checks[identify](), e.refusal(s.typ, nil)))
		return kindZero
	case form != byKind:
		return e.whole(form, name, v)
	case s.kind != reflect.Struct && s.kind != reflect.Array && v.IsZero():
		return e.zero(name)
	case s.kind == reflect.Interface && (s.typ.NumMethod() == 0 || e.purpose == storeError):
		return e.dynamic(name, v, s)
	case s.refused[e.purpose] && e.purpose == identify:
		e.fail(e.refusal(s.typ, nil))
		return kindZero
	case s.refused[e.purpose]:
		// An argument may hold such things, as long as the call does not change them.
		return e.opaque(name, s.typ, 0)
	}
	switch s.kind {
	case reflect.Struct:
		return e.structure(name, v, s)
	case reflect.Array:
		return e.elements(name, v, s)
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.String:
		return e.reference(name, v, s)
	default:
		return e.scalar(name, v)
	}
}

func (e *encoder) scalar(name string, v reflect.Value) kind {
	var buffer [32]byte
	switch {
	case v.CanInt():
		return put(e, kindInteger, name, strconv.AppendInt(buffer[:0], v.Int(), 10), 0)
	case v.CanUint():
		return put(e, kindInteger, name, strconv.AppendUint(buffer[:0], v.Uint(), 10), 0)
	case v.CanFloat():
		return put(e, kindFloat, name, strconv.AppendFloat(buffer[:0], v.Float(), 'g', -1, 64), 0)
	case v.CanComplex():
		return put(e, kindComplex, name, strconv.FormatComplex(v.Complex(), 'g', -1, 128), 0)
	}
	return put(e, kindBool, name, "", 0)
}

// whole writes a time, a protobuf message or a binary marshaler as one node, without
// reading its fields.
func (e *encoder) whole(f form, name string, v reflect.Value) kind {
	k, data, err := kindMessage, []byte(nil), errNoMessages
	switch {
	case f == asTime:
		t := *(*time.Time)(v.Addr().UnsafePointer())
		if t.IsZero() {
			return e.zero(name)
		}
		if e.purpose == identify {
			t = t.UTC()
		}
		var buffer [64]byte
		return put(e, kindTime, name, appendTime(buffer[:0], t), 0)
	case f == asBinary && v.IsZero():
		return e.zero(name)
	case f == asBinary:
		k = kindBinary
		data, err = v.Addr().Interface().(binaryValue).MarshalBinary()
	case e.messages != nil:
		data, err = e.messages.Marshal(v.Addr().Interface())
	}
	e.fail(err)
	return put(e, k, name, data, 0)
}

// dynamic writes what an interface holds.
func (e *encoder) dynamic(name string, v reflect.Value, s *shape) kind {
	switch {
	case e.purpose == storeError && s.typ == errorType:
		return put(e, kindInner, name, strconv.Itoa(e.indexOf(v.Interface().(error))), 0)
	case e.purpose == storeError:
		return e.json(name, v)
	}
	held := shallowCopy(v.Elem())
	e.opaque(name, held.Type(), 1)
	e.value("", held, shapeOf(held.Type()))
	return kindOpaque
}

// reference writes a value whose content others may share.
func (e *encoder) reference(name string, v reflect.Value, s *shape) (k kind) {
	const shortText = 128 // is quicker to write again than to remember
	r := region{shape: s}
	switch s.kind {
	case reflect.String:
		if v.Len() <= shortText {
			return put(e, kindText, name, v.String(), 0)
		}
		r.at, r.length = unsafe.Pointer(unsafe.StringData(v.String())), v.Len()
	case reflect.Slice:
		r.at, r.length = v.UnsafePointer(), v.Len()
	default:
		r.at = v.UnsafePointer()
	}
	if e.isSnapshot && s.kind != reflect.String {
		e.places = append(e.places, place{offset: len(e.out), at: r.at})
	}
	wasRepeating := e.visit(r)
	switch {
	case s.kind == reflect.String:
		k = put(e, kindText, name, v.String(), 0)
	case s.kind == reflect.Pointer:
		k = e.pointer(name, v, s)
	case e.purpose == identify && v.Len() == 0:
		k = e.zero(name) // empty and nil count as the same request: decoders differ on which they produce
	case s.kind == reflect.Map:
		k = e.entries(name, v, s)
	case s.isBytes():
		k = put(e, kindText, name, v.Bytes(), 0)
	default:
		k = e.elements(name, v, s)
	}
	e.repeating = wasRepeating
	return k
}

func (e *encoder) pointer(name string, v reflect.Value, s *shape) kind {
	if depth := slices.IndexFunc(e.pointers, v.Equal); depth >= 0 {
		return put(e, kindCycle, name, strconv.Itoa(depth), 0)
	}
	put(e, kindPointer, name, "", 1)
	e.pointers = append(e.pointers, v)
	e.value("", v.Elem(), s.elem)
	e.pointers = e.pointers[:len(e.pointers)-1]
	return kindPointer
}

func (e *encoder) elements(name string, v reflect.Value, s *shape) kind {
	start, tagged, allZero := len(e.out), e.tagged, true
	put(e, kindList, name, "", v.Len())
	for i := 0; i < v.Len() && e.err == nil; i++ {
		allZero = e.value("", v.Index(i), s.elem) == kindZero && allZero
	}
	if e.purpose == identify && s.kind == reflect.Array && allZero && (e.tagged > tagged || v.IsZero()) {
		e.out = e.out[:start]
		return e.zero(name)
	}
	return kindList
}

func (e *encoder) structure(name string, v reflect.Value, s *shape) kind {
	if e.purpose == identify {
		return e.nonZeroFields(name, v, s)
	}
	if e.isSnapshot && s.equal != nil && s.hasOnlyPrivateFields() {
		e.places = append(e.places, place{offset: len(e.out), indivisible: true})
	}
	fields := s.fields
	if e.purpose == storeError {
		fields = slices.DeleteFunc(slices.Clone(fields), func(f field) bool {
			return !storeError.allows(f.shape) || s.form == asMessage && !f.exported
		})
	}
	// A struct that is not plain data may be a handle, such as a *sql.DB, whose
	// private fields other goroutines are changing.
	isHandle := e.purpose == store && !store.allows(s) && !identify.allows(s)
	put(e, kindStruct, name, "", len(fields))
	for i := range fields {
		if f := &fields[i]; isHandle && !f.exported && !f.embedded {
			e.opaque(f.name, f.typ, 0)
		} else {
			e.value(f.name, f.of(v), f.shape)
		}
	}
	return kindStruct
}

// nonZeroFields writes a struct so that it may gain optional fields, or have them
// reordered, without changing the fingerprints of old requests.
func (e *encoder) nonZeroFields(name string, v reflect.Value, s *shape) kind {
	start := len(e.out)
	put(e, kindStruct, name, "", 0)
	end, count := len(e.out), 0
	for i := range s.byName {
		f, before := &s.byName[i], len(e.out)
		if f.tagged && !e.withTagged {
			e.tagged++
			continue
		}
		written := e.value(f.name, f.of(v), f.shape)
		if written == kindZero {
			e.out = e.out[:before]
		} else {
			count++
		}
	}
	if count == 0 || e.err != nil {
		e.out = e.out[:start]
		return e.zero(name)
	}
	var buffer [binary.MaxVarintLen64]byte
	e.out = slices.Replace(e.out, end-1, end, binary.AppendUvarint(buffer[:0], uint64(count))...)
	return kindStruct
}

// entries writes a map, sorted by its stored keys.
func (e *encoder) entries(name string, v reflect.Value, s *shape) kind {
	type entry struct {
		key       string
		opaqueKey bool
		value     reflect.Value
	}
	put(e, kindMap, name, "", v.Len())
	var all []entry
	key, start, places, setAside := reflect.New(s.key.typ).Elem(), len(e.out), len(e.places), e.setAside
	written, distinct := e.written, e.distinct
	e.setAside = false // a map tells its keys apart by ==
	for it := v.MapRange(); e.err == nil && it.Next(); {
		opaques, value := e.opaques, reflect.New(s.elem.typ).Elem()
		key.SetIterKey(it)
		value.SetIterValue(it)
		e.value("", key, s.key)
		all = append(all, entry{string(e.out[start:]), e.opaques > opaques, value})
		e.out, e.places = e.out[:start], e.places[:places]
	}
	e.setAside = setAside
	if e.err == nil {
		e.written, e.distinct = written, distinct // the keys count when they are written as names
	}
	slices.SortFunc(all, func(a, b entry) int { return strings.Compare(a.key, b.key) })
	for _, entry := range all {
		if entry.opaqueKey && e.purpose == store {
			e.opaque(entry.key, s.typ, 1)
			entry.key = ""
		}
		e.value(entry.key, entry.value, s.elem)
	}
	return kindMap
}
