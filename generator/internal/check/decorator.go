package check

import (
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ast/edge"

	"github.com/lockgen/lockgen/generator/internal/model"
	"github.com/lockgen/lockgen/internal/gotype"
)

func (w *walk) isDecorator(t types.Type) bool {
	return slices.ContainsFunc(w.decorators, func(decorator types.Type) bool {
		return typeName(t) != nil && typeName(t) == typeName(decorator) || types.Identical(pointee(t), pointee(decorator))
	})
}

// becomesDecorator reports whether t is a decorator of the value, once that is in
// field, or is an element of t if field is nil.
func (w *walk) becomesDecorator(t types.Type, field *types.Var) bool {
	if !hasMethod(t, w.method) || field != nil && !w.canCall(field.Type()) {
		return false
	}
	f := w.function(methodOf(t, w.method.Pkg(), w.method.Name()))
	return field != nil && field.Embedded() || f.hasBody() && f.forwards(w.method)
}

// addDecorator makes t a holder. Its methods may call one another, so their receivers are followed.
func (w *walk) addDecorator(t types.Type) {
	if w.isDecorator(t) {
		return
	}
	w.decorators = append(w.decorators, t)
	clear(w.canBeInCache)
	if named := model.Named(t); named != nil {
		for own := range named.Methods() {
			if f := w.function(own); f.hasBody() {
				w.store(f.signature().Recv(), f.source, path{})
			}
		}
	}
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
	holdsNext := slices.ContainsFunc(fieldsOf(t), func(field *types.Var) bool { return containsType(field.Type(), isNext) })
	f := c.function(method)
	if !f.hasBody() {
		return holdsNext
	}
	for _, call := range f.delegations() {
		isOwn := within(call.pos(), f.source.Node())
		if (isOwn || holdsNext) && isNext(call.selection().Recv()) && call.passesKey(f, c.Summary(i).Policy(method.Name())) {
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
				if helper := f.source.function(object); helper.hasBody() && !slices.Contains(all, helper) {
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
func (s site) passesKey(f function, policy *model.Policy) bool {
	_, call := called(s.Cursor)
	b := s.bodyAt(s.Cursor)
	if model.Owner(s.selection().Obj().(*types.Func)) == nil || b == nil {
		return false
	}
	if call == nil || b.function != f.object {
		return nameOf(s.expr()).Name == policy.Method
	}
	for position, v := range slices.Collect(f.signature().Params().Variables()) {
		if policy.UsesParameter(position) && !slices.ContainsFunc(call.Args, func(arg ast.Expr) bool { return b.derivesFrom(arg, v) }) {
			return false
		}
	}
	// Another method will do if it has a directive too, as when Reserve calls ReserveMany.
	name := nameOf(s.expr()).Name
	owner := model.Owner(s.selection().Obj().(*types.Func))
	if wrapped := s.Wrapped(owner); wrapped != nil {
		owner = wrapped
	}
	return s.Summary(owner).Policy(name) != nil
}

// onlyResult returns the last result of f, if all that f does is to return values and new errors.
func (f function) onlyResult() ast.Expr {
	statements := f.source.Node().(*ast.FuncDecl).Body.List
	if len(statements) != 1 {
		return nil
	}
	for cursor := range f.source.Preorder((*ast.CallExpr)(nil)) {
		callee := f.source.Info.Uses[nameOf(cursor.Node().(*ast.CallExpr).Fun)]
		if !gotype.IsObject(callee, "errors", "New") && !gotype.IsObject(callee, "fmt", "Errorf") {
			return nil
		}
	}
	if statement, ok := statements[0].(*ast.ReturnStmt); ok && len(statement.Results) > 0 {
		return statement.Results[len(statement.Results)-1]
	}
	return nil
}

// isDecoratorFunc reports whether s is like JobFunc(func(ctx) error { return next.Run(ctx) }).
func (s site) isDecoratorFunc(method *types.Func) bool {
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
