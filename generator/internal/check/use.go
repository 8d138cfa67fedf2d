package check

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ast/edge"
	"golang.org/x/tools/go/ast/inspector"

	"github.com/lockgen/lockgen/exprkey"
	"github.com/lockgen/lockgen/generator/internal/model"
)

// use is a mention of a function that has a directive, or of its wrapper.
type use struct {
	cursor  inspector.Cursor // at the whole name: s.M, pkg.F or F[T]
	owner   types.Object     // the type or function that has the wrapper
	guard   *model.Guard
	wrapped bool

	receiver ast.Expr         // nil for a function, or a method expression
	selected *types.Selection // nil for a function
	call     *ast.CallExpr    // nil if it is used as a value
	body     *body            // nil outside a function
}

func (u *use) title() string {
	if _, ok := u.owner.(*types.Func); ok {
		return u.owner.Name()
	}
	return u.owner.Name() + "." + u.guard.Method
}

// newUse returns the use at a whole name, without its owner and guard.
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
		// By the rule, a value that was not followed here as a bare one is the wrapper.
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
	case c.Summary(owner).Guard(method) == nil && u.selected != nil:
		entry, ok := c.implementationOf(u.selected.Recv(), function)
		if !ok || c.at(cursor).isGeneratedWith(owner.Type()) {
			return nil
		}
		u.owner = entry.of
	}
	if u.guard = c.Summary(u.owner).Guard(method); u.guard == nil {
		return nil
	}
	return u
}

// called widens cursor over type arguments and parentheses, and returns the
// call of which it is then the function, if any.
func called(cursor inspector.Cursor) (inspector.Cursor, *ast.CallExpr) {
	for slices.Contains([]edge.Kind{edge.ParenExpr_X, edge.IndexExpr_X, edge.IndexListExpr_X}, cursor.ParentEdgeKind()) {
		cursor = cursor.Parent()
	}
	if cursor.ParentEdgeKind() == edge.CallExpr_Fun {
		return cursor, cursor.Parent().Node().(*ast.CallExpr)
	}
	return cursor, nil
}

// synchronous reports whether the call ends before the function around it does.
// A function literal may be kept and run later, unless it is called on the spot.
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

// keys returns the keys of the call, in terms of the caller's parameters.
func (u *use) keys() []exprkey.Term {
	keys := make([]exprkey.Term, len(u.guard.Keys))
	for i, key := range u.guard.Keys {
		keys[i] = key.Substitute(u.argument)
		if u.body.writesTo(keys[i]) {
			keys[i] = exprkey.Term{}
		}
	}
	return keys
}

// readsKeyAt returns the position by which all the parts of the call's keys
// have been read. In a loop or a closure, that can be after any later statement of it.
func (u *use) readsKeyAt() (last token.Pos) {
	for position := exprkey.ReceiverPosition; position < len(u.call.Args); position++ {
		if !u.guard.UsesParameter(position) {
			continue
		}
		if position >= 0 && isBasic(u.body.Info.TypeOf(u.call.Args[position])) {
			last = max(last, u.body.resolve(u.call.Args[position]).Pos())
		} else {
			last = max(last, u.call.Pos())
		}
	}
	last = min(last, u.call.Pos())
	for cursor := range u.cursor.Enclosing((*ast.ForStmt)(nil), (*ast.RangeStmt)(nil), (*ast.FuncLit)(nil), (*ast.DeferStmt)(nil)) {
		switch node := cursor.Node(); node.(type) {
		case *ast.DeferStmt:
			if within(last, node) {
				return u.body.decl.End()
			}
		default:
			if within(last, node) {
				last = node.End()
			}
		}
	}
	return last
}

func (u *use) argument(position int) exprkey.Term {
	if position == exprkey.ReceiverPosition {
		return u.receiverTerm()
	}
	signature, ok := u.body.Info.TypeOf(u.call.Fun).(*types.Signature)
	if !ok || position >= len(u.call.Args) || signature.Variadic() && position == signature.Params().Len()-1 && !u.call.Ellipsis.IsValid() {
		return exprkey.Term{}
	}
	return u.body.term(u.call.Args[position])
}

func (u *use) receiverTerm() exprkey.Term {
	path := u.selected.Index()
	if !u.wrapped {
		return u.body.term(u.receiver).Follow(u.selected.Recv(), path[:len(path)-1])
	}
	// In NewLockedT(s, locks).M(), the receiver is s.
	if constructor, ok := u.body.resolve(u.receiver).(*ast.CallExpr); ok && len(constructor.Args) == 2 && u.body.Wrapped(u.body.callee(constructor)) == u.owner {
		return u.body.term(constructor.Args[0])
	}
	return exprkey.Term{}
}
