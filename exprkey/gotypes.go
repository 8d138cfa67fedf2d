package exprkey

import (
	"errors"
	"go/ast"
	"go/token"
	"go/types"
	"strings"

	"github.com/lockgen/lockgen/internal/gotype"
)

// typed sets the type and value of e, by asking go/types to check one Go operation on
// e.args. So overflow, assignability and type inference follow Go's rules, and errors have
// Go's wording.
func typed(e *Expr, operation func(operands []ast.Expr) ast.Expr) (*Expr, error) {
	// Declare each operand with its label as its name, so that errors show the label.
	pkg := types.NewPackage("", "")
	operands := make([]ast.Expr, len(e.args))
	for i, arg := range e.args {
		if err := arg.single(); err != nil {
			return nil, err
		}
		operands[i] = declare(pkg, arg)
	}
	node := operation(operands)
	info := &types.Info{Types: map[ast.Expr]types.TypeAndValue{}}
	if err := types.CheckExpr(token.NewFileSet(), pkg, token.NoPos, node, info); err != nil {
		message := err.Error()
		if typeErr, ok := errors.AsType[types.Error](err); ok {
			message = typeErr.Msg
		}
		return nil, errorAt(e.offset, "%s", strings.Join(strings.Fields(message), " "))
	}
	result := info.Types[node]
	if pair, ok := result.Type.(*types.Tuple); ok && pair.Len() == 2 && types.Identical(pair.At(1).Type(), gotype.Error) {
		result.Type, e.fallible = pair.At(0).Type(), true
	}
	if _, several := result.Type.(*types.Tuple); several || !result.IsValue() {
		return nil, errorAt(e.offset, "%s must return one value, or a value and an error", e)
	}
	e.typ, e.value = result.Type, result.Value
	return e, nil
}

// declare adds an object for e to pkg, and returns its name. Spaces are added to the name
// until it is unique.
func declare(pkg *types.Package, e *Expr) ast.Expr {
	if isNil(e) {
		return ast.NewIdent("nil")
	}
	name := e.label
	for pkg.Scope().Lookup(name) != nil || name == "nil" {
		name += " "
	}
	var object types.Object = types.NewVar(token.NoPos, nil, name, types.Default(e.typ))
	if signature, ok := e.typ.(*types.Signature); ok && signature.TypeParams().Len() > 0 {
		object = types.NewFunc(token.NoPos, nil, name, signature)
	} else if _, ok := e.object.(*types.TypeName); ok {
		object = types.NewTypeName(token.NoPos, nil, name, e.typ)
	} else if e.value != nil {
		object = types.NewConst(token.NoPos, nil, name, e.typ, e.value)
	}
	pkg.Scope().Insert(object)
	return ast.NewIdent(name)
}

func isNil(e *Expr) bool { return e.typ == types.Typ[types.UntypedNil] }

// underlyingTypes returns the underlying types that t can have: one, unless t is a type
// parameter. It returns none if the constraint does not list them.
func underlyingTypes(t types.Type) []types.Type {
	if _, ok := types.Unalias(t).(*types.TypeParam); !ok {
		return []types.Type{t.Underlying()}
	}
	var all []types.Type
	for _, term := range gotype.Terms(t.Underlying()) {
		all = append(all, term.Underlying())
	}
	return all
}

// coreType returns the underlying type of t. For a type parameter it returns nil, unless
// the constraint lists exactly one type.
func coreType(t types.Type) types.Type {
	if all := underlyingTypes(t); len(all) == 1 {
		return all[0]
	}
	return nil
}

// is reports whether every type that t can be is a basic type with one of the flags.
func is(t types.Type, flags types.BasicInfo) bool {
	if t == nil {
		return false
	}
	all := underlyingTypes(t)
	for _, term := range all {
		if basic, ok := term.(*types.Basic); !ok || basic.Info()&flags == 0 {
			return false
		}
	}
	return len(all) > 0
}

func isSigned(t types.Type) bool {
	for _, term := range underlyingTypes(t) {
		if is(term, types.IsUnsigned) {
			return false
		}
	}
	return true
}

func isKind(t types.Type, kind types.BasicKind) bool {
	return types.Identical(types.Default(t), types.Typ[kind])
}

// pointee returns the type that t points to, or t if it is no pointer.
func pointee(t types.Type) types.Type {
	if pointer, ok := coreType(t).(*types.Pointer); ok {
		return pointer.Elem()
	}
	return t
}

// canBeNil reports whether selecting from or calling a value of type t can panic on nil.
func canBeNil(t types.Type) bool {
	switch coreType(t).(type) {
	case *types.Pointer, *types.Interface, *types.Signature:
		return true
	}
	return false
}

// elementType returns the type of the elements of a slice or an array.
func elementType(t types.Type) types.Type {
	switch t := coreType(t).(type) {
	case *types.Slice:
		return t.Elem()
	case *types.Array:
		return t.Elem()
	}
	return nil
}
