package check

import (
	"go/ast"
	"go/token"
	"go/types"
	"regexp"
	"slices"

	"golang.org/x/tools/go/ast/inspector"
	"golang.org/x/tools/go/types/typeutil"

	"github.com/lockgen/lockgen/exprkey"
	"github.com/lockgen/lockgen/generator/internal/model"
)

// body is what is known of the values within one function declaration.
type body struct {
	*checker
	decl     *ast.FuncDecl
	function *types.Func

	initial    map[types.Object]ast.Expr // what a local variable starts as
	madeFrom   map[types.Object]ast.Expr // the same, or the call of which it is one result
	reassigned map[types.Object]bool
	written    []ast.Expr // what is assigned to, or has its address taken
}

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

// held returns the guard that is in force while the body runs, or nil.
func (b *body) held() *model.Guard {
	owner := model.Owner(b.function)
	if guard := b.Summary(owner).Guard(b.function.Name()); guard != nil || owner == nil {
		return guard
	}
	if entry, ok := b.implementationOf(owner.Type(), b.function); ok {
		return b.Summary(entry.of).Guard(b.function.Name())
	}
	return nil
}

// scan notes the assignments, the first time that they are needed.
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

// derivesFrom reports whether e mentions v, or a variable that is made from it.
// One element of such a variable does not count.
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

func (b *body) isContextCall(e ast.Expr) bool {
	call, ok := e.(*ast.CallExpr)
	if !ok {
		return false
	}
	function := b.callee(call)
	return function != nil && model.Is(function, "context", function.Name())
}

// term returns the value of e in terms of the function's parameters.
func (b *body) term(e ast.Expr) exprkey.Term {
	if value := b.Info.Types[e].Value; value != nil {
		return exprkey.ConstantTerm(value)
	}
	switch resolved := b.resolve(e).(type) {
	case *ast.Ident:
		signature := b.function.Signature()
		v, _ := b.Info.Uses[resolved].(*types.Var)
		if position := model.Position(signature, v); v != nil && !b.reassigned[v] && (position >= 0 || v == signature.Recv()) {
			return exprkey.VariableTerm(position)
		}
	case *ast.SelectorExpr:
		if s := b.Info.Selections[resolved]; s != nil && s.Kind() != types.MethodExpr {
			return b.term(resolved.X).Follow(s.Recv(), s.Index()[:len(s.Index())-1]).Select(s.Obj().Name())
		}
	case *ast.CallExpr:
		return b.callTerm(resolved)
	case *ast.BinaryExpr:
		if resolved.Op == token.ADD && b.isString(resolved) {
			return exprkey.JoinTerms(b.term(resolved.X), b.term(resolved.Y))
		}
	}
	if value := b.Info.Types[b.resolve(e)].Value; value != nil {
		return exprkey.ConstantTerm(value)
	}
	return exprkey.Term{}
}

// callTerm knows getters, also those like c.Param("id"), and conversions between kinds of string.
func (b *body) callTerm(call *ast.CallExpr) exprkey.Term {
	switch {
	case !b.Info.Types[call.Fun].IsType() && !slices.ContainsFunc(call.Args, func(arg ast.Expr) bool { return b.Info.Types[arg].Value == nil }):
		var constants []exprkey.Term
		for _, arg := range call.Args {
			constants = append(constants, b.term(arg))
		}
		return b.term(call.Fun).Call(constants...)
	case b.Info.Types[call.Fun].IsType() && b.isString(call) && b.isString(call.Args[0]):
		return b.term(call.Args[0])
	}
	return exprkey.Term{}
}

func (b *body) isString(e ast.Expr) bool {
	t := b.Info.TypeOf(e)
	return t != nil && t.Underlying() == types.Typ[types.String]
}

// writesTo reports whether the function assigns to something that key is made of.
func (b *body) writesTo(key exprkey.Term) bool {
	b.scan()
	for object := range b.reassigned {
		if object != nil && key.Overlaps(exprkey.GlobalTerm(object)) {
			return true
		}
	}
	return slices.ContainsFunc(b.written, func(target ast.Expr) bool {
		// A write to *p or to s[i] may change anything reached through p or s.
		for {
			switch e := ast.Unparen(target).(type) {
			case *ast.StarExpr:
				target = e.X
			case *ast.IndexExpr:
				target = e.X
			case *ast.SelectorExpr:
				if written := b.term(e); written.Known() {
					return key.Overlaps(written)
				}
				target = e.X
			default:
				return key.Overlaps(b.term(e))
			}
		}
	})
}

// lends reports whether, before a position, the function lets other code reach
// what key is read from: it passes it, calls a method of it, or copies a pointer to it.
// A write to a field of the same name counts too, since two pointers may be equal.
func (b *body) lends(key exprkey.Term, before token.Pos) bool {
	for cursor := range b.declared[b.function].source.Preorder((*ast.Ident)(nil), (*ast.SelectorExpr)(nil)) {
		e := cursor.Node().(ast.Expr)
		if e.Pos() >= before {
			break
		}
		if _, isField := e.(*ast.SelectorExpr); isField && slices.Contains(b.written, e) && key.Selects(nameOf(e).Name) {
			return true
		}
		if !b.Info.Types[e].IsValue() || isBasic(b.Info.TypeOf(e)) || !key.Contains(b.term(e)) {
			continue
		}
		switch selector, _ := cursor.Parent().Node().(*ast.SelectorExpr); {
		case selector == nil:
			if sharesKey(b.Info.TypeOf(e), key) {
				return true
			}
		case b.Info.Selections[selector] == nil, b.Info.Selections[selector].Kind() == types.FieldVal:
		case getter.MatchString(selector.Sel.Name), b.isPartOfKey(cursor.Parent(), key):
		case b.takesAddress(selector), sharesKey(b.Info.TypeOf(e), key):
			return true
		}
	}
	return false
}

func (b *body) isPartOfKey(method inspector.Cursor, key exprkey.Term) bool {
	_, call := called(method)
	return call != nil && key.Contains(b.term(call))
}

// getter matches the methods that are trusted to change nothing.
var getter = regexp.MustCompile(`^(?:Get\p{Lu}.*|String|Context)$`)

// sharesKey reports whether a copy of a value of type t can change the original's part of key.
func sharesKey(t types.Type, key exprkey.Term) bool {
	switch t := t.Underlying().(type) {
	case *types.Basic, *types.Signature:
		return false
	case *types.Array:
		return sharesKey(t.Elem(), key)
	case *types.Struct:
		return slices.ContainsFunc(slices.Collect(t.Fields()), func(field *types.Var) bool { return key.Selects(field.Name()) && sharesKey(field.Type(), key) })
	}
	return model.CarriageOf(t) != model.PlainContext
}
