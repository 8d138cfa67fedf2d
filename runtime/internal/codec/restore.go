package codec

import (
	"fmt"
	"go/token"
	"reflect"
	"slices"
	"strconv"
)

// A restorer writes nodes into addressable values. The stored type may be that
// of another release of the program, so nothing about it is taken for granted.
type restorer struct {
	messages Messages
	pointers []reflect.Value // those that lead to the current value
}

func (r *restorer) restore(n node, v reflect.Value) error {
	if n.kind != kindPatch {
		v.SetZero()
	}
	if n.kind == kindZero {
		return nil
	}
	if f := store.formOf(v.Type()); f != byKind {
		return r.restoreWhole(f, n, v)
	}
	is := func(k kind) bool { return n.kind == k || n.kind == kindPatch }
	switch k := v.Kind(); {
	case k == reflect.Pointer && n.kind == kindCycle:
		return r.restoreCycle(n, v)
	case k == reflect.Pointer && is(kindPointer):
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		return r.follow(n, v)
	case k == reflect.Struct && is(kindStruct):
		return r.restoreStruct(n, v)
	case k == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8 && is(kindText):
		return restoreBytes(n, v)
	case (k == reflect.Slice || k == reflect.Array) && is(kindList):
		return r.restoreList(n, v)
	case k == reflect.Map && is(kindMap):
		return r.restoreMap(n, v)
	case restoreScalar(n, v) != nil:
		return misfit(v)
	}
	return nil
}

func misfit(v reflect.Value) error {
	return fmt.Errorf("the stored value does not fit type %s", v.Type())
}

func restoreScalar(n node, v reflect.Value) error {
	switch {
	case n.kind == kindBool && v.Kind() == reflect.Bool:
		v.SetBool(true)
		return nil
	case n.kind == kindText && v.Kind() == reflect.String:
		v.SetString(n.data)
		return nil
	case n.kind == kindInteger && v.CanInt():
		i, err := strconv.ParseInt(n.data, 10, v.Type().Bits())
		v.SetInt(i)
		return err
	case n.kind == kindInteger && v.CanUint():
		u, err := strconv.ParseUint(n.data, 10, v.Type().Bits())
		v.SetUint(u)
		return err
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

func (r *restorer) restoreWhole(f form, n node, v reflect.Value) error {
	switch {
	case f == asTime && n.kind == kindTime:
		t, err := parseTime(n.data)
		v.Set(reflect.ValueOf(t).Convert(v.Type()))
		return err
	case f == asBinary && n.kind == kindBinary:
		value := v.Addr().Interface().(binaryValue)
		return value.UnmarshalBinary([]byte(n.data))
	case f == asMessage && n.kind == kindMessage:
		if r.messages == nil {
			return errNoMessages
		}
		return r.messages.Unmarshal([]byte(n.data), v.Addr().Interface())
	}
	return misfit(v)
}

// follow restores what a pointer points to.
func (r *restorer) follow(n node, pointer reflect.Value) error {
	if len(n.kids) != 1 {
		return misfit(pointer)
	}
	r.pointers = append(r.pointers, pointer)
	err := r.restore(n.kids[0], pointer.Elem())
	r.pointers = r.pointers[:len(r.pointers)-1]
	return err
}

func (r *restorer) restoreCycle(n node, v reflect.Value) error {
	depth, err := index(n.data, len(r.pointers))
	if err != nil || r.pointers[depth].Type() != v.Type() {
		return misfit(v)
	}
	v.Set(r.pointers[depth])
	return nil
}

// restoreStruct lets a struct gain or lose exported fields. If it did both, a
// field may have been renamed, and to replay it as zero would be a wrong result.
func (r *restorer) restoreStruct(n node, v reflect.Value) error {
	t := v.Type()
	for _, kid := range n.kids {
		f, found := t.FieldByName(kid.name)
		if found && len(f.Index) == 1 {
			if err := r.restore(kid, field(v, f.Index[0])); err != nil {
				return fmt.Errorf("field %s: %w", kid.name, err)
			}
		} else if kid.kind != kindZero && (!token.IsExported(kid.name) || gainedField(t, n)) {
			return fmt.Errorf("type %s no longer has the stored field %s", t, kid.name)
		}
	}
	return nil
}

func gainedField(t reflect.Type, stored node) bool {
	for i := range t.NumField() {
		f := t.Field(i)
		if f.Name != "_" && !slices.ContainsFunc(stored.kids, func(kid node) bool { return kid.name == f.Name }) {
			return true
		}
	}
	return false
}

func restoreBytes(n node, v reflect.Value) error {
	if n.kind != kindPatch {
		v.SetBytes([]byte(n.data))
		return nil
	}
	if v.Len() != len(n.data) {
		return misfit(v)
	}
	copy(v.Bytes(), n.data)
	return nil
}

func (r *restorer) restoreList(n node, v reflect.Value) (err error) {
	if n.kind == kindList {
		if v.Kind() == reflect.Slice {
			v.Set(reflect.MakeSlice(v.Type(), len(n.kids), len(n.kids)))
		} else if v.Len() != len(n.kids) {
			return misfit(v)
		}
	}
	for i, kid := range n.kids {
		if n.kind == kindPatch {
			if i, err = index(kid.name, v.Len()); err != nil {
				return err
			}
		}
		if err := r.restore(kid, v.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

func (r *restorer) restoreMap(n node, v reflect.Value) error {
	if v.IsNil() {
		v.Set(reflect.MakeMapWithSize(v.Type(), len(n.kids)))
	}
	for _, entry := range n.kids {
		storedKey, err := parse(entry.name)
		if err != nil {
			return err
		}
		key := reflect.New(v.Type().Key()).Elem()
		if err := r.restore(storedKey, key); err != nil {
			return err
		}
		if entry.kind == kindDeleted {
			v.SetMapIndex(key, reflect.Value{})
			continue
		}
		value := reflect.New(v.Type().Elem()).Elem()
		if old := v.MapIndex(key); old.IsValid() {
			value.Set(old)
		}
		if err := r.restore(entry, value); err != nil {
			return err
		}
		v.SetMapIndex(key, value)
	}
	return nil
}
