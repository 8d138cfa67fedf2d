package check

import (
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ast/edge"

	"github.com/lockgen/lockgen/generator/internal/model"
	"github.com/lockgen/lockgen/internal/gotype"
)

// isDecorator reports whether t is one of the decorators that the value has been put in.
func (w *walk) isDecorator(t types.Type) bool {
	return slices.ContainsFunc(w.decorators, func(decorator types.Type) bool {
		return typeName(t) != nil && typeName(t) == typeName(decorator) || types.Identical(pointee(t), pointee(decorator))
	})
}

// becomesDecorator reports whether storing the value in a t makes that t a decorator of
// it. The value goes into field, or is an element of t if field is nil.
func (w *walk) becomesDecorator(t types.Type, field *types.Var) bool {
	if !hasMethod(t, w.method) || field != nil && !w.canCall(field.Type()) {
		return false
	}
	f := w.function(methodOf(t, w.method.Pkg(), w.method.Name()))
	return field != nil && field.Embedded() || f.hasBody() && f.forwards(w.method)
}

// addDecorator records that the value has been put in a decorator of type t. The
// decorator's other methods may call the annotated one on their receiver, so the walk
// follows the receivers too.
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

// decorates reports whether a method of t leaves its work to another value of the
// interface i. Such a type is bare only if the value inside it is bare.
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
	// A method that only returns an error does no work, and so needs no lock. Read-only
	// views and disabled features have such methods.
	last := f.onlyResult()
	return last != nil && (holdsNext || !f.source.Info.Types[last].IsNil())
}

// delegations returns each x.M in f and its helpers where x is an interface or a wrapper.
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

// withHelpers returns f and its helpers: the unexported functions, and unexported methods
// of its own type, that it calls directly or indirectly.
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

// passesKey reports whether s passes f's call on: s selects an annotated method, and the
// arguments derive from the parameters that make f's key. A method that calls itself for
// each part of a bundle uses other keys, and so is not passing its call on.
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
	// The callee may be another annotated method, as when Reserve calls ReserveMany.
	name := nameOf(s.expr()).Name
	owner := model.Owner(s.selection().Obj().(*types.Func))
	if wrapped := s.Wrapped(owner); wrapped != nil {
		owner = wrapped
	}
	return s.Summary(owner).Policy(name) != nil
}

// onlyResult returns f's last result if f is a single return statement that calls nothing
// but errors.New and fmt.Errorf. Otherwise it returns nil.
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

// isDecoratorFunc reports whether s converts a function literal into a decorator, as
// JobFunc(func(ctx) error { return next.Run(ctx) }) does.
func (s site) isDecoratorFunc(method *types.Func) bool {
	call, ok := s.Node().(*ast.CallExpr)
	if !ok || len(call.Args) != 1 || !s.Info.Types[call.Fun].IsType() {
		return false
	}
	_, isLiteral := call.Args[0].(*ast.FuncLit)
	return isLiteral && (function{source: s.nth(edge.CallExpr_Args, 0)}).forwards(method)
}

// forwards reports whether f calls a method of that name on an interface or a wrapper.
func (f function) forwards(method *types.Func) bool {
	return slices.ContainsFunc(f.delegations(), func(s site) bool { return nameOf(s.expr()).Name == method.Name() })
}
