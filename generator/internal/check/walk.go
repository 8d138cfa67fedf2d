package check

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ast/edge"
)

// walk follows one value forward from its origin, to find where one of its methods can be
// called.
//
// It makes two simplifications. It does not tell a slice, map, channel or pointer from its
// elements. And it treats a field as one place, shared by all values of its struct.
type walk struct {
	*program
	origin origin
	candidate

	// decorators are the decorator types that the value has been put in. Calling one
	// calls the bare value, so the walk follows them too.
	decorators   []types.Type
	visited      map[any]bool
	canBeInCache map[types.Type]bool // valid for the present decorators
	frames       map[*types.Var]*frame

	usedAs   types.Object // the first annotated interface that the value is used as
	wrapped  bool         // the value reaches a wrapper's constructor
	leaks    []leak
	inModule token.Pos // an fx decorator that wraps the value for one module only
	trial    bool      // the walk was started by followToConstructor
}

// leak is a place where the method is called on the bare value, or where a library gets
// the value and may call the method.
type leak struct {
	at     site
	isCall bool
	to     string    // the function or field of a library that takes the value
	via    token.Pos // see path
}

// path is how the value got to where it is.
type path struct {
	frame *frame    // nil unless the value came in as a parameter
	via   token.Pos // the last call that returned the value, for the message
}

func newWalk(o origin, c candidate) *walk {
	return &walk{program: o.program, origin: o, candidate: c, visited: map[any]bool{}, canBeInCache: map[types.Type]bool{}, frames: map[*types.Var]*frame{}}
}

// firstVisit marks a place as visited, and reports whether this is the first time.
func (w *walk) firstVisit(place any) bool {
	seen := w.visited[place]
	w.visited[place] = true
	return !seen
}

// followToConstructor takes a step, and reports whether that step leads to a wrapper's
// constructor.
//
// w.wrapped may have been set by an earlier step, so the step is repeated in a fresh trial
// walk. A trial walk assumes the answer true, and starts no trials of its own.
func (w *walk) followToConstructor(step func(*walk)) bool {
	step(w)
	if w.trial || !w.wrapped {
		return w.trial
	}
	alone := newWalk(w.origin, w.candidate)
	alone.decorators, alone.trial = slices.Clone(w.decorators), true
	step(alone)
	return alone.wrapped
}

// noteUse records that the value is used as type t. If t is an annotated interface, this
// makes the value's type an implementation of it.
func (w *walk) noteUse(t types.Type) {
	name := typeName(t)
	if name == nil || !slices.Contains(w.usableAs, name) {
		return
	}
	if w.usedAs == nil {
		w.usedAs = name
	}
	if !types.IsInterface(w.origin.from) {
		w.origin.noteImplementation(w.origin.from, name)
	}
}

// canBeIn reports whether an expression of type t can contain the value, or a decorator of
// it.
func (w *walk) canBeIn(t types.Type) bool {
	if result, known := w.canBeInCache[t]; known {
		return result
	}
	w.canBeInCache[t] = containsType(t, func(t types.Type) bool {
		if !types.IsInterface(t) {
			return w.isDecorator(t)
		}
		return w.implements(w.origin.from, t) || slices.ContainsFunc(w.decorators, func(decorator types.Type) bool { return w.implements(decorator, t) })
	})
	return w.canBeInCache[t]
}

// reach continues the walk from an expression that may contain the value.
func (w *walk) reach(v value, p path) {
	type visit struct {
		value
		*frame
	}
	if !w.canBeIn(v.typ()) || v.waived() {
		return
	}
	if w.firstVisit(visit{v, p.frame}) {
		w.noteUse(v.typ())
		w.followParent(v, p)
	}
}

// followParent takes one step: to wherever the syntax around v puts the value.
func (w *walk) followParent(v value, p path) {
	parent := v.parent()
	switch v.ParentEdgeKind() {
	case edge.ParenExpr_X, edge.StarExpr_X, edge.UnaryExpr_X, edge.IndexExpr_X, edge.SliceExpr_X:
		w.reach(parent.value(), p)
	case edge.TypeAssertExpr_X:
		w.followAssertion(parent, p)
	case edge.SelectorExpr_X:
		w.followSelection(parent, p)
	case edge.AssignStmt_Rhs, edge.ValueSpec_Values:
		w.assign(parent, v.target(), p)
	case edge.SendStmt_Value:
		w.storeInside(parent, parent.Node().(*ast.SendStmt).Chan, p)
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
		decorates := w.becomesDecorator(literal.value().typ(), field)
		if decorates {
			w.addDecorator(literal.value().typ())
		}
		if decorates || field == nil {
			w.reach(literal.value(), p)
		}
		if field != nil {
			w.storeField(v.site, literal.value().typ(), field, p)
		}
	case edge.ReturnStmt_Results:
		w.reachCallers(v.enclosingFunction(), v.position(), p)
	case edge.CallExpr_Args:
		w.pass(v, p)
	default:
	}
}

// followAssertion follows the value through a type assertion, or into the variables of a
// type switch.
func (w *walk) followAssertion(assertion site, p path) {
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

// followSelection handles x.Method, where x may contain the value.
func (w *walk) followSelection(s site, p path) {
	selection := s.selection()
	if selection == nil || selection.Kind() != types.MethodVal || s.waived() {
		return
	}
	method := selection.Obj().(*types.Func)
	if method.Name() == w.method.Name() && hasMethod(selection.Recv(), w.method) {
		w.noteCall(s, p)
	}
	whole, call := called(s.Cursor)
	if call == nil {
		return
	}
	result := s.at(whole.Parent())
	// The receiver has no wrapper, so nothing wraps the values that the method hands out.
	for _, handout := range s.handouts(method) {
		if handout.IsResult() {
			w.reach(value{result, handout.Position}, p)
		} else if handout.Callback < len(call.Args) {
			for _, callback := range result.nth(edge.CallExpr_Args, handout.Callback).functions() {
				w.receive(callback, handout.Position, s, p)
			}
		}
	}
	if !isAbstract(method) && !s.function(method).hasBody() && !w.isDecorator(selection.Recv()) {
		w.reachResults(result, p) // x may be a library's generic container, which returns the value
	}
}

// noteCall records a call of the method as a leak, unless the call is a decorator passing
// on its own call.
func (w *walk) noteCall(s site, p path) {
	w.bareCalls[s] = true
	for cursor := range s.Enclosing((*ast.FuncLit)(nil)) {
		if adapter := s.at(cursor.Parent()); adapter.isDecoratorFunc(w.method) && hasMethod(adapter.value().typ(), w.method) {
			w.addDecorator(adapter.value().typ())
			w.reach(adapter.value(), p)
			return
		}
	}
	for _, decorator := range w.decorators {
		f := w.function(methodOf(decorator, w.method.Pkg(), w.method.Name()))
		if f.hasBody() && slices.ContainsFunc(f.withHelpers(), func(f function) bool { return within(s.pos(), f.source.Node()) }) {
			return
		}
	}
	w.leaks = append(w.leaks, leak{at: s, isCall: true, via: p.via})
}
