package exprkey

import (
	"go/constant"
	"go/types"
	"slices"
	"strconv"
	"strings"
)

type op int

const (
	opLiteral  op = iota // label is its Go text
	opDuration           // 3s
	opVariable           // object: a parameter, the receiver, or the element of a map()
	opGlobal             // object
	opSelect             // args[0].object, through the fields in embedded
	opDeref              // *args[0]
	opIndex              // args[0][args[1]]
	opCall               // args[0](args[1:]...)
	opConvert            // typ(args[0])
	opBuiltin            // name(args...)
	opUnary              // name args[0]
	opBinary             // args[0] name args[1]
	opFormat             // the text of args[0], an integer or a boolean
	opJoin               // the strings in args, end to end
	opChoice             // args[0] ? args[1] : args[2]
	opList               // [args...]
	opMap                // map(args[0], args[1]), with object as the element
)

// Expr is a type-checked expression.
type Expr struct {
	op       op
	args     []*Expr
	name     string
	object   types.Object
	embedded []*types.Var // the embedded fields that an opSelect passes through
	hidden   []int        // their indices, if one is another package's unexported pointer
	fallible bool         // an opCall returns an error too

	// These let CheckMeaning tell an accidental sum, a+b+":x", from (a+b)+":x".
	addsVariables bool // an opBinary is a sum of numbers, two of which vary
	parenthesis   int  // the offset after the "(" that encloses its operator, or 0

	typ    types.Type     // nil for opList and opMap, and a choice between them
	value  constant.Value // nil unless constant
	label  string         // how messages name it
	offset int
	pkg    *types.Package // where it is written
}

// Parameter returns the expression that names v. Messages call it label.
func Parameter(v *types.Var, label string) *Expr {
	return &Expr{op: opVariable, object: v, typ: v.Type(), label: label}
}

// String returns the expression as a message would name it.
func (e *Expr) String() string { return e.label }

// Type returns the expression's Go type, or nil for a list.
func (e *Expr) Type() types.Type { return e.typ }

// Constant returns the expression's value, or nil if it is not constant.
func (e *Expr) Constant() constant.Value { return e.value }

// IsList reports whether the expression is a list of values.
func (e *Expr) IsList() bool { return e.typ == nil }

// Variable returns the parameter or receiver that is the whole expression,
// or nil if it is anything else.
func (e *Expr) Variable() *types.Var {
	if e.op != opVariable {
		return nil
	}
	return e.object.(*types.Var)
}

// Values returns the members of a list written [a, b], or else e alone.
func (e *Expr) Values() ([]*Expr, error) {
	values := []*Expr{e}
	if e.op == opList {
		values = e.args
	}
	for _, value := range values {
		if err := value.single(); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// Prefix returns the constant text with which a string begins.
func (e *Expr) Prefix() string {
	var prefix strings.Builder
	for _, part := range e.parts() {
		if part.value == nil {
			break
		}
		prefix.WriteString(constant.StringVal(part.value))
	}
	return prefix.String()
}

// parts returns the strings that e joins, or e alone.
func (e *Expr) parts() []*Expr {
	if e.op == opJoin {
		return e.args
	}
	return []*Expr{e}
}

// single returns an error if e is a list.
func (e *Expr) single() error {
	if e.IsList() {
		return errorAt(e.offset, "%s is a list, and a single value is needed here", e)
	}
	return nil
}

// operand returns the label, in parentheses if an operator would split it.
func (e *Expr) operand() string {
	if e.op == opBinary || e.op == opChoice || e.op == opJoin {
		return "(" + e.label + ")"
	}
	return e.label
}

func literal(value constant.Value, offset int) *Expr {
	e := &Expr{op: opLiteral, value: value, label: value.ExactString(), offset: offset}
	switch value.Kind() {
	case constant.String:
		e.typ, e.label = types.Typ[types.UntypedString], strconv.Quote(constant.StringVal(value))
	case constant.Bool:
		e.typ = types.Typ[types.UntypedBool]
	default:
		e.typ = types.Typ[types.UntypedInt]
	}
	return e
}

// withBranches returns a copy of a choice, with both branches converted to typ.
func (e *Expr) withBranches(typ types.Type, convert func(*Expr) (*Expr, error)) (*Expr, error) {
	converted := *e
	converted.typ, converted.args = typ, []*Expr{e.args[0]}
	for _, branch := range e.args[1:] {
		branch, err := convert(branch)
		if err != nil {
			return nil, err
		}
		converted.args = append(converted.args, branch)
	}
	return &converted, nil
}

// Reads reports whether match accepts any variable, field or function that e reads.
func (e *Expr) Reads(match func(types.Object) bool) bool {
	return e.contains(func(x *Expr) bool { return x.object != nil && match(x.object) })
}

func (e *Expr) contains(match func(*Expr) bool) bool {
	return match(e) || slices.ContainsFunc(e.args, func(arg *Expr) bool { return arg.contains(match) })
}
