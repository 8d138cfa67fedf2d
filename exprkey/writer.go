package exprkey

import (
	"go/token"
	"go/types"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The import paths of the runtime that the written code calls.
const (
	LockPackage      = "github.com/lockgen/lockgen/runtime/lock"
	GeneratedPackage = "github.com/lockgen/lockgen/runtime/generated"
)

// Names says how the function being written spells things.
type Names interface {
	// Variable returns the Go expression for a parameter or the receiver:
	// a name or a selector, with or without a * before it.
	Variable(*types.Var) string
	// Object returns the name of a package-level or predeclared object.
	Object(types.Object) string
	// Type returns the Go text of a type.
	Type(types.Type) string
	// Import returns the name of the package whose path is given.
	Import(path string) string
	// Local returns an unused name, as close to hint as possible.
	Local(hint string) string
}

// Writer writes expressions as Go, for one function body. Each of its methods
// returns a Go expression that is safe to evaluate after [Writer.Statements].
type Writer struct {
	// OnError returns the statement that leaves the function when a call has
	// returned an error, in the variable err. If it is nil, the error is dropped
	// and the value counts as one that cannot be computed.
	OnError func(err string) string

	names    Names
	fail     func(why string) string
	block    *block
	elements map[types.Object]*element
}

// NewWriter returns a Writer. fail returns the statement that leaves the
// function when a value cannot be computed; why reads like "req.User is nil".
func NewWriter(names Names, fail func(why string) string) *Writer {
	return &Writer{names: names, fail: fail, block: newBlock(nil), elements: map[types.Object]*element{}}
}

// Statements returns the lines written since it was last called.
func (w *Writer) Statements() []string {
	lines := w.block.lines
	w.block.lines = nil
	return lines
}

// Value writes e. A list, which must come from [Expr.AsKey], is a []string.
// name is what to call the value if it needs a variable.
func (w *Writer) Value(e *Expr, name string) string {
	switch {
	case e.IsList():
		return w.list(e, name)
	case e.op == opChoice:
		return w.choice(e, name).text
	}
	return w.value(e).text
}

// NonNil is Value for something that must not be nil.
func (w *Writer) NonNil(e *Expr) string {
	return w.nonNil(e).text
}

// NonEmpty is Value for a string or a list that must not be empty.
func (w *Writer) NonEmpty(e *Expr, name string) string {
	if e.op == opList && !hasList(e.args) || slices.ContainsFunc(e.parts(), neverEmpty) {
		return w.Value(e, name)
	}
	value := w.stable(code{text: w.Value(e, name), costly: true}, name).text
	if e.IsList() {
		w.failIf(w.builtin("len")+"("+value+") == 0", e.label+" is empty")
	} else {
		w.failIf(value+` == ""`, e.label+" is empty")
	}
	return value
}

func neverEmpty(part *Expr) bool {
	return part.op == opFormat || part.value != nil && part.Prefix() != ""
}

// Complete is Value for a string in which no variable part may be empty.
func (w *Writer) Complete(e *Expr) string {
	var parts []string
	for _, part := range e.parts() {
		if part.op == opChoice {
			parts = append(parts, w.assignChoice(part, "part", w.Complete).text)
			continue
		}
		c := w.value(part)
		if part.value == nil && part.op != opFormat {
			c = w.stable(c, nameFor(part))
			w.failIf(c.text+` == ""`, part.label+" is empty")
		}
		parts = append(parts, c.text)
	}
	return strings.Join(parts, " + ")
}

// code is a Go expression.
type code struct {
	text       string
	precedence int  // of its outermost operator; 0 if it has none
	costly     bool // it contains a call, so it must be evaluated only once
}

// within returns the text as an operand of an operator of that precedence.
func (c code) within(precedence int) string {
	if c.precedence != 0 && c.precedence < precedence {
		return "(" + c.text + ")"
	}
	return c.text
}

// primary returns the text, in parentheses if a selector or an index cannot follow it.
func (c code) primary() string { return c.within(token.HighestPrec) }

func (w *Writer) builtin(name string) string { return w.names.Object(types.Universe.Lookup(name)) }

func (w *Writer) value(e *Expr) code {
	switch e.op {
	case opLiteral:
		return code{text: e.label}
	case opDuration:
		d, _ := e.Duration()
		return w.duration(d)
	case opVariable:
		if element := w.elements[e.object]; element != nil {
			element.used = true
			return code{text: element.name}
		}
		c := code{text: w.names.Variable(e.object.(*types.Var))}
		if strings.HasPrefix(c.text, "*") {
			c.precedence = token.UnaryPrec
		}
		return c
	case opGlobal:
		return code{text: w.names.Object(e.object)}
	case opSelect:
		return w.selection(e)
	case opDeref:
		return code{text: "*" + w.nonNil(e.args[0]).within(token.UnaryPrec), precedence: token.UnaryPrec}
	case opIndex:
		return w.index(e)
	case opCall:
		call := w.call(w.nonNil(e.args[0]).primary(), e.args[1:]...)
		if e.fallible {
			return w.unlessError(e, call)
		}
		return call
	case opConvert:
		x := w.value(e.args[0])
		return code{text: w.names.Type(e.typ) + "(" + x.text + ")", costly: x.costly}
	case opBuiltin:
		return w.builtinCall(e)
	case opUnary:
		x := w.value(e.args[0])
		return code{text: e.name + x.primary(), precedence: token.UnaryPrec, costly: x.costly}
	case opBinary:
		return w.binary(e)
	case opFormat:
		return w.format(e.args[0])
	case opJoin:
		return code{text: w.values(e.args, " + "), precedence: token.ADD.Precedence(), costly: true}
	default:
		return w.choice(e, "part")
	}
}

func (w *Writer) values(list []*Expr, separator string) string {
	texts := make([]string, len(list))
	for i, e := range list {
		texts[i] = w.value(e).text
	}
	return strings.Join(texts, separator)
}

func (w *Writer) call(function string, args ...*Expr) code {
	return code{text: function + "(" + w.values(args, ", ") + ")", costly: true}
}

// Duration writes d in its largest whole unit.
func (w *Writer) Duration(d time.Duration) string { return w.duration(d).text }

func (w *Writer) duration(d time.Duration) code {
	unit, name := time.Nanosecond, "Nanosecond"
	for size, sizeName := range map[time.Duration]string{
		time.Microsecond: "Microsecond", time.Millisecond: "Millisecond",
		time.Second: "Second", time.Minute: "Minute", time.Hour: "Hour",
	} {
		if size > unit && d%size == 0 {
			unit, name = size, sizeName
		}
	}
	pkg, count := w.names.Import("time"), strconv.FormatInt(int64(d/unit), 10)
	switch d {
	case 0, -1:
		return code{text: pkg + ".Duration(" + count + ")"}
	case unit:
		return code{text: pkg + "." + name}
	}
	return code{text: count + " * " + pkg + "." + name, precedence: token.MUL.Precedence()}
}

func (w *Writer) builtinCall(e *Expr) code {
	switch e.name {
	case "len":
		x := w.value(e.args[0])
		return code{text: w.builtin("len") + "(" + x.text + ")", costly: x.costly}
	case "shard":
		text, count := w.value(e.args[0]), w.value(e.args[1])
		if e.args[1].value == nil {
			count = w.stable(count, "shards")
			w.failIf(count.text+" <= 0", e.args[1].label+" is not positive")
		}
		return code{text: w.names.Import(LockPackage) + ".Shard(" + text.text + ", " + count.text + ")", costly: true}
	}
	function := map[string]string{"lower": "ToLower", "upper": "ToUpper", "trim": "TrimSpace"}[e.name]
	return w.call(w.names.Import("strings")+"."+function, e.args...)
}

func (w *Writer) format(x *Expr) code {
	switch {
	case is(x.typ, types.IsBoolean):
		return w.call(w.names.Import("strconv")+".FormatBool", x)
	case is(x.typ, types.IsUnsigned):
		return w.call(w.names.Import(GeneratedPackage)+".Uint", x)
	case isSigned(x.typ):
		return w.call(w.names.Import(GeneratedPackage)+".Int", x)
	}
	// A type parameter that may be signed or unsigned.
	n, pkg, text := w.stable(w.value(x), "n").text, w.names.Import(GeneratedPackage), w.names.Local("digits")
	w.line(text + " := " + pkg + ".Uint(" + w.builtin("uint64") + "(" + n + "))")
	w.line("if "+n+" < 0 {", text+" = "+pkg+".Int("+w.builtin("int64")+"("+n+"))", "}")
	return code{text: text}
}

func (w *Writer) binary(e *Expr) code {
	if e.name == "&&" || e.name == "||" {
		return w.logical(e)
	}
	x, y := w.value(e.args[0]), w.value(e.args[1])
	if divisor := e.args[1]; (e.name == "/" || e.name == "%") && divisor.value == nil {
		y = w.stable(y, "divisor")
		w.failIf(y.text+" == 0", divisor.label+" is zero")
	}
	return infix(x, e.name, y)
}

func infix(x code, operator string, y code) code {
	precedence := operators[operator].Precedence()
	return code{text: x.within(precedence) + " " + operator + " " + y.within(precedence+1), precedence: precedence, costly: x.costly || y.costly}
}
