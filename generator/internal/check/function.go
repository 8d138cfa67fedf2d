package check

import (
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ast/edge"

	"github.com/lockgen/lockgen/generator/internal/model"
)

// function is a function, a method or a function literal.
type function struct {
	object *types.Func // nil for a literal
	source site        // zero for a function of a library or an interface
}

func (f function) hasBody() bool { return f.source.checker != nil }

func (f function) signature() *types.Signature {
	if f.object != nil {
		return f.object.Signature()
	}
	if f.hasBody() {
		if signature, ok := f.source.value().typ().(*types.Signature); ok {
			return signature
		}
	}
	return types.NewSignatureType(nil, nil, nil, nil, nil, false)
}

func (p *program) function(object *types.Func) function {
	return function{object.Origin(), p.declared[object.Origin()].source}
}

// enclosingFunction returns the innermost function around s, or the zero function.
func (s site) enclosingFunction() function {
	for cursor := range s.Enclosing((*ast.FuncLit)(nil), (*ast.FuncDecl)(nil)) {
		if decl, ok := cursor.Node().(*ast.FuncDecl); ok {
			object, _ := s.Info.Defs[decl.Name].(*types.Func)
			return s.declared[object]
		}
		return function{source: s.at(cursor)}
	}
	return function{}
}

// callees returns the functions that a call may run.
func (s site) callees() []function { return s.child(edge.CallExpr_Fun).functions() }

// functions returns the functions that the expression s may evaluate to.
func (s site) functions() []function {
	found, known := s.resolved[s]
	if !known {
		s.resolved[s] = nil // in case s is defined in terms of itself
		for _, f := range s.resolveFunctions() {
			if !slices.Contains(found, f) {
				found = append(found, f)
			}
		}
		s.resolved[s] = found
	}
	return found
}

func (s site) resolveFunctions() []function {
	switch object := s.Info.Uses[nameOf(s.expr())].(type) {
	case *types.Func:
		if targets := s.targets(object); len(targets) > 0 {
			return targets
		}
		return []function{s.function(object)}
	case *types.Var:
		if sources, known := s.sourcesOf(object); known {
			return functionsOf(sources)
		}
	}
	switch node := s.Node().(type) {
	case *ast.FuncLit:
		return []function{{source: s}}
	case *ast.ParenExpr:
		return s.child(edge.ParenExpr_X).functions()
	case *ast.CallExpr:
		if s.Info.Types[node.Fun].IsType() && len(node.Args) == 1 {
			return s.nth(edge.CallExpr_Args, 0).functions()
		}
		if wrapped, ok := s.Wrapped(s.Info.Uses[nameOf(node.Fun)]).(*types.Func); ok {
			return []function{s.function(wrapped)}
		}
		callees := s.callees()
		if len(callees) == 1 && callees[0].hasBody() {
			return functionsOf(callees[0].returned())
		}
		// Assume that a function such as sync.OnceValue returns one that runs its argument.
		if len(node.Args) == 1 && types.Identical(s.nth(edge.CallExpr_Args, 0).value().typ(), s.value().typ()) {
			return s.nth(edge.CallExpr_Args, 0).functions()
		}
	}
	// The source of s is unknown. It may be any function of its type that is used as a value.
	t, ok := s.value().typ().Underlying().(*types.Signature)
	if !ok {
		return nil
	}
	generic := isGeneric(t)
	return functionsOf(slices.DeleteFunc(slices.Clone(s.functionValues), func(other site) bool {
		given, ok := other.value().typ().(*types.Signature)
		matches := ok && (types.Identical(given, t) || generic && isGeneric(other.value().declaredDestination()) && sameShape(given, t))
		return !matches
	}))
}

func functionsOf(sites []site) (found []function) {
	for _, s := range sites {
		found = append(found, s.functions()...)
	}
	return found
}

// targets returns the program's methods that a call of an interface's or a wrapper's
// method may run.
func (c *checker) targets(method *types.Func) (found []function) {
	if !c.isDispatched(method) {
		return nil
	}
	for _, target := range c.methods[method.Name()] {
		if c.mayRun(method, target) {
			found = append(found, c.declared[target])
		}
	}
	return found
}

// mayRun reports whether a call of dispatched may run target. The type of target must
// implement the interface, unless a struct embeds that type and may add the other methods.
func (x *index) mayRun(dispatched, target *types.Func) bool {
	owner := model.Owner(target)
	if isAbstract(dispatched) && owner != nil && !x.embedded[owner] && !x.implements(owner.Type(), dispatched.Signature().Recv().Type()) {
		return false
	}
	return sameShape(dispatched.Origin().Signature(), target.Signature())
}

// returned returns the expressions that f returns.
func (f function) returned() (found []site) {
	for cursor := range f.source.Preorder((*ast.ReturnStmt)(nil)) {
		if s := f.source.at(cursor); s.enclosingFunction() == f && len(s.Node().(*ast.ReturnStmt).Results) == 1 {
			found = append(found, s.nth(edge.ReturnStmt_Results, 0))
		}
	}
	return found
}

// yields reports whether f is an iterator, and call calls its yield function.
func (f function) yields(call site) bool {
	return model.IsIterator(f.signature()) && call.variable(call.call().Fun) == f.signature().Params().At(0)
}

// sourcesOf returns the expressions that the function variable v gets its value from. They
// are known only if v is assigned once, or is a parameter of a declared function.
func (s site) sourcesOf(v *types.Var) (sources []site, known bool) {
	if _, isFunction := v.Type().Underlying().(*types.Signature); !isFunction {
		return nil, false
	}
	if initial, ok := s.initial[v]; ok {
		return []site{initial}, !slices.ContainsFunc(s.mentions[v], func(use site) bool { return use.ParentEdgeKind() == edge.AssignStmt_Lhs })
	}
	b := s.bodyAt(s.Cursor)
	if b == nil || s.selection() != nil {
		return nil, false
	}
	if initial := b.resolve(s.expr()); initial != ast.Unparen(s.expr()) {
		cursor, ok := s.declared[b.function].source.FindNode(initial)
		return []site{s.at(cursor)}, ok
	}
	position := model.Position(b.function.Signature(), v)
	if position < 0 || b.reassigned[v] {
		return nil, false
	}
	// A wrapper replaces the caller's callback with one that wraps its arguments. So the
	// callbacks that are passed through a wrapper never get a bare value.
	wrapped := slices.ContainsFunc(s.handouts(b.function), func(h model.Handout) bool { return h.Callback == position })
	for _, call := range s.callers(s.declared[b.function], !wrapped) {
		if position < len(call.call().Args) {
			sources = append(sources, call.nth(edge.CallExpr_Args, position))
		}
	}
	return sources, true
}

// valuesOf returns the function values that may be f.
func (x *index) valuesOf(f function) []site {
	if x.values == nil {
		x.values = map[function][]site{}
		for _, s := range x.functionValues {
			for _, f := range s.functions() {
				x.values[f] = append(x.values[f], s)
			}
		}
	}
	return x.values[f]
}

type callsKey struct {
	function
	dispatched bool
}

// calls is callers with a cache. Do not call it from resolveFunctions: results are
// incomplete while that runs, and the cache would keep them.
func (p *program) calls(f function, dispatched bool) []site {
	found, known := p.callsOf[callsKey{f, dispatched}]
	if !known {
		found = p.callers(f, dispatched)
		p.callsOf[callsKey{f, dispatched}] = found
	}
	return found
}

// callers returns the calls that may run f. It leaves out those through an
// interface or a wrapper unless dispatched is set.
func (p *program) callers(f function, dispatched bool) (calls []site) {
	mentions := []site{f.source}
	if f.object != nil {
		mentions = slices.Clone(p.mentions[f.object])
	}
	if f.object != nil && f.signature().Recv() != nil && dispatched {
		for _, s := range p.dispatches[f.object.Name()] {
			if p.mayRun(s.Info.Uses[nameOf(s.expr())].(*types.Func), f.object) {
				mentions = append(mentions, s)
			}
		}
	}
	isValue := f.object != nil && f.signature().Recv() == nil && f.source.Summary(f.object) != nil // LockedF(locks) returns it as a value
	for _, s := range mentions {
		if whole, call := called(s.Cursor); call != nil {
			calls = append(calls, s.at(whole.Parent()))
		} else {
			isValue = true
		}
	}
	if !isValue {
		return calls
	}
	for _, call := range p.indirectCalls {
		signature, ok := call.child(edge.CallExpr_Fun).value().typ().Underlying().(*types.Signature)
		if ok && sameShape(signature, f.signature()) && slices.Contains(call.callees(), f) {
			calls = append(calls, call)
		}
	}
	return calls
}

// handouts returns the values that method hands out, according to each annotated interface
// that has such a method.
func (c *checker) handouts(method *types.Func) []model.Handout {
	found, known := c.handedOut[method]
	if known {
		return found
	}
	receiver := method.Signature().Recv()
	for _, i := range c.interfaces {
		if abstract := methodOf(i.Type(), method.Pkg(), method.Name()); receiver != nil && abstract != nil && sameShape(abstract.Signature(), method.Signature()) {
			found = append(found, c.Handouts(i, abstract.Signature())...)
		}
	}
	c.handedOut[method] = found
	return found
}
