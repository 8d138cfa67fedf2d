package check

import (
	"go/ast"
	"go/types"
	"slices"

	"github.com/lockgen/lockgen/exprkey"
	"github.com/lockgen/lockgen/generator/internal/model"
	"github.com/lockgen/lockgen/internal/gotype"
)

// throughWrapper returns advice on how to send a use through the wrapper. If there is code
// that is sure to compile at that place, replacement is that code. Otherwise it is empty.
func (c *checker) throughWrapper(u *use) (advice, replacement string) {
	owner := u.owner
	if name := typeName(u.receiverType()); name != nil && c.Summary(name).Policy(u.policy.Method) != nil {
		owner = name // for a promoted method, suggest the wrapper of the outer type
	}
	constructor, manager := model.ConstructorName(owner), c.managerAt(u)
	qualifier, imported := c.qualifier(u, owner.Pkg())
	wrapper, canWrap := c.wrapperOf(u, owner, qualifier+constructor, manager)
	canWrap = canWrap && imported && (owner.Exported() || owner.Pkg() == c.Types)

	switch field, _ := u.receiver.(*ast.SelectorExpr); {
	case field != nil && isPath(field) && c.Wrapped(typeName(c.Info.TypeOf(field.X))) == owner:
		wrapper = types.ExprString(field.X)
	case !canWrap:
		return "call it through a wrapper from " + constructor + " that you keep in a field or a variable", ""
	case manager == "" && u.body.isMethodOf(u.receiverType()):
		return "give " + model.Owner(u.body.function).Name() + " a *lock.Manager field and call it through " + constructor, ""
	case manager == "":
		return "call it through " + constructor + " with your *lock.Manager", ""
	}
	replacement = wrapper
	if u.selected != nil {
		replacement += "." + u.policy.Method
	}
	if u.call == nil {
		return "write " + replacement, replacement
	}
	return "write " + types.ExprString(&ast.CallExpr{Fun: ast.NewIdent(replacement), Args: u.call.Args, Ellipsis: u.call.Ellipsis}), replacement
}

// wrapperOf returns a call of the constructor that wraps the use's receiver, and whether
// that call would compile.
func (c *checker) wrapperOf(u *use, owner types.Object, constructor, manager string) (string, bool) {
	if u.selected == nil {
		_, generic := c.Info.Instances[nameOf(u.cursor.Node().(ast.Expr))]
		return constructor + "(" + manager + ")", !generic
	}
	if u.receiver == nil || !isPath(u.receiver) {
		return "", false
	}
	next, t := types.ExprString(u.receiver), u.selected.Recv()
	_, isPointer := types.Unalias(t).(*types.Pointer)
	wantsPointer := c.Summary(owner).Pointer
	if methods, ok := owner.Type().Underlying().(*types.Interface); ok {
		if model.Named(owner.Type()).TypeParams().Len() > 0 || !types.Implements(types.NewPointer(pointee(t)), methods) {
			return "", false
		}
		wantsPointer = isPointer || !types.Implements(t, methods)
	} else if typeName(t) != owner {
		return "", false
	}
	switch {
	case wantsPointer && !isPointer:
		next = "&" + next
	case !wantsPointer && isPointer:
		next = "*" + next
	}
	return constructor + "(" + next + ", " + manager + ")", true
}

// managerAt finds a *lock.Manager in scope at the use: a variable, or a field of
// the function's receiver. It returns "" if there is none.
func (c *checker) managerAt(u *use) string {
	pos := u.cursor.Node().Pos()
	innermost := c.Types.Scope().Innermost(pos)
	for scope := innermost; scope != nil; scope = scope.Parent() {
		for _, name := range c.managersIn(scope) {
			if _, object := innermost.LookupParent(name, pos); object != nil && isManager(object) {
				return name
			}
		}
	}
	if u.body == nil || u.body.function.Signature().Recv() == nil {
		return ""
	}
	receiver := u.body.function.Signature().Recv()
	fields := fieldsOf(receiver.Type())
	i := slices.IndexFunc(fields, func(field *types.Var) bool { return isManager(field) && field.Name() != "_" })
	if _, visible := innermost.LookupParent(receiver.Name(), pos); i < 0 || visible != receiver {
		return ""
	}
	return receiver.Name() + "." + fields[i].Name()
}

// managersIn returns the names of the managers that a scope declares.
func (x *index) managersIn(scope *types.Scope) []string {
	names, known := x.managers[scope]
	if !known {
		names = slices.DeleteFunc(scope.Names(), func(name string) bool { return !isManager(scope.Lookup(name)) })
		x.managers[scope] = names
	}
	return names
}

// isPath reports whether e has the form a.b.c. types.ExprString prints those in full, but
// abbreviates some other expressions.
func isPath(e ast.Expr) bool {
	if selector, ok := e.(*ast.SelectorExpr); ok {
		return isPath(selector.X)
	}
	_, ok := e.(*ast.Ident)
	return ok
}

// qualifier returns "pkg." as the file of the use spells it, and whether it imports pkg.
func (c *checker) qualifier(u *use, pkg *types.Package) (string, bool) {
	if pkg == c.Types {
		return "", true
	}
	for file := range u.cursor.Enclosing((*ast.File)(nil)) {
		for _, spec := range file.Node().(*ast.File).Imports {
			switch name := c.Info.PkgNameOf(spec); {
			case name == nil || name.Imported() != pkg || name.Name() == "_":
			case name.Name() == ".":
				return "", true
			default:
				return name.Name() + ".", true
			}
		}
	}
	return pkg.Name() + ".", false
}

func isManager(object types.Object) bool {
	_, isVariable := object.(*types.Var)
	pointer, isPointer := types.Unalias(object.Type()).(*types.Pointer)
	return isVariable && isPointer && gotype.IsNamed(pointer.Elem(), exprkey.LockPackage, "Manager")
}
