package check

import (
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ast/edge"

	"github.com/lockgen/lockgen/generator/internal/model"
)

// candidate is a method of a type that may have to run through a wrapper.
type candidate struct {
	method *types.Func
	owner  types.Object // the annotated struct, if it is one's

	// Otherwise, the annotated interfaces that the type could be used as.
	usableAs []types.Object
}

// implementation is a type that the program uses as an annotated interface. To
// have the methods is not enough: a server and a job may both have Run.
type implementation struct {
	whole types.Object // nil for a struct without a name
	of    types.Object
}

// candidatesOf returns those of t or *t.
func (c *checker) candidatesOf(t types.Type) []candidate {
	t = pointee(t)
	found, known := c.candidates[t]
	if known || isTypeParameter(t) {
		return found
	}
	if !types.IsInterface(t) {
		found = c.annotatedMethods(t, t)
	}
	for _, i := range c.interfaces {
		if !c.implements(t, i.Type()) || typeName(t) != nil && c.waivedAt(typeName(t).Pos()) && c.Summary(typeName(t)) == nil {
			continue
		}
		for _, guard := range c.Summary(i).Guards {
			method := methodOf(t, i.Pkg(), guard.Method)
			if method == nil || !types.IsInterface(t) && (c.isDispatched(method) || c.decorates(t, method, i)) {
				continue
			}
			j := slices.IndexFunc(found, func(other candidate) bool { return other.method == method })
			if j < 0 {
				j, found = len(found), append(found, candidate{method: method})
			}
			found[j].usableAs = append(found[j].usableAs, i)
		}
	}
	c.candidates[t] = found
	return found
}

// annotatedMethods returns the methods that whole gets from part with a directive.
func (c *checker) annotatedMethods(whole, part types.Type) (found []candidate) {
	name := typeName(part)
	if name == nil {
		for _, field := range fieldsOf(part) {
			if field.Embedded() {
				found = append(found, c.annotatedMethods(whole, field.Type())...)
			}
		}
		return found
	}
	if c.Summary(name) == nil {
		return nil
	}
	for _, guard := range c.Summary(name).Guards {
		if method := methodOf(whole, name.Pkg(), guard.Method); method != nil && !isAbstract(method) {
			found = append(found, candidate{method: method, owner: name})
		}
	}
	return found
}

// decorates reports whether a method of t leaves its work to another value of
// the interface i. Such a type is bare only if what it holds is.
func (c *checker) decorates(t types.Type, method *types.Func, i types.Object) bool {
	isNext := func(t types.Type) bool {
		name := typeName(t)
		if wrapped := c.Wrapped(name); name != nil && wrapped != nil {
			t = wrapped.Type()
		} else if parameter, ok := types.Unalias(t).(*types.TypeParam); ok {
			t = parameter.Constraint()
		}
		return methodOf(t, method.Pkg(), method.Name()) == methodOf(i.Type(), method.Pkg(), method.Name())
	}
	holdsNext := slices.ContainsFunc(fieldsOf(t), func(field *types.Var) bool { return holds(field.Type(), isNext) })
	f := c.function(method)
	if !f.seen() {
		return holdsNext
	}
	for _, call := range f.delegations() {
		isOwn := within(call.pos(), f.source.Node())
		if (isOwn || holdsNext) && isNext(call.selection().Recv()) && call.passesKey(f, c.Summary(i).Guard(method.Name())) {
			return true
		}
	}
	// A read-only view or a stand-in for a disabled feature does no work.
	last := f.onlyResult()
	return last != nil && (holdsNext || !f.source.Info.Types[last].IsNil())
}

// delegations returns the methods of interfaces and wrappers that f and its helpers select.
func (f function) delegations() (found []site) {
	for _, part := range f.withHelpers() {
		for cursor := range part.source.Preorder((*ast.SelectorExpr)(nil)) {
			s := part.source.at(cursor)
			if method, ok := s.Info.Uses[nameOf(s.expr())].(*types.Func); ok && s.selection() != nil && s.isDispatched(method) {
				found = append(found, s)
			}
		}
	}
	return found
}

// withHelpers returns f, and the unexported functions and methods of its type that it calls.
func (f function) withHelpers() []function {
	all := []function{f}
	for i := 0; i < len(all) && f.object != nil; i++ {
		for node := range ast.Preorder(all[i].source.Node()) {
			name, _ := node.(*ast.Ident)
			if object, ok := f.source.Info.Uses[name].(*types.Func); ok && !object.Exported() && (object.Signature().Recv() == nil || model.Owner(object) == model.Owner(f.object)) {
				if helper := f.source.function(object); helper.seen() && !slices.Contains(all, helper) {
					all = append(all, helper)
				}
			}
		}
	}
	return all
}

// passesKey reports whether s selects a locked method and calls it with
// something made from the parameters that f's key is made from. A method that
// calls itself for each part of a bundle does not.
func (s site) passesKey(f function, guard *model.Guard) bool {
	_, call := called(s.Cursor)
	b := s.bodyAt(s.Cursor)
	if model.Owner(s.selection().Obj().(*types.Func)) == nil || b == nil {
		return false
	}
	if call == nil || b.function != f.object {
		return nameOf(s.expr()).Name == guard.Method
	}
	for position, v := range slices.Collect(f.signature().Params().Variables()) {
		if guard.UsesParameter(position) && !slices.ContainsFunc(call.Args, func(arg ast.Expr) bool { return b.derivesFrom(arg, v) }) {
			return false
		}
	}
	// Another method will do if it has a directive too, as when Reserve calls ReserveMany.
	name := nameOf(s.expr()).Name
	owner := model.Owner(s.selection().Obj().(*types.Func))
	if wrapped := s.Wrapped(owner); wrapped != nil {
		owner = wrapped
	}
	return s.Summary(owner).Guard(name) != nil
}

func (c *checker) refersTo(node ast.Node, v *types.Var) bool {
	for node := range ast.Preorder(node) {
		if name, ok := node.(*ast.Ident); ok && c.variable(name) == v {
			return true
		}
	}
	return false
}

// onlyResult returns the last result of f, if all that f does is to return values and new errors.
func (f function) onlyResult() ast.Expr {
	statements := f.source.Node().(*ast.FuncDecl).Body.List
	if len(statements) != 1 {
		return nil
	}
	for cursor := range f.source.Preorder((*ast.CallExpr)(nil)) {
		callee := f.source.Info.Uses[nameOf(cursor.Node().(*ast.CallExpr).Fun)]
		if !model.Is(callee, "errors", "New") && !model.Is(callee, "fmt", "Errorf") {
			return nil
		}
	}
	if statement, ok := statements[0].(*ast.ReturnStmt); ok && len(statement.Results) > 0 {
		return statement.Results[len(statement.Results)-1]
	}
	return nil
}

// adaptsDecorator reports whether s is like JobFunc(func(ctx) error { return next.Run(ctx) }).
func (s site) adaptsDecorator(method *types.Func) bool {
	call, ok := s.Node().(*ast.CallExpr)
	if !ok || len(call.Args) != 1 || !s.Info.Types[call.Fun].IsType() {
		return false
	}
	_, isLiteral := call.Args[0].(*ast.FuncLit)
	return isLiteral && (function{source: s.nth(edge.CallExpr_Args, 0)}).forwards(method)
}

// forwards reports whether f calls method on a value of any interface.
func (f function) forwards(method *types.Func) bool {
	return slices.ContainsFunc(f.delegations(), func(s site) bool { return nameOf(s.expr()).Name == method.Name() })
}

// noteImplementation records that t is used as i.
func (c *checker) noteImplementation(t types.Type, i types.Object) {
	for _, candidate := range c.candidatesOf(t) {
		entry := implementation{typeName(t), i}
		if slices.Contains(candidate.usableAs, i) && !slices.Contains(c.implementations[candidate.method], entry) {
			c.implementations[candidate.method] = append(c.implementations[candidate.method], entry)
		}
	}
}

// noteSoleImplementations covers a package that leaves the wiring to others.
// If just one of its types has all the several methods of its interface, that is no accident.
func (c *checker) noteSoleImplementations() {
	for _, i := range annotatedInterfaces(c.Package, c.Types) {
		var found []types.Type
		for _, name := range c.Types.Scope().Names() {
			object, ok := c.Types.Scope().Lookup(name).(*types.TypeName)
			if ok && !object.IsAlias() && !types.IsInterface(object.Type()) &&
				slices.ContainsFunc(c.candidatesOf(object.Type()), func(m candidate) bool { return slices.Contains(m.usableAs, i) }) {
				found = append(found, object.Type())
			}
		}
		if len(found) == 1 && i.Type().Underlying().(*types.Interface).NumMethods() > 1 && !c.isImplemented(i) {
			c.noteImplementation(found[0], i)
		}
	}
}

func (p *program) isImplemented(i types.Object) bool {
	for _, entries := range p.implementations {
		if slices.ContainsFunc(entries, func(entry implementation) bool { return entry.of == i }) {
			return true
		}
	}
	return false
}

// implementationOf says through which interface a method of t has a directive.
// t is the implementation, embeds it, or is the part of it that has the method.
func (p *program) implementationOf(t types.Type, method *types.Func) (implementation, bool) {
	owner, name := model.Owner(method), typeName(t)
	for _, entry := range p.implementations[method.Origin()] {
		if entry.whole == name || owner == entry.whole || owner == name {
			return entry, true
		}
	}
	return implementation{}, false
}

// isGeneratedWith reports whether s is in the generated file that declares t.
// A mock hands itself to its library, and its user cannot change that.
func (s site) isGeneratedWith(t types.Type) bool {
	for cursor := range s.Enclosing((*ast.File)(nil)) {
		file := cursor.Node().(*ast.File)
		return typeName(t) != nil && within(typeName(t).Pos(), file) && ast.IsGenerated(file)
	}
	return false
}
