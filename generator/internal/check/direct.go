package check

import (
	"fmt"
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/analysis"

	"github.com/lockgen/lockgen/exprkey"
	"github.com/lockgen/lockgen/generator/internal/finding"
	"github.com/lockgen/lockgen/generator/internal/model"
)

// checkDirect reports a use that goes round the wrapper.
func (c *checker) checkDirect(u *use) {
	if c.depth == Local && u.owner.Pkg() != c.Types && !u.body.isMethodOf(u.receiverType()) {
		return
	}
	if u.body != nil {
		if lock, annotated := c.Locks[u.body.function]; annotated && lock == nil {
			return // its own directive is to be fixed first
		}
	}
	why, safe := u.underLock()
	if safe {
		return
	}
	node := u.cursor.Node()
	what := "is called without its lock"
	if u.call == nil {
		what = "is handed out without its lock"
	}
	replacement, complete := c.throughWrapper(u)
	shown := replacement
	if u.call != nil {
		shown = types.ExprString(&ast.CallExpr{Fun: ast.NewIdent(replacement), Args: u.call.Args, Ellipsis: u.call.Ellipsis})
	}
	fix := "write " + shown
	if _, imported := c.qualifier(u, u.owner.Pkg()); types.IsInterface(u.owner.Type()) && (!imported || !c.isWhole(u)) {
		complete = false
		fix = "keep the wrapped " + u.owner.Name() + " in a field and call that"
	}
	d := analysis.Diagnostic{
		Pos: node.Pos(), End: node.End(),
		Message: fmt.Sprintf("%s %s%s: %s, or //lock:direct REASON if that is meant", u.title(), what, why, fix),
	}
	if complete {
		d.SuggestedFixes = finding.Replace("Go through the wrapper", node.Pos(), node.End(), replacement)
	}
	c.flag(u.cursor, d)
}

// isWhole reports whether the receiver implements the annotated interface by
// itself, so that it could be wrapped on the spot.
func (c *checker) isWhole(u *use) bool {
	return slices.Contains(c.implementations(u.owner.(*types.TypeName)), model.Named(u.receiverType()).Origin())
}

func (u *use) receiverType() types.Type {
	if u.selected == nil {
		return nil
	}
	return u.selected.Recv()
}

// underLock reports whether the caller provably does all that the wrapper would.
// If it holds the keys and that is not enough, why says so.
func (u *use) underLock() (why string, safe bool) {
	if !u.synchronous() || u.body.held() == nil {
		return "", false
	}
	held := u.body.held()
	for _, key := range u.keys() {
		if !slices.ContainsFunc(held.Keys, key.Equal) {
			return "", false
		}
	}
	switch {
	case u.guard.Beyond != "":
		return " (its " + u.guard.Beyond + " would not apply)", false
	case held.Read && !u.guard.Read:
		return " (the caller holds the key only for reading)", false
	case u.guard.Tx && !held.Tx:
		return " (it would run outside a transaction)", false
	}
	return "", true
}

// throughWrapper returns what to write in place of the use. complete is false
// if the user has to supply a part, such as the manager.
func (c *checker) throughWrapper(u *use) (text string, complete bool) {
	manager, complete := c.managerAt(u)
	if u.selected == nil {
		name, typeArguments := u.cursor.Node().(ast.Expr), ""
		if _, generic := c.Info.Instances[nameOf(name)]; generic {
			typeArguments, complete = "[...]", false
		}
		qualifier, _ := c.qualifier(u, u.owner.Pkg())
		return qualifier + model.ConstructorName(u.owner) + typeArguments + "(" + manager + ")", complete
	}
	owner, next := u.owner, "x"
	if named := model.Named(u.selected.Recv()); named != nil && c.Summary(named.Obj()).Guard(u.guard.Method) != nil {
		owner = named.Obj() // the method may be promoted, and then so is its lock
	}
	if u.receiver != nil {
		next = types.ExprString(u.receiver)
		_, isPointer := types.Unalias(u.selected.Recv()).(*types.Pointer)
		switch {
		case types.IsInterface(owner.Type()):
			complete = complete && isPointer && owner.Type().(*types.Named).TypeParams().Len() == 0
		case c.Summary(owner).Pointer && !isPointer:
			next = "&" + next
		case !c.Summary(owner).Pointer && isPointer:
			next = "*" + next
		}
	}
	qualifier, imported := c.qualifier(u, owner.Pkg())
	complete = complete && imported && isPath(u.receiver)
	return qualifier + model.ConstructorName(owner) + "(" + next + ", " + manager + ")." + u.guard.Method, complete
}

func nameOf(e ast.Expr) *ast.Ident {
	switch e := ast.Unparen(e).(type) {
	case *ast.Ident:
		return e
	case *ast.SelectorExpr:
		return e.Sel
	case *ast.IndexExpr:
		return nameOf(e.X)
	case *ast.IndexListExpr:
		return nameOf(e.X)
	}
	return nil
}

// isPath reports whether e is like a.b.c, which types.ExprString does not shorten.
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

// managerAt finds a *lock.Manager in scope at the use: a variable, or a field of the receiver.
func (c *checker) managerAt(u *use) (string, bool) {
	pos := u.cursor.Node().Pos()
	innermost := c.Types.Scope().Innermost(pos)
	for scope := innermost; scope != nil; scope = scope.Parent() {
		for _, name := range scope.Names() {
			if _, object := innermost.LookupParent(name, pos); object != nil && isManager(object) {
				return name, true
			}
		}
	}
	if u.body == nil {
		return "locks", false
	}
	receiver := u.body.function.Signature().Recv()
	if receiver == nil || receiver.Name() == "" || receiver.Name() == "_" || model.Named(receiver.Type()) == nil {
		return "locks", false
	}
	if structure, ok := model.Named(receiver.Type()).Underlying().(*types.Struct); ok {
		for field := range structure.Fields() {
			if isManager(field) {
				return receiver.Name() + "." + field.Name(), true
			}
		}
	}
	return receiver.Name() + ".locks", false
}

func isManager(object types.Object) bool {
	_, isVariable := object.(*types.Var)
	pointer, isPointer := types.Unalias(object.Type()).(*types.Pointer)
	return isVariable && isPointer && model.IsNamed(pointer.Elem(), exprkey.LockPackage, "Manager")
}
