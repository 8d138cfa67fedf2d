package check

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ast/edge"
)

// walk follows one value forward from its origin, to learn where one of its
// methods can be called. A slice, map, channel or pointer stands for what it
// holds, and a field stands for that field of every value of its struct.
type walk struct {
	*program
	origin origin
	candidate

	// holders are the decorators that the value has been put in. Each is then as bare as the value.
	decorators   []types.Type
	visited      map[any]bool
	canBeInCache map[types.Type]bool // the answers of fits, for the present holders
	frames       map[*types.Var]*frame

	usedAs  types.Object // the annotated interface that it is used as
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

func newWalk(o origin, c candidate) *walk {
	return &walk{program: o.program, origin: o, candidate: c, visited: map[any]bool{}, canBeInCache: map[types.Type]bool{}, frames: map[*types.Var]*frame{}}
}

// firstVisit marks a place, and reports whether it was new.
func (w *walk) firstVisit(place any) bool {
	seen := w.visited[place]
	w.visited[place] = true
	return !seen
}

// followToConstructor takes a step, and reports whether that step alone leads to a constructor.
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

// noteUse notes that the value is used as t.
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

// canBeIn reports whether the value, or a holder of it, can be in something of type t.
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

// reach goes on from an expression that may have the value.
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

// followParent goes to wherever the syntax around v takes it.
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

// followSelection looks at a method that is selected from the value.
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
	// No wrapper stands between the caller and what the method hands out.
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
		w.reachResults(result, p) // a library's generic container gives it back
	}
}

// noteCall notes a call of the method, unless a decorator only hands its own call on.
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
