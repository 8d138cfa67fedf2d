package codec

import (
	"fmt"
	"go/token"
	"reflect"
	"slices"
	"strconv"
	"time"
)

// A decoder writes nodes into addressable values. The stored type may be that
// of another release of the program, so every node is checked against its target.
type decoder struct {
	reader
	purpose
	messages Messages
	pointers []reflect.Value // those that lead to the current value
	depth    int

	lost   []lostFieldError // stored fields that were not zero, and have no place now
	gained bool             // some struct has a field that was not stored

	inner []error // for storeError: what kindInner refers to
}

type lostFieldError struct {
	owner reflect.Type
	name  string
}

func (f lostFieldError) Error() string {
	return fmt.Sprintf("type %s no longer has the stored field %s", f.owner, f.name)
}

func typeMismatch(v reflect.Value) error {
	return fmt.Errorf("the stored value does not fit type %s", v.Type())
}

// results reads the list of results into what the pointers point to.
func (d *decoder) results(pointers []any) error {
	stored := d.next().children
	if stored != len(pointers) {
		return fmt.Errorf("%d results were stored, but the method has %d", stored, len(pointers))
	}
	var types []*shape
	for _, pointer := range pointers {
		v := reflect.ValueOf(pointer)
		v.Elem().SetZero()
		s, n := shapeOf(v.Type()), d.next()
		types = append(types, s)
		var err error
		if n.kind == kindJSON {
			err = decodeJSON(n.data, v.Elem())
		} else {
			err = d.follow(n, v, s, d.value)
		}
		if err != nil {
			return err
		}
	}
	// Results may gain exported fields, or lose them. But a lost field may have been
	// renamed or moved, and to replay its new place as zero would be a wrong result.
	for _, f := range d.lost {
		if d.gained || !token.IsExported(f.name) || declares(types, f.name, map[*shape]bool{}) {
			return f
		}
	}
	return nil
}

// declares reports whether a struct anywhere in the types has a field of that name.
func declares(types []*shape, name string, seen map[*shape]bool) bool {
	return slices.ContainsFunc(types, func(s *shape) bool {
		if s == nil || seen[s] {
			return false
		}
		seen[s] = true
		inner := []*shape{s.key, s.elem}
		for _, f := range s.fields {
			inner = append(inner, f.shape)
		}
		return s.field(name) != nil || declares(inner, name, seen)
	})
}

// value reads n, the node that was read last, and its children into v, which is zero.
func (d *decoder) value(n node, v reflect.Value, s *shape) error {
	if d.damaged || d.depth > maxDepth {
		return errDamaged
	}
	d.depth++
	err := d.byKind(n, v, s)
	d.depth--
	return err
}

func (d *decoder) byKind(n node, v reflect.Value, s *shape) error {
	switch f := d.formOf(s); {
	case n.kind == kindZero:
		return nil
	case f != byKind:
		return d.whole(f, n, v)
	case n.kind == kindText && s.kind == reflect.String:
		v.SetString(n.data)
	case n.kind == kindText && s.isBytes():
		v.SetBytes([]byte(n.data))
	case n.kind == kindStruct && s.kind == reflect.Struct:
		return d.structure(n, v, s)
	case n.kind == kindPointer && s.kind == reflect.Pointer:
		v.Set(reflect.New(s.elem.typ))
		return d.follow(n, v, s, d.value)
	case n.kind == kindCycle:
		return setByIndex(n, v, d.pointers, func(pointer reflect.Value) reflect.Value { return pointer })
	case n.kind == kindList && (s.kind == reflect.Slice || s.kind == reflect.Array && v.Len() == n.children):
		return d.elements(n, v, s)
	case n.kind == kindMap && s.kind == reflect.Map:
		return d.entries(n, v, s)
	case n.kind == kindInner:
		return setByIndex(n, v, d.inner, func(err error) reflect.Value { return reflect.ValueOf(err) })
	case n.kind == kindJSON:
		return decodeJSON(n.data, v)
	default:
		if err := setScalar(n, v); err != nil {
			return typeMismatch(v)
		}
	}
	return nil
}

// setByIndex sets v to the member of list that n's data names.
func setByIndex[T any](n node, v reflect.Value, list []T, valueOf func(T) reflect.Value) error {
	i, err := strconv.Atoi(n.data)
	if err != nil || i < 0 || i >= len(list) || !valueOf(list[i]).Type().AssignableTo(v.Type()) {
		return typeMismatch(v)
	}
	v.Set(valueOf(list[i]))
	return nil
}

func setScalar(n node, v reflect.Value) error {
	switch {
	case n.kind == kindInteger && v.CanInt():
		i, err := strconv.ParseInt(n.data, 10, v.Type().Bits())
		v.SetInt(i)
		return err
	case n.kind == kindInteger && v.CanUint():
		u, err := strconv.ParseUint(n.data, 10, v.Type().Bits())
		v.SetUint(u)
		return err
	case n.kind == kindBool && v.Kind() == reflect.Bool:
		v.SetBool(true)
		return nil
	case n.kind == kindFloat && v.CanFloat():
		f, err := strconv.ParseFloat(n.data, v.Type().Bits())
		v.SetFloat(f)
		return err
	case n.kind == kindComplex && v.CanComplex():
		c, err := strconv.ParseComplex(n.data, v.Type().Bits())
		v.SetComplex(c)
		return err
	}
	return strconv.ErrSyntax
}

func (d *decoder) whole(f form, n node, v reflect.Value) (err error) {
	switch {
	case f == asTime && n.kind == kindTime:
		*(*time.Time)(v.Addr().UnsafePointer()), err = parseTime(n.data)
		return err
	case f == asBinary && n.kind == kindBinary:
		return v.Addr().Interface().(binaryValue).UnmarshalBinary([]byte(n.data))
	case f != asMessage || n.kind != kindMessage:
		return typeMismatch(v)
	case d.messages == nil:
		return errNoMessages
	}
	return d.messages.Unmarshal([]byte(n.data), v.Addr().Interface())
}

// follow calls read with n's child and the value that pointer points to.
func (d *decoder) follow(n node, pointer reflect.Value, s *shape, read func(node, reflect.Value, *shape) error) error {
	if n.children != 1 {
		return typeMismatch(pointer)
	}
	d.pointers = append(d.pointers, pointer)
	err := read(d.next(), pointer.Elem(), s.elem)
	d.pointers = d.pointers[:len(d.pointers)-1]
	return err
}

func (d *decoder) structure(n node, v reflect.Value, s *shape) error {
	missing := len(s.fields)
	for i := range n.children {
		child := d.next()
		var f *field
		if i < len(s.fields) && s.fields[i].name == child.name {
			f = &s.fields[i] // the usual case, unless the type has changed
		} else {
			f = s.field(child.name)
		}
		if f == nil || f.tagged {
			if lost := (lostFieldError{s.typ, child.name}); f == nil && child.kind != kindZero && !slices.Contains(d.lost, lost) {
				d.lost = append(d.lost, lost)
			}
			d.skip(child)
			continue
		}
		missing--
		if err := d.value(child, f.of(v), f.shape); err != nil {
			return fmt.Errorf("field %s: %w", child.name, err)
		}
	}
	d.gained = d.gained || missing > 0
	return nil
}

func (d *decoder) elements(n node, v reflect.Value, s *shape) error {
	if s.kind == reflect.Slice {
		v.Set(reflect.MakeSlice(s.typ, n.children, n.children))
	}
	for i := range n.children {
		if err := d.value(d.next(), v.Index(i), s.elem); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) entries(n node, v reflect.Value, s *shape) error {
	v.Set(reflect.MakeMapWithSize(s.typ, n.children))
	for range n.children {
		entry, value := d.next(), reflect.New(s.elem.typ).Elem()
		key, err := d.key(entry, s)
		if err == nil {
			err = d.value(entry, value, s.elem)
		}
		if err != nil {
			return err
		}
		v.SetMapIndex(key, value)
	}
	return nil
}

// key reads the key of a map's entry, which is stored as the entry's name.
func (d *decoder) key(entry node, s *shape) (reflect.Value, error) {
	key, outer := reflect.New(s.key.typ).Elem(), d.reader
	d.reader = reader{rest: entry.name}
	err := d.value(d.next(), key, s.key)
	d.reader = outer
	return key, err
}
