package exprkey

import (
	goast "go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/expr-lang/expr/ast"

	"github.com/lockgen/lockgen/internal/gotype"
	"github.com/lockgen/lockgen/internal/spelling"
)

// Check parses src and types it in scope. Its error is an [*Error].
func Check(src string, scope *Scope) (*Expr, error) {
	source, tree, err := parse(src)
	if err != nil {
		return nil, err
	}
	c := &checker{source: source, scope: scope, seen: map[ast.Node]bool{}}
	return c.check(tree)
}

type checker struct {
	*source
	scope   *Scope
	element *Expr // what # means here
	seen    map[ast.Node]bool
}

// check types a node that must be a value or a list.
func (c *checker) check(node ast.Node) (*Expr, error) {
	e, err := c.operand(node)
	if err != nil {
		return nil, err
	}
	switch object := e.object.(type) {
	case *types.Func:
		return nil, errorAt(e.offset, "%s is a function: call it, as in %[1]s()", e)
	case *types.PkgName, *types.TypeName, *types.Builtin:
		return nil, errorAt(e.offset, "%s is not a value, and no parameter has that name", object.Name())
	}
	if e.typ != nil && e.typ.Underlying() == types.Typ[types.Invalid] {
		return nil, errorAt(e.offset, "the type of %s is unknown: fix the compile error in its declaration first", e)
	}
	e.pkg = c.scope.Package
	return e, nil
}

func (c *checker) checkAll(nodes ...ast.Node) ([]*Expr, error) {
	all := make([]*Expr, len(nodes))
	for i, node := range nodes {
		var err error
		if all[i], err = c.check(node); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// operand types a node that may also be a function, a package or a type.
func (c *checker) operand(node ast.Node) (*Expr, error) {
	// The parser turns a < b < c into two comparisons that share b.
	if c.seen[node] {
		return nil, errorAt(c.at(node), "comparisons cannot be chained: write a < b && b < c")
	}
	c.seen[node] = true

	switch node := node.(type) {
	case *ast.StringNode:
		return literal(constant.MakeString(c.stringValue(node)), c.at(node)), nil
	case *ast.IntegerNode:
		return c.integer(node)
	case *ast.FloatNode:
		text := strconv.FormatFloat(node.Value, 'f', -1, 64)
		if !strings.Contains(text, ".") {
			text += ".0"
		}
		value := constant.MakeFromLiteral(text, token.FLOAT, 0)
		return &Expr{op: opLiteral, typ: types.Typ[types.UntypedFloat], value: value, label: text, offset: c.at(node)}, nil
	case *ast.IdentifierNode:
		return c.identifier(node)
	case *ast.PointerNode:
		if c.spelling(node) == "##" {
			break
		}
		element := *c.element
		element.offset = c.at(node)
		return &element, nil
	case *ast.MemberNode:
		return c.member(node)
	case *ast.CallNode:
		return c.call(node)
	case *ast.BuiltinNode:
		return c.mapCall(node)
	case *ast.UnaryNode:
		return c.unary(node)
	case *ast.BinaryNode:
		return c.binary(node)
	case *ast.ConditionalNode:
		return c.choice(node)
	case *ast.ArrayNode:
		return c.list(node)
	case *ast.SliceNode:
		return nil, errorAt(c.at(node), "slicing is not supported: call a function that does it")
	case *ast.SequenceNode:
		return nil, errorAt(c.at(node), `unexpected ";": options are separated by spaces`)
	}
	return nil, errorAt(c.at(node), "unexpected %q", c.spelling(node))
}

// stringValue returns the value of a string literal. It uses Go's rules where they apply,
// so that "\xff" is one byte and not one rune.
func (c *checker) stringValue(node *ast.StringNode) string {
	if text := c.spelling(node); strings.HasPrefix(text, `"`) {
		if value, err := strconv.Unquote(text); err == nil {
			return value
		}
	}
	return node.Value
}

func (c *checker) integer(node *ast.IntegerNode) (*Expr, error) {
	if text := c.spelling(node); len(text) > 1 && text[0] == '0' && strings.Trim(text, "0123456789_") == "" {
		return nil, errorAt(c.at(node), "%s is octal in Go and decimal here: drop the leading zero, or quote it", text)
	}
	return literal(constant.MakeInt64(int64(node.Value)), c.at(node)), nil
}

func (c *checker) identifier(node *ast.IdentifierNode) (*Expr, error) {
	name, offset := c.spelling(node), c.at(node)
	if d, err := time.ParseDuration(name); err == nil {
		return duration(d, name, offset, c.scope), nil
	}
	object := c.scope.lookup(name)
	if object == nil || object == types.Universe.Lookup("iota") {
		return nil, c.scope.undefined(name, offset)
	}
	e := global(object, name, offset)
	if v, ok := object.(*types.Var); ok && c.scope.isVariable(v) {
		e.op = opVariable
	}
	return e, nil
}

func global(object types.Object, label string, offset int) *Expr {
	e := &Expr{op: opGlobal, object: object, typ: object.Type(), label: label, offset: offset}
	if constant, ok := object.(*types.Const); ok {
		e.value = constant.Val()
	}
	return e
}

func (c *checker) member(node *ast.MemberNode) (*Expr, error) {
	property, named := node.Property.(*ast.StringNode)
	if !named || c.tokenAt(c.at(property)).kind == tokenString {
		return c.index(node)
	}
	name, offset := c.spelling(property), c.at(property)
	if identifier, ok := node.Node.(*ast.IdentifierNode); ok {
		switch object := c.scope.lookup(c.spelling(identifier)).(type) {
		case *types.PkgName:
			return qualified(object, name, c.at(identifier))
		case nil:
			if _, near := spelling.Nearest(c.spelling(identifier), c.scope.variableNames()); !near {
				return nil, errorAt(c.at(identifier), "undefined: %s: if it is a package, import it in this file, with _ if nothing else uses it", c.spelling(identifier))
			}
		}
	}
	x, err := c.check(node.Node)
	if err != nil {
		return nil, err
	}
	if err := x.single(); err != nil {
		return nil, err
	}
	if e := selection(x, name, c.scope.Package); e != nil {
		return e, nil
	}
	if nearest, ok := spelling.Nearest(name, members(x.typ, c.scope.Package)); ok {
		return nil, errorAt(offset, "%s has no field or method %s: did you mean %s?", x, name, nearest)
	}
	return nil, errorAt(offset, "%s has type %s, which has no field or method %s", x, gotype.String(x.typ), name)
}

func qualified(pkg *types.PkgName, name string, offset int) (*Expr, error) {
	scope := pkg.Imported().Scope()
	if object := scope.Lookup(name); object != nil && object.Exported() {
		return global(object, pkg.Name()+"."+name, offset), nil
	}
	exported := slices.DeleteFunc(slices.Clone(scope.Names()), func(name string) bool { return !token.IsExported(name) })
	if nearest, ok := spelling.Nearest(name, exported); ok {
		return nil, errorAt(offset, "undefined: %s.%s: did you mean %[1]s.%[3]s?", pkg.Name(), name, nearest)
	}
	return nil, errorAt(offset, "undefined: %s.%s", pkg.Name(), name)
}

// selection returns x.name, or nil if there is no such field or method.
func selection(x *Expr, name string, from *types.Package) *Expr {
	object, path, _ := types.LookupFieldOrMethod(x.typ, true, from, name)
	if object == nil {
		return nil
	}
	e := &Expr{op: opSelect, args: []*Expr{x}, object: object, typ: object.Type(), label: x.operand() + "." + name, offset: x.offset}
	holder := x.typ
	for _, i := range path[:len(path)-1] {
		field := pointee(holder).Underlying().(*types.Struct).Field(i)
		if visible(field, from) {
			e.embedded = append(e.embedded, field)
		} else if canBeNil(field.Type()) {
			e.hidden = path[:len(path)-1]
		}
		holder = field.Type()
	}
	return e
}

func (c *checker) index(node *ast.MemberNode) (*Expr, error) {
	args, err := c.checkAll(node.Node, node.Property)
	if err != nil {
		return nil, err
	}
	x, i := dereferenced(args[0]), args[1]
	if err := x.single(); err != nil {
		return nil, err
	}
	if m, ok := coreType(x.typ).(*types.Map); !ok || !canBeNil(m.Key()) {
		i = dereferenced(i)
	}
	e := &Expr{op: opIndex, args: []*Expr{x, i}, label: x.operand() + "[" + i.label + "]", offset: x.offset}
	return typed(e, func(x []goast.Expr) goast.Expr { return &goast.IndexExpr{X: x[0], Index: x[1]} })
}

// dereferenced follows pointers to strings, numbers, booleans and collections.
func dereferenced(e *Expr) *Expr {
	if e.IsList() {
		return e
	}
	target := e
	// The bound stops at a type that points to itself.
	for range MaxDepth {
		pointer, ok := coreType(target.typ).(*types.Pointer)
		if !ok {
			break
		}
		target = &Expr{op: opDeref, args: []*Expr{target}, typ: pointer.Elem(), label: e.label, offset: e.offset, pkg: e.pkg}
	}
	_, isMap := coreType(target.typ).(*types.Map)
	if is(target.typ, types.IsConstType) || elementType(target.typ) != nil || isMap {
		return target
	}
	return e
}

func (c *checker) list(node *ast.ArrayNode) (*Expr, error) {
	members, err := c.checkAll(node.Nodes...)
	if err != nil {
		return nil, err
	}
	if len(members) == 0 {
		return nil, errorAt(c.at(node), "the list is empty")
	}
	return &Expr{op: opList, args: members, label: "[" + labels(members) + "]", offset: c.at(node)}, nil
}

func labels(list []*Expr) string {
	all := make([]string, len(list))
	for i, e := range list {
		all[i] = e.label
	}
	return strings.Join(all, ", ")
}
