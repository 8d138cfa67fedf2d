package codec

import (
	"fmt"
	"reflect"
	"strconv"
)

// A patcher repeats the first call's changes to one argument of a later call.
type patcher struct {
	*decoder
	asFound func() bool
}

// changes reads the patch of the list of arguments.
func (d *decoder) changes(arguments []Argument) error {
	d.lost = nil
	for range d.next().children {
		n := d.next()
		i, err := strconv.Atoi(n.name)
		if err != nil || i < 0 || i >= len(arguments) {
			return fmt.Errorf("the first call wrote to argument %s, and this call has only %d", n.name, len(arguments))
		}
		v := addressable(arguments[i].Value)
		if err := (patcher{d, arguments[i].AsFound}).apply(n, v, shapeOf(v.Type())); err != nil {
			return err
		}
	}
	switch {
	case d.damaged:
		return errDamaged
	case d.lost != nil:
		return d.lost[0]
	}
	return nil
}

// apply repeats the changes in n on v. It skips a change if v has no such part, or
// if that part differs from what the first call found: a replay must not undo later work.
func (p patcher) apply(n node, v reflect.Value, s *shape) error {
	if p.depth > maxDepth {
		return errDamaged
	}
	p.depth++
	defer func() { p.depth-- }()
	switch {
	case n.kind != kindPatch || n.children == 0:
		n, applies := p.replacement(n, v, s)
		if applies {
			return p.replace(n, v, s)
		}
		return nil
	case s.hasMutex, (s.kind == reflect.Pointer || s.kind == reflect.Map) && v.IsNil():
		p.skip(n)
		return nil
	case s.kind == reflect.Pointer:
		return p.follow(n, v, s, p.apply)
	}
	for range n.children {
		if err := p.applyToPart(p.next(), v, s); err != nil {
			return err
		}
	}
	return nil
}

func (p patcher) applyToPart(n node, v reflect.Value, s *shape) error {
	switch s.kind {
	case reflect.Map:
		return p.applyToEntry(n, v, s)
	case reflect.Struct:
		f := s.field(n.name)
		if f == nil {
			return lostFieldError{s.typ, n.name}
		}
		if !f.tagged {
			return p.apply(n, f.of(v), f.shape)
		}
	case reflect.Slice, reflect.Array:
		if i, err := strconv.Atoi(n.name); err == nil && i >= 0 && i < v.Len() {
			return p.apply(n, v.Index(i), s.elem)
		}
	default:
		return typeMismatch(v)
	}
	p.skip(n)
	return nil
}

func (p patcher) applyToEntry(n node, v reflect.Value, s *shape) error {
	key, err := p.key(n, s)
	if err != nil {
		return err
	}
	current, value := v.MapIndex(key), reflect.New(s.elem.typ).Elem()
	if current.IsValid() {
		value.Set(current)
		current = value
	}
	if n.kind == kindPatch && current.IsValid() {
		err = p.apply(n, value, s.elem)
	} else {
		n, applies := p.replacement(n, current, s.elem)
		switch {
		case !applies:
			return nil
		case n.kind == kindDeleted:
			value = reflect.Value{}
		default:
			err = p.replace(n, value, s.elem)
		}
	}
	if err == nil {
		v.SetMapIndex(key, value)
	}
	return err
}

// replacement returns the node that is to replace v. If v is not what the first call
// found, it skips that node instead. v is invalid for an entry that a map lacks.
func (p patcher) replacement(n node, v reflect.Value, s *shape) (_ node, applies bool) {
	current := digestAbsent
	if v.IsValid() {
		e := Codec{Messages: p.messages}.newEncoder(store, maxArgumentsLen)
		defer e.recycle()
		e.isSnapshot, e.pointers = true, append(e.pointers, p.pointers...)
		e.value("", v, s)
		if e.err != nil {
			p.skip(n)
			return n, false
		}
		current = digest(string(e.out))
	}
	if n.kind == kindChange {
		applies, n = current == n.data, p.next()
	} else { // versionPlain does not say what was there
		applies = p.asFound != nil && p.asFound() || n.kind != kindPatch && (current == digestZero || current == digestAbsent)
	}
	if !applies {
		p.skip(n)
	}
	return n, applies
}

func (p patcher) replace(n node, v reflect.Value, s *shape) error {
	if n.kind != kindPatch {
		// A value that cannot be read must leave the caller's as it is.
		value := reflect.New(s.typ).Elem()
		if err := p.value(n, value, s); err != nil {
			return err
		}
		v.Set(value)
		return nil
	}
	if !s.isBytes() || v.Len() != len(n.data) {
		return typeMismatch(v)
	}
	copy(v.Bytes(), n.data)
	return nil
}
