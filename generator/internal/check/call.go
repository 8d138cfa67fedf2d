package check

import (
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ast/edge"

	"github.com/lockgen/lockgen/generator/internal/model"
)

// This file follows a value into the functions that get it, and out to their callers.

// frame is a function that has the value in one parameter. If the function returns the
// value, the walk goes back only to the calls that passed it in. Other calls may have
// passed a wrapper, and following them would give false findings.
type frame struct {
	function
	calls   []caller // the calls that pass the value in
	results []int    // the positions of the results that may be the value
}

type caller struct {
	site
	path
}

// pass follows an argument into the functions that the call may run.
func (w *walk) pass(v value, p path) {
	call := v.parent()
	w.noteUse(v.destination())
	for _, as := range v.providedAs() {
		w.supply(as, v.site, p)
	}
	switch function := v.Info.Types[call.call().Fun]; {
	case function.IsType():
		if w.becomesDecorator(function.Type, nil) && !types.IsInterface(function.Type) {
			w.addDecorator(function.Type) // a slice or map type that implements the interface
		}
		w.reach(call.value(), p)
		return
	case function.IsBuiltin() && nameOf(call.call().Fun).Name == "copy":
		w.storeInside(call, call.call().Args[0], p)
		return
	case function.IsBuiltin():
		w.reach(call.value(), p)
		return
	}
	callees := call.callees()
	if f := call.enclosingFunction(); f.yields(call) {
		// Treat an iterator as a container of the values that it yields.
		for _, s := range w.valuesOf(f) {
			w.followParent(s.value(), p)
		}
	}
	// A call in a loop over middleware has several callees, in an unknown order. If
	// one of them wraps, assume that the whole list does.
	if len(callees) > 1 && slices.Contains(w.indirectCalls, call) {
		if wrappers := slices.DeleteFunc(slices.Clone(callees), func(f function) bool { return !w.wrapsIn(f) }); len(wrappers) > 0 {
			callees = wrappers
		}
	}
	position := v.position()
	if len(callees) > 0 && call.passesReceiver(callees[0]) {
		position--
		if position < 0 && callees[0].object.Name() == w.method.Name() {
			w.noteCall(call.child(edge.CallExpr_Fun), p)
		}
	}
	for _, f := range callees {
		variable, declared := parameter(f.signature(), call.call(), position)
		switch wrapped := call.constructs(f); {
		case variable == nil:
		case wrapped != nil:
			w.construct(wrapped, call, p)
		case f.hasBody():
			w.enter(f, variable, caller{call, p})
		default:
			w.passToLibrary(v, f.object, declared, p)
		}
	}
}

// passesReceiver reports whether the call s has the form T.M(receiver, ...), with the
// receiver of f as its first argument.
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
	return slices.ContainsFunc(w.origin.constructedIn(f), func(wrapped types.Object) bool { return w.origin.Summary(wrapped).Policy(w.method.Name()) != nil })
}

// constructedIn returns the types whose wrappers' constructors f is or mentions.
func (c *checker) constructedIn(f function) []types.Object {
	if !f.hasBody() {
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

// construct handles the value's arrival at a wrapper's constructor. The walk ends there if
// that wrapper locks the method. Otherwise the wrapper is only a decorator.
func (w *walk) construct(wrapped types.Object, call site, p path) {
	w.noteUse(wrapped.Type())
	if call.Summary(wrapped).Policy(w.method.Name()) != nil {
		w.wrapped = true
	} else if t := call.value().typ(); hasMethod(t, w.method) {
		w.addDecorator(t)
		w.reach(call.value(), p)
	}
}

// enter follows the value from a call into the parameter v of f.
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

// receive follows the value into a parameter of f, when the caller is a library or a
// container. There is no call to go back to.
func (w *walk) receive(f function, position int, at site, p path) {
	if position >= f.signature().Params().Len() {
		return
	}
	v := f.signature().Params().At(position)
	switch wrapped := at.constructs(f); {
	case wrapped != nil:
		w.noteUse(wrapped.Type())
		w.wrapped = w.wrapped || w.wrapsIn(f)
	case f.hasBody():
		w.store(v, f.source, path{via: p.via})
	case hasMethod(v.Type(), w.method):
		w.leakTo(f.object, at, p)
	}
}

// reachCallers follows a result of f to the calls of f.
func (w *walk) reachCallers(f function, position int, p path) {
	w.noteUse(typeAt(f.signature().Results(), position))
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
	if !f.hasBody() || !w.firstVisit(exit{f, position}) {
		return
	}
	// Calls through the interface can be skipped for a result that is handed out. Either
	// the receiver's wrapper wraps it, or the walk of the bare receiver follows it.
	handedOut := f.object != nil && slices.ContainsFunc(f.source.handouts(f.object), func(h model.Handout) bool { return h.IsResult() && h.Position == position })
	calls := w.calls(f, !handedOut)
	for _, call := range calls {
		w.reach(value{call, position}, path{via: call.pos()})
	}
	w.provide(f, position, len(calls) > 0, p)
}

// reachResults continues the walk from every result of a call.
func (w *walk) reachResults(call site, p path) {
	results := 1
	if tuple, several := call.Info.TypeOf(call.expr()).(*types.Tuple); several {
		results = tuple.Len()
	}
	for i := range results {
		w.reach(value{call, i}, p)
	}
}
