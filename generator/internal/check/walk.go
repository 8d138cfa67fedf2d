package check

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ast/edge"

	"github.com/lockgen/lockgen/generator/internal/model"
)

// walk follows one value forward from its origin, to learn where one of its
// methods can be called. A slice, map, channel or pointer stands for what it
// holds, and a field stands for that field of every value of its struct.
type walk struct {
	*program
	origin origin
	candidate

	// holders are the decorators that the value has been put in. Each is then as bare as the value.
	holders []types.Type
	visited map[any]bool
	fitting map[types.Type]bool // the answers of fits, for the present holders
	frames  map[*types.Var]*frame

	met     types.Object // the annotated interface that it is used as
	wrapped bool         // it reaches a constructor
	leaks   []leak
	trial   bool // it only answers endsAt
}

// leak is a place where the method is called, or may be.
type leak struct {
	at     site
	isCall bool
	to     string // the function or field of a library that takes the value
	via    token.Pos
}

// path is how the value got to where it is.
type path struct {
	frame *frame    // nil unless it came in as a parameter
	via   token.Pos // the last call that returned it
}

// frame is a function with the value in one parameter. What it returns goes
// only to the calls that passed the value: another may have passed a wrapper.
type frame struct {
	function
	calls   []caller
	results []int
}

type caller struct {
	site
	path
}

func newWalk(o origin, c candidate) *walk {
	return &walk{program: o.program, origin: o, candidate: c, visited: map[any]bool{}, fitting: map[types.Type]bool{}, frames: map[*types.Var]*frame{}}
}

// firstVisit marks a place, and reports whether it was new.
func (w *walk) firstVisit(place any) bool {
	seen := w.visited[place]
	w.visited[place] = true
	return !seen
}

// endsAt takes a step, and reports whether that step alone leads to a constructor.
func (w *walk) endsAt(step func(*walk)) bool {
	step(w)
	if w.trial || !w.wrapped {
		return w.trial
	}
	alone := newWalk(w.origin, w.candidate)
	alone.holders, alone.trial = slices.Clone(w.holders), true
	step(alone)
	return alone.wrapped
}

// meet notes that the value is used as t.
func (w *walk) meet(t types.Type) {
	name := typeName(t)
	if name == nil || !slices.Contains(w.usableAs, name) {
		return
	}
	if w.met == nil {
		w.met = name
	}
	if !types.IsInterface(w.origin.from) {
		w.origin.noteImplementation(w.origin.from, name)
	}
}

func (w *walk) isHolder(t types.Type) bool {
	return slices.ContainsFunc(w.holders, func(holder types.Type) bool {
		return typeName(t) != nil && typeName(t) == typeName(holder) || types.Identical(pointee(t), pointee(holder))
	})
}

// fits reports whether the value, or a holder of it, can be in something of type t.
func (w *walk) fits(t types.Type) bool {
	if result, known := w.fitting[t]; known {
		return result
	}
	w.fitting[t] = holds(t, func(t types.Type) bool {
		if !types.IsInterface(t) {
			return w.isHolder(t)
		}
		return w.implements(w.origin.from, t) || slices.ContainsFunc(w.holders, func(holder types.Type) bool { return w.implements(holder, t) })
	})
	return w.fitting[t]
}

// reach goes on from an expression that may have the value.
func (w *walk) reach(v value, p path) {
	type visit struct {
		value
		*frame
	}
	if !w.fits(v.typ()) || v.waived() {
		return
	}
	if w.firstVisit(visit{v, p.frame}) {
		w.meet(v.typ())
		w.move(v, p)
	}
}

// move goes to wherever the syntax around v takes it.
func (w *walk) move(v value, p path) {
	parent := v.parent()
	switch v.ParentEdgeKind() {
	case edge.ParenExpr_X, edge.StarExpr_X, edge.UnaryExpr_X, edge.IndexExpr_X, edge.SliceExpr_X:
		w.reach(parent.value(), p)
	case edge.TypeAssertExpr_X:
		w.assert(parent, p)
	case edge.SelectorExpr_X:
		w.selected(parent, p)
	case edge.AssignStmt_Rhs, edge.ValueSpec_Values:
		w.assign(parent, v.target(), p)
	case edge.SendStmt_Value:
		w.fill(parent, parent.Node().(*ast.SendStmt).Chan, p)
	case edge.IndexExpr_Index:
		if v.destination() != nil {
			w.assign(parent.parent(), parent.expr(), p)
		}
	case edge.RangeStmt_X:
		loop := parent.Node().(*ast.RangeStmt)
		w.assign(v.site, loop.Key, p)
		w.assign(v.site, loop.Value, p)
	case edge.CompositeLit_Elts, edge.KeyValueExpr_Key, edge.KeyValueExpr_Value:
		literal, field := v.literal()
		isDecorator := w.decorates(literal.value().typ(), field)
		if isDecorator {
			w.hold(literal.value().typ())
		}
		if isDecorator || field == nil {
			w.reach(literal.value(), p)
		}
		if field != nil {
			w.storeField(v.site, literal.value().typ(), field, p)
		}
	case edge.ReturnStmt_Results:
		w.leave(v.enclosingFunction(), v.position(), p)
	case edge.CallExpr_Args:
		w.pass(v, p)
	default:
	}
}

func (w *walk) assert(assertion site, p path) {
	if assertion.Node().(*ast.TypeAssertExpr).Type != nil {
		w.reach(assertion.value(), p)
		return
	}
	if statement, ok := assertion.Parent().Parent().Node().(*ast.TypeSwitchStmt); ok {
		for _, clause := range statement.Body.List {
			if v, ok := assertion.Info.Implicits[clause].(*types.Var); ok {
				w.store(v, assertion, p)
			}
		}
	}
}

// selected looks at a method that is selected from the value.
func (w *walk) selected(s site, p path) {
	selection := s.selection()
	if selection == nil || selection.Kind() != types.MethodVal || s.waived() {
		return
	}
	method := selection.Obj().(*types.Func)
	if method.Name() == w.method.Name() && has(selection.Recv(), w.method) {
		w.called(s, p)
	}
	whole, call := called(s.Cursor)
	if call == nil {
		return
	}
	result := s.at(whole.Parent())
	// No wrapper stands between the caller and what the method hands out.
	for _, handout := range s.handouts(method) {
		if handout.Callback < 0 {
			w.reach(value{result, handout.Position}, p)
		} else if handout.Callback < len(call.Args) {
			for _, callback := range result.nth(edge.CallExpr_Args, handout.Callback).functions() {
				w.receive(callback, handout.Position, s, p)
			}
		}
	}
	if !isAbstract(method) && !s.function(method).seen() && !w.isHolder(selection.Recv()) {
		w.reachResults(result, p) // a library's generic container gives it back
	}
}

// called notes a call of the method, unless a decorator only hands its own call on.
func (w *walk) called(s site, p path) {
	w.bareCalls[s] = true
	for cursor := range s.Enclosing((*ast.FuncLit)(nil)) {
		if adapter := s.at(cursor.Parent()); adapter.adaptsDecorator(w.method) && has(adapter.value().typ(), w.method) {
			w.hold(adapter.value().typ())
			w.reach(adapter.value(), p)
			return
		}
	}
	for _, holder := range w.holders {
		f := w.function(methodOf(holder, w.method.Pkg(), w.method.Name()))
		if f.seen() && slices.ContainsFunc(f.withHelpers(), func(f function) bool { return within(s.pos(), f.source.Node()) }) {
			return
		}
	}
	w.leaks = append(w.leaks, leak{at: s, isCall: true, via: p.via})
}

// decorates reports whether t is a decorator of the value, once that is in
// field, or is an element of t if field is nil.
func (w *walk) decorates(t types.Type, field *types.Var) bool {
	if !has(t, w.method) || field != nil && !w.canCall(field.Type()) {
		return false
	}
	f := w.function(methodOf(t, w.method.Pkg(), w.method.Name()))
	return field != nil && field.Embedded() || f.seen() && f.forwards(w.method)
}

// hold makes t a holder. Its methods may call one another, so their receivers are followed.
func (w *walk) hold(t types.Type) {
	if w.isHolder(t) {
		return
	}
	w.holders = append(w.holders, t)
	clear(w.fitting)
	if named := model.Named(t); named != nil {
		for own := range named.Methods() {
			if f := w.function(own); f.seen() {
				w.store(f.signature().Recv(), f.source, path{})
			}
		}
	}
}

// pass follows an argument into the functions that the call may run.
func (w *walk) pass(v value, p path) {
	call := v.parent()
	w.meet(v.destination())
	for _, as := range v.providedAs() {
		w.supply(as, v.site, p)
	}
	switch function := v.Info.Types[call.call().Fun]; {
	case function.IsType():
		if w.decorates(function.Type, nil) && !types.IsInterface(function.Type) {
			w.hold(function.Type) // a list of values that is itself one
		}
		w.reach(call.value(), p)
		return
	case function.IsBuiltin() && nameOf(call.call().Fun).Name == "copy":
		w.fill(call, call.call().Args[0], p)
		return
	case function.IsBuiltin():
		w.reach(call.value(), p)
		return
	}
	callees := call.callees()
	if f := call.enclosingFunction(); f.yields(call) {
		// An iterator is a container of what it yields.
		for _, s := range w.valuesOf(f) {
			w.move(s.value(), p)
		}
	}
	// In a list of middleware, there is no telling which one runs at which call.
	if len(callees) > 1 && slices.Contains(w.indirectCalls, call) {
		if wrappers := slices.DeleteFunc(slices.Clone(callees), func(f function) bool { return !w.wrapsIn(f) }); len(wrappers) > 0 {
			callees = wrappers
		}
	}
	position := v.position()
	if len(callees) > 0 && call.passesReceiver(callees[0]) {
		position--
		if position < 0 && callees[0].object.Name() == w.method.Name() {
			w.called(call.child(edge.CallExpr_Fun), p)
		}
	}
	for _, f := range callees {
		variable, declared := parameter(f.signature(), call.call(), position)
		switch wrapped := call.constructs(f); {
		case variable == nil:
		case wrapped != nil:
			w.construct(wrapped, call, p)
		case f.seen():
			w.enter(f, variable, caller{call, p})
		default:
			w.escape(v, f.object, declared, p)
		}
	}
}

// passesReceiver reports whether a call runs the method f as T.M(receiver, ...) does.
func (s site) passesReceiver(f function) bool {
	called, ok := s.child(edge.CallExpr_Fun).value().typ().Underlying().(*types.Signature)
	return ok && f.signature().Recv() != nil && called.Params().Len() > f.signature().Params().Len()
}

// constructs returns the type that f wraps, if f is a wrapper's constructor.
func (c *checker) constructs(f function) types.Object {
	if f.object == nil {
		return nil
	}
	return c.Wrapped(f.object)
}

// wrapsIn reports whether f is, or mentions, the constructor of a wrapper that locks the method.
func (w *walk) wrapsIn(f function) bool {
	return slices.ContainsFunc(w.origin.constructedIn(f), func(wrapped types.Object) bool { return w.origin.Summary(wrapped).Guard(w.method.Name()) != nil })
}

// constructedIn returns the types whose wrappers' constructors f is or mentions.
func (c *checker) constructedIn(f function) []types.Object {
	if !f.seen() {
		return []types.Object{c.constructs(f)}
	}
	found, known := c.constructed[f]
	if known {
		return found
	}
	for node := range ast.Preorder(f.source.Node()) {
		name, _ := node.(*ast.Ident)
		if object, ok := f.source.Info.Uses[name].(*types.Func); ok && c.Wrapped(object) != nil {
			found = append(found, c.Wrapped(object))
		}
	}
	c.constructed[f] = found
	return found
}

// construct ends the walk, unless the wrapper passes the method through unlocked.
func (w *walk) construct(wrapped types.Object, call site, p path) {
	w.meet(wrapped.Type())
	if call.Summary(wrapped).Guard(w.method.Name()) != nil {
		w.wrapped = true
	} else if t := call.value().typ(); has(t, w.method) {
		w.hold(t)
		w.reach(call.value(), p)
	}
}

func (w *walk) enter(f function, v *types.Var, from caller) {
	fr, entered := w.frames[v]
	if !entered {
		fr = &frame{function: f}
		w.frames[v] = fr
	}
	fr.calls = append(fr.calls, from)
	for _, i := range fr.results {
		w.reach(value{from.site, i}, from.path)
	}
	if !entered {
		w.store(v, f.source, path{fr, from.via})
	}
}

// receive gives the value to a parameter of f, which other code than the program's calls.
func (w *walk) receive(f function, position int, at site, p path) {
	if position >= f.signature().Params().Len() {
		return
	}
	v := f.signature().Params().At(position)
	switch wrapped := at.constructs(f); {
	case wrapped != nil:
		w.meet(wrapped.Type())
		w.wrapped = w.wrapped || w.wrapsIn(f)
	case f.seen():
		w.store(v, f.source, path{via: p.via})
	case has(v.Type(), w.method):
		w.escapeTo(f.object, at, p)
	}
}

// leave follows a result of f to its callers.
func (w *walk) leave(f function, position int, p path) {
	w.meet(typeAt(f.signature().Results(), position))
	if fr := p.frame; fr != nil && fr.function == f {
		if !slices.Contains(fr.results, position) {
			fr.results = append(fr.results, position)
			for _, from := range fr.calls {
				w.reach(value{from.site, position}, from.path)
			}
		}
		return
	}
	type exit struct {
		function
		position int
	}
	if !f.seen() || !w.firstVisit(exit{f, position}) {
		return
	}
	// Through the interface, this result is wrapped or else followed from its receiver.
	handedOut := f.object != nil && slices.ContainsFunc(f.source.handouts(f.object), func(h model.Handout) bool { return h.Callback < 0 && h.Position == position })
	calls := w.calls(f, !handedOut)
	for _, call := range calls {
		w.reach(value{call, position}, path{via: call.pos()})
	}
	w.provide(f, position, len(calls) > 0, p)
}

func (w *walk) reachResults(call site, p path) {
	results := 1
	if tuple, several := call.Info.TypeOf(call.expr()).(*types.Tuple); several {
		results = tuple.Len()
	}
	for i := range results {
		w.reach(value{call, i}, p)
	}
}
