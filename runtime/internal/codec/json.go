package codec

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// json writes v as encoding/json does, with the fields tagged lock:"-" as zero.
func (e *encoder) json(name string, v reflect.Value) kind {
	r := redactor{output: output{limit: e.limit}}
	v, _ = r.redact(v, 0)
	e.fail(r.err)
	if e.err != nil {
		return kindJSON
	}
	data, err := json.Marshal(v.Interface())
	e.fail(err)
	return put(e, kindJSON, name, data, 0)
}

// decodeJSON fails unless v then shows all that was stored. Otherwise a field that
// has moved, or that only a marshaler knows, would be replayed as zero.
func decodeJSON(stored string, v reflect.Value) error {
	if err := unmarshal(stored, v.Addr().Interface()); err != nil {
		return err
	}
	replayed, err := json.Marshal(v.Addr().Interface())
	if err != nil || string(replayed) == stored {
		return err
	}
	var want, got any
	err = errors.Join(unmarshal(stored, &want), unmarshal(string(replayed), &got))
	if err != nil || !covers(got, want) {
		return fmt.Errorf("type %s does not hold all of the stored JSON", v.Type())
	}
	return nil
}

// unmarshal puts a json.Number in an interface, since a float64 loses large integers.
func unmarshal(data string, pointer any) error {
	d := json.NewDecoder(strings.NewReader(data))
	d.UseNumber()
	return d.Decode(pointer)
}

// covers reports whether decoded JSON has everything in want that is not zero.
func covers(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		object, _ := got.(map[string]any)
		for name, member := range want {
			if !covers(object[name], member) {
				return false
			}
		}
		return true
	case []any:
		list, _ := got.([]any)
		return slices.EqualFunc(list, want, covers)
	}
	return got == want || want == nil || got == nil && (want == "" || want == false || want == json.Number("0"))
}

// A redactor visits the values that encoding/json would write. It also counts the
// smallest size that the JSON can have, since encoding/json has no limit of its own.
type redactor struct {
	output   // only for its count
	pointers []reflect.Value
}

// redact returns v, or if v leads to a tagged field that is set, a copy without it.
func (r *redactor) redact(v reflect.Value, depth int) (_ reflect.Value, copied bool) {
	if depth > maxDepth {
		r.fail(errTooDeep)
	}
	if r.err != nil {
		return v, false
	}
	switch s := shapeOf(v.Type()); {
	case s.kind == reflect.String || s.isBytes():
		r.count(v.Len())
	case s.kind == reflect.Interface && !v.IsNil():
		return r.redact(v.Elem(), depth+1)
	case s.kind == reflect.Pointer && !v.IsNil() && !slices.ContainsFunc(r.pointers, v.Equal):
		r.count(1)
		r.pointers = append(r.pointers, v)
		target, copied := r.redact(v.Elem(), depth+1)
		r.pointers = r.pointers[:len(r.pointers)-1]
		if copied {
			pointer := reflect.New(s.elem.typ) // which may be an interface, unlike target's type
			pointer.Elem().Set(target)
			return pointer.Convert(s.typ), true
		}
	case s.kind == reflect.Struct:
		return r.redactFields(v, s, depth+1)
	case s.kind == reflect.Slice || s.kind == reflect.Array:
		return r.redactElements(v, depth+1)
	case s.kind == reflect.Map:
		return r.redactEntries(v, depth+1)
	}
	return v, false
}

func (r *redactor) redactFields(v reflect.Value, s *shape, depth int) (_ reflect.Value, copied bool) {
	if !v.CanAddr() {
		v = shallowCopy(v)
	}
	for i := range s.byName {
		f := &s.byName[i]
		isShown := !f.notInJSON && (f.exported || f.embedded)
		if !isShown && !f.tagged || f.isMutex && !f.embedded || f.of(v).IsZero() {
			continue
		}
		value, changed := reflect.Zero(f.typ), true
		if !f.tagged {
			r.count(len(`"":,`))
			value, changed = r.redact(f.of(v), depth)
		}
		if changed && !copied {
			v, copied = shallowCopy(v), true
		}
		if changed {
			f.of(v).Set(value)
		}
	}
	return v, copied
}

func (r *redactor) redactElements(v reflect.Value, depth int) (_ reflect.Value, copied bool) {
	r.count(len("0,") * v.Len())
	for i := 0; i < v.Len() && r.err == nil; i++ {
		element, changed := r.redact(v.Index(i), depth)
		switch {
		case !changed:
			continue
		case copied:
		case v.Kind() == reflect.Array:
			v = shallowCopy(v)
		default:
			v = reflect.AppendSlice(reflect.Zero(v.Type()), v)
		}
		copied = true
		v.Index(i).Set(element)
	}
	return v, copied
}

func (r *redactor) redactEntries(v reflect.Value, depth int) (_ reflect.Value, copied bool) {
	r.count(len(`"":0,`) * v.Len())
	if r.err != nil {
		return v, false
	}
	result := v
	for key, value := range v.Seq2() {
		r.redact(key, depth) // to count it
		value, changed := r.redact(value, depth)
		if changed && !copied {
			result, copied = reflect.MakeMapWithSize(v.Type(), v.Len()), true
			for key, value := range v.Seq2() {
				result.SetMapIndex(key, value)
			}
		}
		if changed {
			result.SetMapIndex(key, value)
		}
	}
	return result, copied
}
