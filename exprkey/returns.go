package exprkey

import (
	"go/constant"
	"go/token"
	"go/types"
	"maps"
	"strconv"
	"strings"
	"unicode"
)

// The generated code returns early if its next step would panic or give a wrong key:
// on a nil pointer, a missing map entry or a bad index.

// block is a list of generated statements, with what is known after they have run.
type block struct {
	lines     []string
	ruledOut  map[string]bool   // conditions that are false here
	variables map[string]string // the variable that holds an expression's value
}

func newBlock(outer *block) *block {
	b := &block{ruledOut: map[string]bool{}, variables: map[string]string{}}
	if outer != nil {
		maps.Copy(b.ruledOut, outer.ruledOut)
		maps.Copy(b.variables, outer.variables)
	}
	return b
}

func (w *Writer) line(lines ...string) { w.block.lines = append(w.block.lines, lines...) }

// nested returns the statements that write produces, in a block of their own.
func (w *Writer) nested(write func()) []string {
	outer := w.block
	defer func() { w.block = outer }()
	w.block = newBlock(outer)
	write()
	return w.block.lines
}

// failIf writes a statement that leaves the function if condition is true. It writes
// nothing if an earlier statement has ruled that out.
func (w *Writer) failIf(condition, why string) {
	if !w.block.ruledOut[condition] {
		w.block.ruledOut[condition] = true
		w.line("if "+condition+" {", w.fail(why), "}")
	}
}

// stable returns c in a form that is safe to evaluate twice. It puts c in a variable if c
// contains a call.
func (w *Writer) stable(c code, name string) code {
	if !c.costly || token.IsIdentifier(c.text) {
		return c
	}
	return w.variable(c, name)
}

// variable assigns c to a variable, once for each block, and returns the variable.
func (w *Writer) variable(c code, name string) code {
	if w.block.variables[c.text] == "" {
		w.block.variables[c.text] = w.names.Local(name)
		w.line(w.block.variables[c.text] + " := " + c.text)
	}
	return code{text: w.block.variables[c.text]}
}

func (w *Writer) nonNil(e *Expr) code {
	c := w.value(e)
	if _, declared := e.object.(*types.Func); declared || !canBeNil(e.typ) {
		return c
	}
	c = w.stable(c, nameFor(e))
	w.failIf(c.text+" == "+w.builtin("nil"), e.label+" is nil")
	return c
}

// selection writes x.name, with checks for nil. It refuses a nil receiver even if the
// method accepts one. protobuf's getters do, and all nil requests would then share one
// key.
func (w *Writer) selection(e *Expr) code {
	holder := e.args[0]
	x := w.nonNil(holder)
	if holder.op == opVariable {
		x = code{text: strings.TrimPrefix(x.text, "*")} // a selector follows the pointer itself
	}
	if needsAddress(e) && !addressable(holder) {
		x = w.variable(x, nameFor(holder))
	}
	if e.hidden != nil {
		return code{text: w.failIfHiddenNil(e, x).primary() + "." + e.object.Name()}
	}
	var path strings.Builder
	for _, field := range e.embedded {
		path.WriteString("." + field.Name())
		if canBeNil(field.Type()) {
			x = w.stable(x, nameFor(holder))
			w.failIf(x.primary()+path.String()+" == "+w.builtin("nil"), holder.operand()+path.String()+" is nil")
		}
	}
	return code{text: x.primary() + "." + e.object.Name(), costly: x.costly}
}

// failIfHiddenNil writes the nil check for an embedded pointer that the package cannot name.
// The generated code checks that pointer by reflection. failIfHiddenNil returns x, the value
// selected from, in a form that is safe to evaluate again.
func (w *Writer) failIfHiddenNil(e *Expr, x code) code {
	holder := e.args[0]
	if !addressable(holder) {
		x = w.variable(x, nameFor(holder))
	}
	x = w.stable(x, nameFor(holder))
	arguments := []string{x.text}
	// For a value receiver, the wrapper may have a pointer, written as *w.T.
	isPointer := canBeNil(holder.typ) || holder.op == opVariable && strings.HasPrefix(w.value(holder).text, "*")
	if !isPointer {
		arguments[0] = "&" + x.primary()
	}
	for _, i := range e.hidden {
		arguments = append(arguments, strconv.Itoa(i))
	}
	w.failIf(w.names.Import(GeneratedPackage)+".EmbedsNil("+strings.Join(arguments, ", ")+")", "the embedded field that holds "+e.label+" is nil")
	return x
}

// unlessError writes a call that returns a value and an error, with an early return on the error,
// and returns the value.
func (w *Writer) unlessError(e *Expr, call code) code {
	if w.block.variables[call.text] == "" {
		value, err := w.names.Local(nameFor(e)), w.names.Local("failure")
		w.block.variables[call.text] = value
		leave := w.fail(e.label + " failed")
		if w.OnError != nil {
			leave = w.OnError(err)
		}
		w.line(value+", "+err+" := "+call.text, "if "+err+" != "+w.builtin("nil")+" {", leave, "}")
	}
	return code{text: w.block.variables[call.text]}
}

// needsAddress reports whether a selection is a pointer method of a value.
func needsAddress(e *Expr) bool {
	object, _, _ := types.LookupFieldOrMethod(e.args[0].typ, false, e.object.Pkg(), e.object.Name())
	return object == nil
}

func addressable(e *Expr) bool {
	switch e.op {
	case opVariable, opDeref:
		return true
	case opSelect:
		return canBeNil(e.args[0].typ) || addressable(e.args[0])
	default:
		return false
	}
}

func (w *Writer) index(e *Expr) code {
	collection, position := e.args[0], e.args[1]
	x, i := w.value(collection), w.value(position)
	if _, ok := coreType(collection.typ).(*types.Map); ok {
		return w.entry(x.primary()+"["+i.text+"]", e.label)
	}
	_, isArray := types.Unalias(collection.typ).Underlying().(*types.Array)
	if position.value == nil || !isArray && collection.value == nil {
		x = w.stable(x, nameFor(collection))
		if position.value == nil {
			i = w.stable(i, "i")
		}
		w.failIf(w.outOfRange(position, i, w.builtin("len")+"("+x.text+")"), e.label+" is out of range")
	}
	return code{text: x.primary() + "[" + i.text + "]", costly: x.costly}
}

func (w *Writer) outOfRange(position *Expr, i code, length string) string {
	switch {
	case position.value != nil && constant.Sign(position.value) == 0:
		return length + " == 0"
	case position.value != nil:
		return length + " <= " + constant.ToInt(position.value).ExactString()
	case isKind(position.typ, types.Int):
		return i.text + " < 0 || " + i.text + " >= " + length
	}
	// A negative index converts to a huge one.
	wide := w.builtin("uint64")
	return wide + "(" + i.text + ") >= " + wide + "(" + length + ")"
}

// entry writes a map lookup that fails if the entry is missing. Otherwise all calls with a
// missing entry would share the key made from the zero value.
func (w *Writer) entry(lookup, label string) code {
	if w.block.variables[lookup] == "" {
		entry, found := w.names.Local("entry"), w.names.Local("ok")
		w.block.variables[lookup] = entry
		w.line(entry + ", " + found + " := " + lookup)
		w.failIf("!"+found, label+" is missing")
	}
	return code{text: w.block.variables[lookup]}
}

// nameFor suggests a variable name: user for req.GetUser().
func nameFor(e *Expr) string {
	for e.object == nil || e.object.Name() == "String" {
		if len(e.args) == 0 {
			return "value"
		}
		e = e.args[0]
	}
	name := []rune(strings.TrimPrefix(e.object.Name(), "Get"))
	for i := 0; i < len(name) && unicode.IsUpper(name[i]); i++ {
		if i == 0 || i == len(name)-1 || unicode.IsUpper(name[i+1]) {
			name[i] = unicode.ToLower(name[i])
		}
	}
	if !token.IsIdentifier(string(name)) {
		return "value"
	}
	return string(name)
}
