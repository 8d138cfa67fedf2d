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

func (c *checker) unary(node *ast.UnaryNode) (*Expr, error) {
	x, err := c.check(node.Node)
	if err != nil {
		return nil, err
	}
	x = dereferenced(x)
	e := &Expr{op: opUnary, name: node.Operator, args: []*Expr{x}, label: node.Operator + x.operand(), offset: c.at(node)}
	if d, ok := x.Duration(); ok && node.Operator == "-" {
		return duration(-d, e.label, e.offset, c.scope), nil
	}
	return typed(e, func(x []goast.Expr) goast.Expr { return &goast.UnaryExpr{Op: operators[node.Operator], X: x[0]} })
}

func (c *checker) binary(node *ast.BinaryNode) (*Expr, error) {
	operator, ok := operators[node.Operator]
	if !ok {
		return nil, errorAt(c.at(node), "the operator %s is not supported: call a function that does it", node.Operator)
	}
	args, err := c.checkAll(node.Left, node.Right)
	if err != nil {
		return nil, err
	}
	x, y := args[0], args[1]
	if !isNil(x) && !isNil(y) {
		x, y = dereferenced(x), dereferenced(y)
	}
	if node.Operator == "+" && (is(x.typ, types.IsString) || is(y.typ, types.IsString)) {
		if x.parenthesis == c.parenthesis(node) {
			x.parenthesis = 0 // it encloses the whole key, and does not single out a sum
		}
		return join(args[0], args[1])
	}
	e := &Expr{
		op: opBinary, name: node.Operator, args: []*Expr{x, y},
		label: x.operand() + " " + node.Operator + " " + y.operand(), offset: x.offset, parenthesis: c.parenthesis(node),
	}
	e.addsVariables = node.Operator == "+" && (x.value == nil && y.value == nil || x.addsVariables && x.parenthesis == e.parenthesis)
	return typed(e, func(x []goast.Expr) goast.Expr { return &goast.BinaryExpr{X: x[0], Op: operator, Y: x[1]} })
}

func join(x, y *Expr) (*Expr, error) {
	e := &Expr{op: opJoin, typ: types.Typ[types.String], label: x.label + " + " + y.operand(), offset: x.offset}
	for _, side := range []*Expr{x, y} {
		text, err := side.AsText()
		if err != nil {
			return nil, err
		}
		e.args = append(e.args, text.parts()...)
	}
	if !slices.ContainsFunc(e.args, func(part *Expr) bool { return part.value == nil }) {
		e.value = constant.MakeString(e.Prefix())
	}
	return e, nil
}

func (c *checker) choice(node *ast.ConditionalNode) (*Expr, error) {
	args, err := c.checkAll(node.Cond, node.Exp1, node.Exp2)
	if err != nil {
		return nil, err
	}
	condition, a, b := dereferenced(args[0]), args[1], args[2]
	if !is(condition.typ, types.IsBoolean) {
		return nil, errorAt(condition.offset, `%s is not true or false: write a comparison, and parentheses around a choice within a key, as in "a:"+(c ? x : y)`, condition)
	}
	e := &Expr{op: opChoice, args: []*Expr{condition, a, b}, label: condition.operand() + " ? " + a.operand() + " : " + b.operand(), offset: condition.offset}
	if a.IsList() || b.IsList() {
		return e, nil
	}
	for _, pair := range [][2]*Expr{{a, b}, {dereferenced(a), dereferenced(b)}} {
		if common := commonType(pair[0], pair[1]); common != nil {
			e.typ, e.args[1], e.args[2] = common, pair[0], pair[1]
			return e, nil
		}
	}
	if a, b := dereferenced(a), dereferenced(b); is(a.typ, types.IsString) || is(b.typ, types.IsString) {
		return e.withBranches(types.Typ[types.String], (*Expr).AsText)
	}
	if assignable(a, gotype.Error) && assignable(b, gotype.Error) {
		e.typ = gotype.Error
		return e, nil
	}
	return nil, errorAt(a.offset, "%s has type %s and %s has type %s: convert one of them, or both with string()", a, gotype.String(a.typ), b, gotype.String(b.typ))
}

// commonType returns the type of a or of b if the other fits it.
func commonType(a, b *Expr) types.Type {
	if is(a.typ, types.IsUntyped) {
		a, b = b, a
	}
	for _, candidate := range []*Expr{a, b} {
		if t := types.Default(candidate.typ); !isNil(candidate) && assignable(a, t) && assignable(b, t) {
			return t
		}
	}
	return nil
}

// assignable is types.AssignableTo that also knows whether a constant overflows.
func assignable(e *Expr, t types.Type) bool {
	result := types.NewTuple(types.NewParam(0, nil, "", t))
	accept := &Expr{label: "accept", typ: types.NewSignatureType(nil, nil, nil, result, result, false)}
	_, err := typed(&Expr{args: []*Expr{accept, e}}, callOperation)
	return err == nil
}

var operators = map[string]token.Token{
	"+": token.ADD, "-": token.SUB, "*": token.MUL, "/": token.QUO, "%": token.REM,
	"==": token.EQL, "!=": token.NEQ, "<": token.LSS, "<=": token.LEQ, ">": token.GTR, ">=": token.GEQ,
	"&&": token.LAND, "||": token.LOR, "!": token.NOT,
}
