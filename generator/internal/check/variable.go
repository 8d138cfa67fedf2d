package check

import (
	"cmp"
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"github.com/lockgen/lockgen/generator/internal/model"
)

// assign follows the value into the target of an assignment. target may be nil.
func (w *walk) assign(at site, target ast.Expr, p path) {
	switch target := ast.Unparen(target).(type) {
	case *ast.IndexExpr:
		w.storeInside(at, target.X, p)
	case *ast.StarExpr:
		w.storeInside(at, target.X, p)
	case *ast.UnaryExpr:
		w.storeInside(at, target.X, p)
	case *ast.SelectorExpr:
		v, selection := at.variable(target), at.Info.Selections[target]
		switch {
		case v == nil:
		case selection == nil:
			w.storeField(at, nil, v, p) // another package's variable
		default:
			if w.becomesDecorator(selection.Recv(), v) {
				w.addDecorator(selection.Recv())
				w.storeInside(at, target.X, p)
			}
			w.storeField(at, selection.Recv(), v, p)
		}
	case *ast.Ident:
		if v := at.variable(target); v != nil {
			w.store(v, at, p)
		}
	}
}

// storeInside follows the value into a slice, map or channel, or through a pointer. If
// that container is a parameter, the caller shares it, so the walk goes on from every
// variable of the same type.
func (w *walk) storeInside(at site, container ast.Expr, p path) {
	v := at.variable(container)
	switch {
	case v == nil:
	case v.Kind() == types.ParamVar || v.Kind() == types.RecvVar:
		w.reachVariables(func(t types.Type) bool {
			_, isChannel := t.Underlying().(*types.Chan) // the parameter may have a direction
			return types.Identical(pointee(t), pointee(v.Type())) && !types.IsInterface(t) || isChannel && types.AssignableTo(t, v.Type())
		}, p)
		w.storeInArguments(at, v, p)
	case v.IsField():
		w.assign(at, container, p)
	default:
		// Code that got the container before this write sees the value too, so earlier mentions count.
		w.noteUse(element(v.Type()))
		w.reachMentions(v, slices.DeleteFunc(slices.Clone(w.mentions[v]), func(use site) bool { return isLocal(v) && isReplaced(v, at, use) }), p)
	}
}

// storeInArguments follows a write through the pointer parameter v. For each call that
// passes &x, the value goes to x.
func (w *walk) storeInArguments(at site, v *types.Var, p path) {
	f := at.enclosingFunction()
	position := model.Position(f.signature(), v)
	if position < 0 || !f.hasBody() {
		return
	}
	for _, call := range w.calls(f, true) {
		if arguments := call.call().Args; position < len(arguments) {
			if address, ok := arguments[position].(*ast.UnaryExpr); ok {
				w.assign(call, address.X, path{via: p.via})
			}
		}
	}
}

// reachVariables follows the value into every variable whose type matches.
func (w *walk) reachVariables(match func(types.Type) bool, p path) {
	var found []*types.Var
	for object := range w.mentions {
		if v, ok := object.(*types.Var); ok && match(v.Type()) {
			found = append(found, v)
		}
	}
	slices.SortFunc(found, func(a, b *types.Var) int { return cmp.Compare(a.Pos(), b.Pos()) })
	for _, v := range found {
		w.reachMentions(v, w.mentions[v], path{via: p.via})
	}
}

// storeField follows the value into a field of the struct type holder. holder is nil if
// field is really a variable of another package.
func (w *walk) storeField(at site, holder types.Type, field *types.Var, p path) {
	w.noteUse(field.Type())
	if holder != nil && embeds(holder, "Out") {
		w.supply(field.Type(), at, p)
	}
	if !w.hasSource(field.Pkg()) && (holder == nil || !w.isDecorator(holder)) {
		w.giveToLibrary(field, field.Type(), at, p)
	}
	w.store(field.Origin(), at, p)
}

func isLocal(v *types.Var) bool { return !v.IsField() && v.Kind() != types.PackageVar }

// write is a place where a variable or a field gets a value.
type write struct {
	*types.Var
	site
}

// store follows the value from a statement that puts it in v, or from the
// start of the function that has v as a parameter.
func (w *walk) store(v *types.Var, at site, p path) {
	w.noteUse(v.Type())
	if isLocal(v) {
		w.reachMentions(v, w.readersOf(write{v, at}), p)
		return
	}
	if w.firstVisit(write{v, at}) {
		for _, other := range w.copies[v] {
			w.store(other, at, p)
		}
		w.reachReaders(v, at, p)
	}
}

// readersOf returns the mentions of a local variable that may see a write.
func (x *index) readersOf(w write) []site {
	readers, known := x.readers[w]
	if !known {
		readers = slices.DeleteFunc(slices.Clone(x.mentions[w.Var]), func(use site) bool { return !mayFollow(w.Var, w.site, use) || isReplaced(w.Var, w.site, use) })
		x.readers[w] = readers
	}
	return readers
}

// reachMentions continues the walk from the given mentions of v.
func (w *walk) reachMentions(v *types.Var, mentions []site, p path) {
	if !isLocal(v) {
		p.frame = nil
	}
	for _, use := range mentions {
		_, isReturn := use.Node().(*ast.ReturnStmt)
		switch selection := use.selection(); {
		case isReturn:
			f := use.enclosingFunction()
			w.reachCallers(f, slices.Index(slices.Collect(f.signature().Results().Variables()), v), p)
		case selection != nil && selection.Kind() != types.FieldVal:
			if w.canBeIn(v.Type()) {
				w.followSelection(use, p)
			}
		default:
			w.reach(use.value(), p)
		}
	}
}

// writtenAt returns the position from which a variable has the value that the write at
// gives it: the start of a function for a parameter, or else the end of the write.
func writtenAt(at site) token.Pos {
	switch node := at.Node().(type) {
	case *ast.FuncDecl, *ast.FuncLit:
		return node.Pos()
	default:
		return node.End()
	}
}

// mayFollow reports whether use can run after at, for the same instance of the local
// variable v. A use that comes earlier in the source can, if it is in a loop or a closure
// inside the scope of v.
func mayFollow(v *types.Var, at, use site) bool {
	for cursor := range use.Enclosing((*ast.ForStmt)(nil), (*ast.RangeStmt)(nil), (*ast.FuncLit)(nil)) {
		if !within(v.Pos(), cursor.Node()) {
			return true
		}
	}
	return use.pos() >= writtenAt(at)
}

// isReplaced reports whether v always gets another value between at and use, as
// it does in "svc = NewLockedService(svc, locks)".
func isReplaced(v *types.Var, at, use site) bool {
	for _, end := range []site{at, use} {
		for block := range end.Enclosing((*ast.BlockStmt)(nil), (*ast.CaseClause)(nil), (*ast.FuncLit)(nil)) {
			if _, isFunction := block.Node().(*ast.FuncLit); isFunction && end == at {
				break // a return in a closure does not end the function that declares v
			}
			for child := range block.Children() {
				statement, ok := child.Node().(ast.Stmt)
				if ok && writtenAt(at) <= statement.Pos() && statement.End() <= use.pos() && use.replaces(statement, v) {
					return true
				}
			}
		}
	}
	return false
}

// replaces reports whether every path through statement assigns to v or returns.
func (c *checker) replaces(statement ast.Stmt, v *types.Var) bool {
	some := func(list []ast.Stmt) bool {
		return slices.ContainsFunc(list, func(statement ast.Stmt) bool { return c.replaces(statement, v) })
	}
	switch statement := statement.(type) {
	case *ast.AssignStmt:
		return slices.ContainsFunc(statement.Lhs, func(target ast.Expr) bool {
			name, ok := target.(*ast.Ident)
			return ok && c.variable(name) == v
		})
	case *ast.ReturnStmt:
		return true
	case *ast.BlockStmt:
		return some(statement.List)
	case *ast.IfStmt:
		return some(statement.Body.List) && c.replaces(statement.Else, v)
	case *ast.SwitchStmt:
		hasDefault := false
		for _, clause := range statement.Body.List {
			clause := clause.(*ast.CaseClause)
			hasDefault = hasDefault || clause.List == nil
			if !some(clause.Body) {
				return false
			}
		}
		return hasDefault
	case *ast.RangeStmt:
		return c.rewritesAll(statement.Body, v, c.variable(statement.X) == v)
	case *ast.ForStmt:
		return c.rewritesAll(statement.Body, v, false)
	}
	return false
}

// rewritesAll reports whether a loop body replaces the value in v. It recognizes a loop
// that applies a list of middleware to v, and a loop over v that replaces each element.
func (c *checker) rewritesAll(loop *ast.BlockStmt, v *types.Var, overElements bool) bool {
	return slices.ContainsFunc(loop.List, func(statement ast.Stmt) bool {
		assignment, ok := statement.(*ast.AssignStmt)
		return ok && c.variable(assignment.Lhs[0]) == v && (overElements || c.refersTo(assignment.Rhs[0], v))
	})
}
