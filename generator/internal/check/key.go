package check

import (
	"go/ast"
	"go/token"
	"go/types"
	"regexp"
	"slices"

	"golang.org/x/tools/go/ast/inspector"

	"github.com/lockgen/lockgen/exprkey"
	"github.com/lockgen/lockgen/generator/internal/model"
)

// This file works out which keys a call takes, in terms of its caller's parameters.
// That shows whether the caller holds them already.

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

// callTerm returns the term of a call with only constant arguments, such as req.GetID() or
// c.Param("id"), or of a conversion between string types. Any other call is unknown.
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

// exposesKey reports whether other code could have changed key before a position in the
// function. It could if the function passes on what key is read from, calls a method of
// it, or copies a pointer to it. A write to any field of the same name counts too, since
// two pointers may be equal.
func (b *body) exposesKey(key exprkey.Term, before token.Pos) bool {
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

// isPartOfKey reports whether the key itself contains this call of a method.
func (b *body) isPartOfKey(method inspector.Cursor, key exprkey.Term) bool {
	_, call := called(method)
	return call != nil && key.Contains(b.term(call))
}

// getter matches the methods that are trusted to change nothing.
var getter = regexp.MustCompile(`^(?:Get\p{Lu}.*|String|Context)$`)

// sharesKey reports whether a copy of a value of type t shares memory with the original,
// so that a write through the copy can change key.
func sharesKey(t types.Type, key exprkey.Term) bool {
	switch t := t.Underlying().(type) {
	case *types.Basic, *types.Signature:
		return false
	case *types.Array:
		return sharesKey(t.Elem(), key)
	case *types.Struct:
		return slices.ContainsFunc(slices.Collect(t.Fields()), func(field *types.Var) bool { return key.Selects(field.Name()) && sharesKey(field.Type(), key) })
	}
	return model.CarrierKindOf(t) != model.PlainContext
}

// keys returns the keys of the call, in terms of the caller's parameters.
func (u *use) keys() []exprkey.Term {
	keys := make([]exprkey.Term, len(u.policy.Keys))
	for i, key := range u.policy.Keys {
		keys[i] = key.Substitute(u.argument)
		if u.body.writesTo(keys[i]) {
			keys[i] = exprkey.Term{}
		}
	}
	return keys
}

// readsKeyAt returns the position by which all parts of the call's keys have been read.
// Code before it can change the keys. If the read is in a loop or a closure, the position
// is the end of that. If it is deferred, it is the end of the function.
func (u *use) readsKeyAt() (last token.Pos) {
	for position := exprkey.ReceiverPosition; position < len(u.call.Args); position++ {
		if !u.policy.UsesParameter(position) {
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
		node := cursor.Node()
		if !within(last, node) {
			continue
		}
		if _, isDeferred := node.(*ast.DeferStmt); isDeferred {
			return u.body.decl.End()
		}
		last = node.End()
	}
	return last
}

// argument returns the term of the call's argument at a position, or of its receiver.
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
