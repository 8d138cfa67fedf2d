package check

import (
	"go/ast"
	"go/token"
	"go/types"

	"golang.org/x/tools/go/ast/edge"
	"golang.org/x/tools/go/ast/inspector"
)

// site is a node of the program's syntax, with its package.
type site struct {
	*checker
	inspector.Cursor
}

func (c *checker) at(cursor inspector.Cursor) site { return site{c, cursor} }

func (s site) parent() site                    { return s.at(s.Parent()) }
func (s site) child(kind edge.Kind) site       { return s.at(s.ChildAt(kind, -1)) }
func (s site) nth(kind edge.Kind, i int) site  { return s.at(s.ChildAt(kind, i)) }
func (s site) pos() token.Pos                  { return s.Node().Pos() }
func (s site) expr() ast.Expr                  { return s.Node().(ast.Expr) }
func (s site) call() *ast.CallExpr             { return s.Node().(*ast.CallExpr) }
func within(pos token.Pos, node ast.Node) bool { return node.Pos() <= pos && pos <= node.End() }

// statement returns the innermost statement or declaration spec around s, or the
// node of s if there is none.
func (s site) statement() ast.Node {
	for enclosing := range s.Enclosing() {
		switch node := enclosing.Node(); node.(type) {
		case ast.Stmt, ast.Spec:
			return node
		}
	}
	return s.Node()
}

// value is an expression, or one of the several results of a call.
type value struct {
	site
	result int
}

func (s site) value() value { return value{site: s} }

// typ returns the value's type. It is never nil, even in code that does not compile.
func (v value) typ() types.Type {
	t := v.Info.TypeOf(v.expr())
	if results, several := t.(*types.Tuple); several {
		t = typeAt(results, v.result)
	}
	if t == nil {
		return types.Typ[types.Invalid]
	}
	return t
}

// position returns the index of the value among the arguments, results or assigned values
// that it is listed with.
func (v value) position() int { return v.ParentEdgeIndex() + v.result }

// destination returns the type of the place in which the value is put. It
// returns nil if the value is an operand, or is dropped.
func (v value) destination() types.Type {
	switch v.ParentEdgeKind() {
	case edge.AssignStmt_Rhs, edge.ValueSpec_Values:
		if target := v.target(); target != nil {
			return v.Info.TypeOf(target)
		}
	case edge.CallExpr_Args:
		call := v.parent().call()
		function := v.Info.Types[call.Fun]
		if function.IsType() {
			return function.Type
		}
		if signature, ok := underlying(function.Type).(*types.Signature); ok {
			_, t := parameter(signature, call, v.position())
			return t
		}
	case edge.ReturnStmt_Results:
		return typeAt(v.enclosingFunction().signature().Results(), v.position())
	case edge.SendStmt_Value:
		return element(v.parent().child(edge.SendStmt_Chan).value().typ())
	case edge.IndexExpr_Index:
		if keyed, ok := v.parent().child(edge.IndexExpr_X).value().typ().Underlying().(*types.Map); ok && v.parent().ParentEdgeKind() == edge.AssignStmt_Lhs {
			return keyed.Key()
		}
	case edge.CompositeLit_Elts, edge.KeyValueExpr_Key, edge.KeyValueExpr_Value:
		literal, field := v.literal()
		if field != nil {
			return field.Type()
		}
		t := pointee(literal.value().typ()).Underlying()
		if keyed, ok := t.(*types.Map); ok && v.ParentEdgeKind() == edge.KeyValueExpr_Key {
			return keyed.Key()
		}
		if v.ParentEdgeKind() != edge.KeyValueExpr_Key {
			return element(t)
		}
	default:
	}
	return nil
}

// declaredDestination is like destination, but keeps type parameters as they were
// declared. It returns nil unless the value goes to a parameter, a field or a variable.
func (v value) declaredDestination() types.Type {
	var place *types.Var
	switch v.ParentEdgeKind() {
	case edge.CallExpr_Args:
		if callee, ok := v.Info.Uses[nameOf(v.parent().call().Fun)].(*types.Func); ok {
			_, declared := parameter(callee.Origin().Signature(), v.parent().call(), v.position())
			return declared
		}
	case edge.CompositeLit_Elts, edge.KeyValueExpr_Value:
		_, place = v.literal()
	case edge.AssignStmt_Rhs:
		place = v.variable(v.target())
	default:
	}
	if place == nil {
		return nil
	}
	return place.Origin().Type()
}

// target returns what the value is assigned to, or nil.
func (v value) target() ast.Expr {
	switch node := v.Parent().Node().(type) {
	case *ast.AssignStmt:
		if v.position() < len(node.Lhs) {
			return node.Lhs[v.position()]
		}
	case *ast.ValueSpec:
		if v.position() < len(node.Names) {
			return node.Names[v.position()]
		}
	}
	return nil
}

// isDropped reports whether nothing uses the value, as in "var _ Service = (*T)(nil)".
func (v value) isDropped() bool {
	switch v.ParentEdgeKind() {
	case edge.AssignStmt_Rhs, edge.ValueSpec_Values:
		name, ok := v.target().(*ast.Ident)
		return ok && name.Name == "_"
	case edge.CallExpr_Args:
		return v.Info.Types[v.parent().call().Fun].IsType() && v.parent().value().isDropped()
	default:
		return v.ParentEdgeKind() == edge.ExprStmt_X
	}
}

// literal returns the composite literal of which s is an element. For a struct literal, it
// also returns the field that s sets.
func (s site) literal() (site, *types.Var) {
	literal, i := s.parent(), s.ParentEdgeIndex()
	pair, isKeyed := literal.Node().(*ast.KeyValueExpr)
	if isKeyed {
		literal = literal.parent()
	}
	structure, isStruct := pointee(literal.value().typ()).Underlying().(*types.Struct)
	switch {
	case !isStruct || s.ParentEdgeKind() == edge.KeyValueExpr_Key:
	case isKeyed:
		field, _ := s.Info.Uses[nameOf(pair.Key)].(*types.Var)
		return literal, field
	case i < structure.NumFields():
		return literal, structure.Field(i)
	}
	return literal, nil
}

// variable returns the variable or field that e names. It looks through *x, &x, <-x and
// x[i].
func (c *checker) variable(e ast.Expr) *types.Var {
	switch e := ast.Unparen(e).(type) {
	case *ast.StarExpr:
		return c.variable(e.X)
	case *ast.UnaryExpr:
		return c.variable(e.X)
	case *ast.IndexExpr:
		return c.variable(e.X)
	}
	if v, ok := c.Info.ObjectOf(nameOf(e)).(*types.Var); ok {
		return v.Origin()
	}
	return nil
}

// nameOf returns the last name in x, x.name or x[T], or nil if e has another form.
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

// refersTo reports whether node contains the name of v.
func (c *checker) refersTo(node ast.Node, v *types.Var) bool {
	for node := range ast.Preorder(node) {
		if name, ok := node.(*ast.Ident); ok && c.variable(name) == v {
			return true
		}
	}
	return false
}
