package check

import (
	"go/ast"
	"go/token"
	"go/types"

	"golang.org/x/tools/go/ast/inspector"
	"golang.org/x/tools/go/types/typeutil"

	"github.com/lockgen/lockgen/generator/internal/model"
	"github.com/lockgen/lockgen/internal/gotype"
)

// body is what is known of the values within one function declaration.
type body struct {
	*checker
	decl     *ast.FuncDecl
	function *types.Func

	initial    map[types.Object]ast.Expr // the initializer of each local variable
	madeFrom   map[types.Object]ast.Expr // like initial, but also the call in "a, b := f()"
	reassigned map[types.Object]bool
	written    []ast.Expr // fields and elements that are assigned to, or have their address taken
}

// bodyAt returns the body of the function declaration around cursor, or nil.
func (c *checker) bodyAt(cursor inspector.Cursor) *body {
	for enclosing := range cursor.Enclosing((*ast.FuncDecl)(nil)) {
		decl := enclosing.Node().(*ast.FuncDecl)
		function, ok := c.Info.Defs[decl.Name].(*types.Func)
		if ok && c.bodies[decl] == nil {
			c.bodies[decl] = &body{checker: c, decl: decl, function: function}
		}
		return c.bodies[decl]
	}
	return nil
}

func (b *body) isMethodOf(t types.Type) bool {
	return b != nil && model.Named(t) != nil && model.Named(t).Obj() == model.Owner(b.function)
}

// heldPolicy returns the policy of the wrapper through which the function is called, or
// nil.
func (b *body) heldPolicy() *model.Policy {
	owner := model.Owner(b.function)
	if policy := b.Summary(owner).Policy(b.function.Name()); policy != nil || owner == nil {
		return policy
	}
	if entry, ok := b.implementationOf(owner.Type(), b.function); ok {
		return b.Summary(entry.of).Policy(b.function.Name())
	}
	return nil
}

// scan collects the function's assignments. It does nothing after the first call.
func (b *body) scan() {
	if b.initial != nil {
		return
	}
	b.initial, b.reassigned = map[types.Object]ast.Expr{}, map[types.Object]bool{}
	b.madeFrom = map[types.Object]ast.Expr{}
	for node := range ast.Preorder(b.decl) {
		switch node := node.(type) {
		case *ast.AssignStmt:
			b.assign(node.Lhs, node.Rhs)
		case *ast.ValueSpec:
			for i, name := range node.Names {
				if len(node.Values) == len(node.Names) {
					b.initial[b.Info.Defs[name]] = node.Values[i]
				}
			}
		case *ast.RangeStmt:
			b.assign([]ast.Expr{node.Key, node.Value}, nil)
		case *ast.IncDecStmt:
			b.assign([]ast.Expr{node.X}, nil)
		case *ast.UnaryExpr:
			if node.Op == token.AND {
				b.assign([]ast.Expr{node.X}, nil)
			}
		case *ast.SelectorExpr:
			if b.takesAddress(node) && isBasic(b.Info.TypeOf(node.X)) {
				b.assign([]ast.Expr{node.X}, nil)
			}
		}
	}
}

// takesAddress reports whether x.M is short for (&x).M.
func (b *body) takesAddress(selector *ast.SelectorExpr) bool {
	selection := b.Info.Selections[selector]
	if selection == nil || selection.Kind() != types.MethodVal {
		return false
	}
	inValue, _, _ := types.LookupFieldOrMethod(selection.Recv(), false, selection.Obj().Pkg(), selection.Obj().Name())
	return inValue == nil
}

func (b *body) assign(targets, values []ast.Expr) {
	for i, target := range targets {
		name, isName := ast.Unparen(target).(*ast.Ident)
		if isName && b.Info.Defs[name] != nil && len(values) > 0 {
			b.madeFrom[b.Info.Defs[name]] = values[min(i, len(values)-1)]
		}
		switch {
		case target == nil:
		case !isName:
			b.written = append(b.written, target)
		case b.Info.Defs[name] == nil:
			b.reassigned[b.Info.Uses[name]] = true
		case len(values) == len(targets), i == 0 && len(values) == 1 && b.isContextCall(values[0]):
			b.initial[b.Info.Defs[name]] = values[i]
		}
	}
}

// resolve returns the value of a variable that is assigned only once, or else e.
func (b *body) resolve(e ast.Expr) ast.Expr {
	b.scan()
	name, ok := ast.Unparen(e).(*ast.Ident)
	if object := b.Info.Uses[name]; ok && object != nil && b.initial[object] != nil && !b.reassigned[object] {
		return b.resolve(b.initial[object])
	}
	return ast.Unparen(e)
}

// derivesFrom reports whether e mentions v, or a variable that is computed from v. A
// single element of such a variable does not count.
func (b *body) derivesFrom(e ast.Expr, v *types.Var) bool {
	found := b.refersTo(b.resolve(e), v)
	ast.Inspect(e, func(node ast.Node) bool {
		if name, ok := node.(*ast.Ident); ok && b.madeFrom[b.Info.Uses[name]] != nil {
			found = found || b.derivesFrom(b.madeFrom[b.Info.Uses[name]], v)
		}
		_, isElement := node.(*ast.IndexExpr)
		return !found && !isElement
	})
	return found
}

func (b *body) callee(call *ast.CallExpr) types.Object { return typeutil.Callee(b.Info, call) }

// isContextCall reports whether e calls a function of package context.
func (b *body) isContextCall(e ast.Expr) bool {
	call, ok := e.(*ast.CallExpr)
	if !ok {
		return false
	}
	function := b.callee(call)
	return function != nil && gotype.IsObject(function, "context", function.Name())
}
