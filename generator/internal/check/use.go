package check

import (
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ast/edge"
	"golang.org/x/tools/go/ast/inspector"

	"github.com/lockgen/lockgen/generator/internal/model"
)

// use is a mention of a function that has a directive, or of its wrapper.
type use struct {
	cursor  inspector.Cursor // at the whole name: s.M, pkg.F or F[T]
	owner   types.Object     // the type or function that has the wrapper
	policy  *model.Policy
	wrapped bool // the use goes through the wrapper

	receiver ast.Expr         // nil for a function, or a method expression
	selected *types.Selection // nil for a function
	call     *ast.CallExpr    // nil if it is used as a value
	body     *body            // nil outside a function
}

func (u *use) title() string {
	if _, ok := u.owner.(*types.Func); ok {
		return u.owner.Name()
	}
	return u.owner.Name() + "." + u.policy.Method
}

// newUse returns the use at s, which is a whole name such as x.M. The caller sets its
// owner and policy.
func (s site) newUse() *use {
	u := &use{selected: s.selection(), body: s.bodyAt(s.Cursor)}
	if u.selected != nil && u.selected.Kind() == types.MethodVal {
		u.receiver = s.Node().(*ast.SelectorExpr).X
	}
	u.cursor, u.call = called(s.Cursor)
	return u
}

// classify returns the use of function at a name, or nil if no lock is involved.
func (c *checker) classify(cursor inspector.Cursor, function *types.Func) *use {
	owner, method := model.Owner(function), function.Name()
	if owner == nil || c.Summary(owner) == nil && c.Wrapped(owner) == nil && c.implementations[function.Origin()] == nil {
		return nil
	}
	if cursor.ParentEdgeKind() == edge.SelectorExpr_Sel {
		cursor = cursor.Parent()
	}
	u := c.at(cursor).newUse()
	u.owner = owner
	switch wrapped := c.Wrapped(owner); {
	case isAbstract(function):
		// If no walk brought a bare value here, the interface contains the wrapper.
		if c.bareCalls[c.at(cursor)] {
			return nil
		}
		u.wrapped = true
	case wrapped != nil && u.selected == nil:
		// Of LockedF(locks)(ctx, id), the second call is the one that locks.
		if _, isFunction := wrapped.(*types.Func); !isFunction || u.call == nil {
			return nil
		}
		u.owner, u.wrapped, method = wrapped, true, wrapped.Name()
		u.cursor, u.call = called(u.cursor.Parent())
	case wrapped != nil:
		u.owner, u.wrapped = wrapped, true
	case c.Summary(owner).Policy(method) == nil && u.selected != nil:
		entry, ok := c.implementationOf(u.selected.Recv(), function)
		if !ok || c.at(cursor).isGeneratedWith(owner.Type()) {
			return nil
		}
		u.owner = entry.of
	}
	u.policy = c.Summary(u.owner).Policy(method)
	if u.policy == nil {
		return nil
	}
	return u
}

// called extends cursor over type arguments and parentheses. If the resulting expression
// is called, it also returns the call.
func called(cursor inspector.Cursor) (inspector.Cursor, *ast.CallExpr) {
	for slices.Contains([]edge.Kind{edge.ParenExpr_X, edge.IndexExpr_X, edge.IndexListExpr_X}, cursor.ParentEdgeKind()) {
		cursor = cursor.Parent()
	}
	if cursor.ParentEdgeKind() == edge.CallExpr_Fun {
		return cursor, cursor.Parent().Node().(*ast.CallExpr)
	}
	return cursor, nil
}

// synchronous reports whether the call ends before the enclosing function returns. A call
// in a function literal counts only if the literal is called at once, since it could
// otherwise be stored and run later.
func (u *use) synchronous() bool {
	if u.call == nil || u.body == nil || u.selected != nil && u.receiver == nil {
		return false
	}
	for cursor := range u.cursor.Enclosing((*ast.FuncLit)(nil), (*ast.CallExpr)(nil)) {
		if _, ok := cursor.Node().(*ast.FuncLit); ok {
			if _, call := called(cursor); call == nil {
				return false
			}
		} else if cursor.ParentEdgeKind() == edge.GoStmt_Call {
			return false
		}
	}
	return true
}
