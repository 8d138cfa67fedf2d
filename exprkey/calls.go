package exprkey

import (
	goast "go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"slices"

	"github.com/expr-lang/expr/ast"

	"github.com/lockgen/lockgen/internal/gotype"
)

var builtins = []string{"len", "lower", "map", "shard", "string", "trim", "upper"}

func (c *checker) call(node *ast.CallNode) (*Expr, error) {
	args, err := c.checkAll(node.Arguments...)
	if err != nil {
		return nil, err
	}
	for _, arg := range args {
		if err := arg.single(); err != nil {
			return nil, err
		}
	}
	if name := c.spelling(node.Callee); c.isBuiltin(node.Callee) {
		return builtin(&Expr{op: opBuiltin, name: name, args: args, label: name + "(" + labels(args) + ")", offset: c.at(node)})
	}
	callee, err := c.operand(node.Callee)
	if err != nil {
		return nil, err
	}
	e := &Expr{op: opCall, args: append([]*Expr{callee}, args...), label: callee.label + "(" + labels(args) + ")", offset: callee.offset}
	switch callee.object.(type) {
	case *types.TypeName:
		return conversion(e)
	case *types.Builtin, *types.PkgName:
		return nil, errorAt(e.offset, "%s cannot be called here: call a function of your own that does it", callee)
	}
	return typed(e, callOperation)
}

func callOperation(operands []goast.Expr) goast.Expr {
	return &goast.CallExpr{Fun: operands[0], Args: operands[1:]}
}

// isBuiltin reports whether callee names a builtin. As in Go, a user's function hides a
// builtin. A variable that cannot be called does not, so shard(shard, 16) works.
func (c *checker) isBuiltin(callee ast.Node) bool {
	if _, ok := callee.(*ast.IdentifierNode); !ok || !slices.Contains(builtins, c.spelling(callee)) {
		return false
	}
	object := c.scope.lookup(c.spelling(callee))
	if object == nil || object.Pkg() == nil {
		return true
	}
	_, callable := coreType(object.Type()).(*types.Signature)
	return !callable
}

func builtin(e *Expr) (*Expr, error) {
	if e.name == "shard" {
		return shard(e)
	}
	if len(e.args) != 1 {
		return nil, errorAt(e.offset, "%s takes one argument", e.name)
	}
	if e.name == "len" {
		return length(e)
	}
	if x := dereferenced(e.args[0]); e.name == "string" && types.Identical(coreType(x.typ), types.NewSlice(types.Typ[types.Byte])) {
		return converted(x, types.Typ[types.String]), nil
	}
	text, err := e.args[0].AsText()
	if err != nil || e.name == "string" {
		return text, err
	}
	e.args[0], e.typ = text, types.Typ[types.String]
	return e, nil
}

func length(e *Expr) (*Expr, error) {
	x := dereferenced(e.args[0])
	e.args[0], e.typ = x, types.Typ[types.Int]
	switch t := coreType(x.typ).(type) {
	case *types.Array:
		e.value = constant.MakeInt64(t.Len())
	case *types.Slice, *types.Map:
	default:
		if !is(x.typ, types.IsString) {
			return nil, errorAt(x.offset, "%s has type %s, which has no length", x, gotype.String(x.typ))
		}
		if x.value != nil {
			e.value = constant.MakeInt64(int64(len(constant.StringVal(x.value))))
		}
	}
	return e, nil
}

func shard(e *Expr) (*Expr, error) {
	if len(e.args) != 2 {
		return nil, errorAt(e.offset, "shard takes a value and the number of shards, as in shard(id, 16)")
	}
	text, err := e.args[0].AsText()
	if err != nil {
		return nil, err
	}
	count := dereferenced(e.args[1])
	if !is(count.typ, types.IsInteger) {
		return nil, errorAt(count.offset, "the number of shards must be an integer, and %s has type %s", count, gotype.String(count.typ))
	}
	if count.value != nil {
		if n, exact := constant.Int64Val(count.value); !exact || n < 1 || n >= 1<<31 {
			return nil, errorAt(count.offset, "the number of shards must be positive and fit in 31 bits, and it is %s", count.value)
		}
	}
	e.args, e.typ = []*Expr{text, converted(count, types.Typ[types.Int])}, types.Typ[types.Int]
	return e, nil
}

// conversion type-checks T(x). It allows only number to number and string to string,
// because Go's other conversions can panic, or turn 65 into "A".
func conversion(call *Expr) (*Expr, error) {
	target := call.args[0]
	if len(call.args) != 2 {
		return nil, errorAt(call.offset, "a conversion to %s takes one argument", target)
	}
	x := dereferenced(call.args[1])
	alike := func(flags types.BasicInfo) bool { return is(target.typ, flags) && is(x.typ, flags) }
	if !alike(types.IsInteger|types.IsFloat) && !alike(types.IsString) {
		return nil, errorAt(call.offset, "cannot convert %s of type %s to %s: only numbers convert to numbers, and strings to strings", x, gotype.String(x.typ), target)
	}
	e := &Expr{op: opConvert, args: []*Expr{target, x}, label: call.label, offset: call.offset}
	if _, err := typed(e, callOperation); err != nil {
		return nil, err
	}
	e.args = e.args[1:]
	return e, nil
}

// converted returns x as a value of the basic type t.
func converted(x *Expr, t *types.Basic) *Expr {
	if isKind(x.typ, t.Kind()) {
		return x
	}
	return &Expr{op: opConvert, args: []*Expr{x}, typ: t, value: x.value, label: x.label, offset: x.offset}
}

// mapCall types map(items, expression), the one builtin that the parser knows.
func (c *checker) mapCall(node *ast.BuiltinNode) (*Expr, error) {
	items, err := c.check(node.Arguments[0])
	if err != nil {
		return nil, err
	}
	if err := items.single(); err != nil {
		return nil, err
	}
	items = dereferenced(items)
	if elementType(items.typ) == nil {
		return nil, errorAt(items.offset, "map needs a slice or an array, and %s has type %s", items, gotype.String(items.typ))
	}
	defer func(outer *Expr) { c.element = outer }(c.element)
	c.element = elementOf(items)
	body, err := c.check(node.Arguments[1].(*ast.PredicateNode).Node)
	if err != nil {
		return nil, err
	}
	label := "map(" + labels([]*Expr{items, body}) + ")"
	return &Expr{op: opMap, args: []*Expr{items, body}, object: c.element.object, label: label, offset: c.at(node)}, nil
}

func elementOf(items *Expr) *Expr {
	element := types.NewVar(token.NoPos, nil, "", elementType(items.typ))
	return &Expr{op: opVariable, object: element, typ: element.Type(), label: items.operand() + "[i]", offset: items.offset, pkg: items.pkg}
}
