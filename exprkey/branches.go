package exprkey

import (
	"go/types"
	"slices"
	"strings"
)

// logical writes && and ||. The statements that the right operand needs run only if it is evaluated.
func (w *Writer) logical(e *Expr) code {
	x := w.value(e.args[0])
	var y code
	statements := w.nested(func() {
		w.assume(e.args[0], e.name == "&&")
		y = w.value(e.args[1])
	})
	if len(statements) == 0 {
		return infix(x, e.name, y)
	}
	result := w.names.Local("holds")
	if isKind(e.typ, types.Bool) {
		w.line(result + " := " + x.text)
	} else {
		w.line("var " + result + " " + w.names.Type(e.typ) + " = " + x.text)
	}
	if e.name == "&&" {
		w.line("if " + result + " {")
	} else {
		w.line("if !" + result + " {")
	}
	w.line(statements...)
	w.line(result+" = "+y.text, "}")
	return code{text: result}
}

// assume records that condition has this outcome, so that p.ID needs no
// nil check after p != nil.
func (w *Writer) assume(condition *Expr, outcome bool) {
	switch {
	case condition.op == opUnary:
		w.assume(condition.args[0], !outcome)
	case condition.op != opBinary:
	case condition.name == "&&" && outcome, condition.name == "||" && !outcome:
		w.assume(condition.args[0], outcome)
		w.assume(condition.args[1], outcome)
	case condition.name == "!=" && outcome, condition.name == "==" && !outcome:
		// Only a path such as a.b.c has the same text each time that it is written.
		if x, y := condition.args[0], condition.args[1]; isPath(x) && (isNil(y) || y.op == opLiteral) {
			var path code
			w.nested(func() { path = w.value(x) })
			w.block.ruledOut[path.text+" == "+y.label] = true
		}
	}
}

func isPath(e *Expr) bool {
	return e.op == opVariable || e.op == opSelect && isPath(e.args[0])
}

func (w *Writer) choice(e *Expr, name string) code {
	return w.assignChoice(e, name, func(branch *Expr) string { return w.value(branch).text })
}

func (w *Writer) assignChoice(e *Expr, name string, write func(*Expr) string) code {
	result := w.names.Local(name)
	w.line("var " + result + " " + w.names.Type(e.typ))
	var assign func(*Expr)
	assign = func(branch *Expr) {
		if branch.op == opChoice && types.Identical(branch.typ, e.typ) {
			w.branches(branch, assign)
		} else {
			w.line(result + " = " + write(branch))
		}
	}
	w.branches(e, assign)
	return code{text: result}
}

// If adds an if statement. Its body has the early returns that write adds to w, followed by the
// statements that write returns.
func (w *Writer) If(condition *Expr, write func() []string) {
	w.line("if " + w.value(condition).text + " {")
	w.line(w.nested(func() { w.assume(condition, true); w.line(write()...) })...)
	w.line("}")
}

func (w *Writer) branches(choice *Expr, write func(*Expr)) {
	condition := choice.args[0]
	w.line("if " + w.value(condition).text + " {")
	w.line(w.nested(func() { w.assume(condition, true); write(choice.args[1]) })...)
	w.line("} else {")
	w.line(w.nested(func() { w.assume(condition, false); write(choice.args[2]) })...)
	w.line("}")
}

// element is the variable of the loop that a map() becomes.
type element struct {
	name string
	used bool
}

func hasList(list []*Expr) bool { return slices.ContainsFunc(list, (*Expr).IsList) }

func (w *Writer) list(e *Expr, name string) string {
	stringSlice := types.NewSlice(types.Typ[types.String])
	switch {
	case e.op == opList && !hasList(e.args):
		return w.names.Type(stringSlice) + "{" + w.values(e.args, ", ") + "}"
	case e.op == opMap && e.args[1].object == e.object && e.args[1].op == opVariable && types.AssignableTo(e.args[0].typ, stringSlice):
		return w.value(e.args[0]).text
	}
	keys := w.names.Local(name)
	if e.op == opMap {
		items := w.stable(w.value(e.args[0]), nameFor(e.args[0]))
		w.line(keys + " := " + w.builtin("make") + "(" + w.names.Type(stringSlice) + ", 0, " + w.builtin("len") + "(" + items.text + "))")
	} else {
		w.line("var " + keys + " " + w.names.Type(stringSlice))
	}
	w.appendKeys(keys, e)
	return keys
}

func (w *Writer) appendKeys(keys string, e *Expr) {
	switch {
	case !e.IsList():
		w.line(keys + " = " + w.builtin("append") + "(" + keys + ", " + w.value(e).text + ")")
	case e.op == opChoice:
		w.branches(e, func(branch *Expr) { w.appendKeys(keys, branch) })
	case e.op == opList:
		for _, member := range e.args {
			w.appendKeys(keys, member)
		}
	default:
		items := w.stable(w.value(e.args[0]), nameFor(e.args[0]))
		each := &element{name: w.names.Local(singular(nameFor(e.args[0])))}
		w.elements[e.object] = each
		body := w.nested(func() { w.appendKeys(keys, e.args[1]) })
		if each.used {
			w.line("for _, " + each.name + " := range " + items.text + " {")
		} else {
			w.line("for range " + items.text + " {")
		}
		w.line(body...)
		w.line("}")
	}
}

func singular(plural string) string {
	if name, ok := strings.CutSuffix(plural, "s"); ok && len(name) > 1 && !strings.HasSuffix(name, "e") {
		return name
	}
	return "item"
}
