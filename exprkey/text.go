package exprkey

import (
	"go/constant"
	"go/types"

	"github.com/lockgen/lockgen/internal/gotype"
)

// AsKey returns e as a key: a string, or a list of strings. A slice or an
// array is a list of its elements.
func (e *Expr) AsKey() (*Expr, error) {
	items := dereferenced(e)
	switch {
	case e.op == opChoice && (e.IsList() || isCollection(e.typ)):
		return e.withBranches(nil, (*Expr).AsKey)
	case e.op == opList || e.op == opMap:
		list := *e
		list.args = nil
		for i, member := range e.args {
			if e.op == opList || i == 1 {
				var err error
				if member, err = member.AsKey(); err != nil {
					return nil, err
				}
			}
			list.args = append(list.args, member)
		}
		return &list, nil
	case isCollection(items.typ) && stringMethod(e) == nil:
		element := elementOf(items)
		key, err := element.AsText()
		return &Expr{op: opMap, args: []*Expr{items, key}, object: element.object, label: e.label, offset: e.offset}, err
	}
	return e.AsText()
}

// isCollection reports whether t is a slice or an array. Bytes do not count: they are one
// value, and not a list of keys.
func isCollection(t types.Type) bool {
	element := elementType(t)
	return element != nil && !types.Identical(element.Underlying(), types.Typ[types.Byte])
}

// AsText returns e as a string. It refuses a type whose text is not the same
// for equal values in every process.
func (e *Expr) AsText() (*Expr, error) {
	if err := e.single(); err != nil {
		return nil, err
	}
	x := dereferenced(e)
	switch {
	case is(x.typ, types.IsString):
		return converted(x, types.Typ[types.String]), nil
	case x.op == opLiteral && is(x.typ, types.IsInteger|types.IsBoolean):
		return literal(constant.MakeString(x.label), x.offset), nil
	case is(x.typ, types.IsInteger), is(x.typ, types.IsBoolean):
		return format(x)
	}
	method := stringMethod(e)
	if method == nil || isTime(method) || isMessage(e) {
		return nil, errorAt(e.offset, "%s has type %s, which cannot be part of a key: %s", e, gotype.String(types.Default(e.typ)), advice(e, method))
	}
	return &Expr{op: opCall, args: []*Expr{method}, typ: types.Typ[types.String], label: e.label, offset: e.offset}, nil
}

func format(x *Expr) (*Expr, error) {
	if is(x.typ, types.IsInteger) && is(x.typ, types.IsUntyped) && !assignable(x, types.Typ[types.Int32]) {
		// Passed as it is, the constant would be an int, which may have 32 bits.
		wide := types.Typ[types.Int64]
		if !assignable(x, wide) {
			wide = types.Typ[types.Uint64]
		}
		if !assignable(x, wide) {
			return nil, errorAt(x.offset, "%s does not fit in 64 bits", x)
		}
		x = &Expr{op: opConvert, args: []*Expr{x}, typ: wide, value: x.value, label: x.label, offset: x.offset}
	}
	if is(x.typ, types.IsBoolean) {
		x = converted(x, types.Typ[types.Bool])
	}
	e := &Expr{op: opFormat, args: []*Expr{x}, typ: types.Typ[types.String], label: x.label, offset: x.offset}
	if x.value != nil {
		e.value = constant.MakeString(x.value.ExactString())
	}
	return e, nil
}

// stringMethod returns e.String if that is a func() string, or else nil.
func stringMethod(e *Expr) *Expr {
	if isNil(e) {
		return nil
	}
	method := selection(e, "String", e.pkg)
	if method == nil {
		return nil
	}
	function, ok := method.object.(*types.Func)
	if !ok {
		return nil
	}
	signature := function.Signature()
	if signature.Params().Len() > 0 || signature.Results().Len() != 1 || !isKind(signature.Results().At(0).Type(), types.String) {
		return nil
	}
	return method
}

func isTime(method *Expr) bool {
	return gotype.IsNamed(pointee(method.object.(*types.Func).Signature().Recv().Type()), "time", "Time")
}

func isMessage(e *Expr) bool { return selection(e, "ProtoReflect", nil) != nil }

// advice says what to write in place of e, whose type cannot be part of a key. method is
// its String method, or nil.
func advice(e, method *Expr) string {
	t := pointee(e.typ)
	switch {
	case isNil(e):
		return `write "" for an empty part`
	case method != nil && isTime(method):
		return "its text depends on the time zone; write " + e.operand() + ".Unix() or " + e.operand() + `.UTC().Format("2006-01-02")`
	case method != nil:
		return "the text of a protobuf message changes between builds; name one of its fields"
	case is(t, types.IsFloat|types.IsComplex):
		return "equal amounts can print differently; use an integer, such as cents"
	case isCollection(t):
		return `for a key per element write map(` + e.label + `, "prefix:" + #)`
	case elementType(t) != nil:
		return "write string(" + e.label + ") for a slice that holds text, or call a function that encodes it"
	}
	switch coreType(t).(type) {
	case *types.Struct:
		return "name one of its fields, or give the type a String method"
	case *types.Map:
		return "name one of its entries, as in " + e.operand() + `["id"]`
	}
	return "call a function or method that returns a string or an integer"
}
