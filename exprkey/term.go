package exprkey

import (
	"go/constant"
	"go/types"
	"slices"
	"strconv"
	"strings"
)

// Term is a symbolic value: an expression in which parameters are numbered and constants
// are folded. The checker compares the keys of two methods as terms. A Term has no
// pointers into go/types, so it can be stored in an analysis fact. The zero Term is an
// unknown value, and equals nothing.
type Term struct {
	Op   string
	Text string
	Args []Term
}

const (
	termText     = "text"     // a constant string
	termNumber   = "number"   // any other constant
	termVariable = "variable" // Text is its position
	termJoin     = "join"
	termApply    = "apply" // the operation named by Text
)

// ReceiverPosition is the position of the receiver among the parameters.
const ReceiverPosition = -1

// VariableTerm returns the parameter at a position.
func VariableTerm(position int) Term { return Term{Op: termVariable, Text: strconv.Itoa(position)} }

// GlobalTerm returns a variable or a function of a package.
func GlobalTerm(object types.Object) Term { return apply(types.ObjectString(object, nil)) }

// ConstantTerm returns a constant.
func ConstantTerm(value constant.Value) Term {
	if value.Kind() == constant.String {
		return Term{Op: termText, Text: constant.StringVal(value)}
	}
	return Term{Op: termNumber, Text: value.ExactString()}
}

// JoinTerms returns the text of the parts, end to end.
func JoinTerms(parts ...Term) Term {
	joined := Term{Op: termJoin}
	var add func([]Term)
	add = func(parts []Term) {
		for _, part := range parts {
			last := len(joined.Args) - 1
			switch {
			case part.Op == termJoin:
				add(part.Args)
			case part.Op != termText && part.Op != termNumber:
				joined.Args = append(joined.Args, part)
			case last >= 0 && joined.Args[last].Op == termText:
				joined.Args[last].Text += part.Text
			case part.Text != "":
				joined.Args = append(joined.Args, Term{Op: termText, Text: part.Text})
			}
		}
	}
	add(parts)
	return joined
}

// Select returns a field or a method of t.
func (t Term) Select(name string) Term { return apply("."+name, t) }

const callSuffix = "()"

// Call returns the result of calling t, a function or a method.
func (t Term) Call(args ...Term) Term {
	if t.Op != termApply {
		return apply(callSuffix, append([]Term{t}, args...)...)
	}
	return apply(t.Text+callSuffix, slices.Concat(t.Args, args)...)
}

// Follow selects from t, whose type is holder, the fields with the indices in path.
func (t Term) Follow(holder types.Type, path []int) Term {
	for _, i := range path {
		field := pointee(holder).Underlying().(*types.Struct).Field(i)
		t, holder = t.Select(field.Name()), field.Type()
	}
	return t
}

func apply(operation string, args ...Term) Term {
	return Term{Op: termApply, Text: operation, Args: args}
}

// Substitute returns t with each variable replaced.
func (t Term) Substitute(variable func(position int) Term) Term {
	if t.Op == termVariable {
		position, _ := strconv.Atoi(t.Text)
		return variable(position)
	}
	args := make([]Term, len(t.Args))
	for i, arg := range t.Args {
		args[i] = arg.Substitute(variable)
	}
	if t.Op == termJoin {
		return JoinTerms(args...)
	}
	return Term{Op: t.Op, Text: t.Text, Args: args}
}

// Equal reports whether t and u are known to have the same value.
func (t Term) Equal(u Term) bool {
	return t.Op != "" && t.Op == u.Op && t.Text == u.Text && slices.EqualFunc(t.Args, u.Args, Term.Equal)
}

// Known reports whether t has no unknown part.
func (t Term) Known() bool {
	return t.Op != "" && !slices.ContainsFunc(t.Args, func(arg Term) bool { return !arg.Known() })
}

// Contains reports whether t equals part, or is computed from it.
func (t Term) Contains(part Term) bool {
	return t.Equal(part) || slices.ContainsFunc(t.Args, func(arg Term) bool { return arg.Contains(part) })
}

// Selects reports whether t is made from a field of that name.
func (t Term) Selects(field string) bool {
	return t.Op == termApply && t.Text == "."+field || slices.ContainsFunc(t.Args, func(arg Term) bool { return arg.Selects(field) })
}

// Overlaps reports whether assigning to written, a variable or a field, can change t. It
// can if t is computed from written, or passes a struct that contains written to a call.
func (t Term) Overlaps(written Term) bool {
	isCall := t.Op == termApply && strings.HasSuffix(t.Text, callSuffix)
	return t.Equal(written) || slices.ContainsFunc(t.Args, func(arg Term) bool {
		return arg.Overlaps(written) || isCall && written.within(arg)
	})
}

// within reports whether t is holder, or a field somewhere inside it.
func (t Term) within(holder Term) bool {
	return t.Equal(holder) || len(t.Args) == 1 && t.Args[0].within(holder)
}

// Shape returns a key with a * for each variable part, as in "order:*".
// It returns "" for a key that does not begin with constant text.
func (t Term) Shape() string {
	if t.Op != termJoin || len(t.Args) == 0 || t.Args[0].Op != termText {
		return ""
	}
	var shape strings.Builder
	for _, part := range t.Args {
		if part.Op == termText {
			shape.WriteString(part.Text)
		} else {
			shape.WriteString("*")
		}
	}
	return shape.String()
}

// Prefix returns the constant text with which a key begins, and whether that is all of it.
func (t Term) Prefix() (text string, whole bool) {
	if t.Shape() == "" {
		return "", false
	}
	return t.Args[0].Text, len(t.Args) == 1
}

// Keys returns a term for each key of e, which must come from [Expr.AsKey]. A map() counts
// as one key. position returns the position of a parameter.
func (e *Expr) Keys(position func(*types.Var) int) []Term {
	if e.op != opList {
		return []Term{JoinTerms(e.term(position, nil))}
	}
	var keys []Term
	for _, member := range e.args {
		keys = append(keys, member.Keys(position)...)
	}
	return keys
}

// term converts e to a Term. It assumes that a call gives the same result for the same
// arguments. A call that depends on no parameter is unknown, since it is probably a clock
// or a counter. elements has the variables of the enclosing map() calls.
func (e *Expr) term(position func(*types.Var) int, elements []types.Object) Term {
	if e.value != nil {
		return ConstantTerm(e.value)
	}
	if e.op == opMap {
		elements = append(slices.Clip(elements), e.object)
	}
	args := make([]Term, len(e.args))
	for i, arg := range e.args {
		args[i] = arg.term(position, elements)
	}
	switch e.op {
	case opVariable:
		if depth := slices.Index(elements, e.object); depth >= 0 {
			return apply("#" + strconv.Itoa(depth))
		}
		return VariableTerm(position(e.Variable()))
	case opGlobal:
		return GlobalTerm(e.object)
	case opSelect:
		_, path, _ := types.LookupFieldOrMethod(e.args[0].typ, true, e.object.Pkg(), e.object.Name())
		return args[0].Follow(e.args[0].typ, path[:len(path)-1]).Select(e.object.Name())
	case opCall:
		if !e.varies() {
			return Term{}
		}
		return args[0].Call(args[1:]...)
	case opJoin, opFormat:
		return JoinTerms(args...)
	case opConvert:
		if is(e.typ, types.IsString) {
			return args[0]
		}
		return apply(e.typ.String(), args...)
	default:
	}
	return apply(strconv.Itoa(int(e.op))+e.name, args...)
}

func (e *Expr) varies() bool {
	return e.contains(func(x *Expr) bool { return x.op == opVariable })
}
