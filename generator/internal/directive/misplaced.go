package directive

import (
	"go/ast"
	"go/token"
	"slices"
)

// whyMisplaced returns the message for a directive that is not attached to a function or a
// method.
func whyMisplaced(fset *token.FileSet, file *ast.File, group *ast.CommentGroup) string {
	const move = ": put it directly above a function, a method or a method of a named interface"
	trailing, next := surroundings(fset, file, group.Pos())
	if trailing {
		return "a directive at the end of a line does nothing: put it on a line of its own, above the function"
	}
	apart := next != nil && line(fset, next.Pos()) > line(fset, group.End())+1
	switch next := next.(type) {
	case *ast.FuncDecl:
		if apart && !insideDecl(file, group.Pos()) {
			return "a blank line separates the directive from " + next.Name.Name + ": remove the blank line"
		}
	case *ast.GenDecl:
		if next.Tok == token.TYPE && !insideDecl(file, group.Pos()) {
			return "a directive on a type does nothing" + move + ", or begin it with " + DefaultsPrefix + " to share its options"
		}
		if !insideDecl(file, group.Pos()) {
			return "a directive on " + map[token.Token]string{token.VAR: "a variable", token.CONST: "a constant", token.IMPORT: "an import"}[next.Tok] + " does nothing" + move
		}
	case *ast.Field:
		if _, isFunc := next.Type.(*ast.FuncType); isFunc && apart && len(next.Names) == 1 {
			return "a blank line separates the directive from " + next.Names[0].Name + ": remove the blank line"
		}
	}
	return "a directive does nothing here" + move
}

func insideDecl(file *ast.File, pos token.Pos) bool {
	return slices.ContainsFunc(file.Decls, func(decl ast.Decl) bool { return decl.Pos() <= pos && pos < decl.End() })
}

// surroundings says whether code precedes a comment on its line, and which node follows it.
func surroundings(fset *token.FileSet, file *ast.File, comment token.Pos) (trailing bool, next ast.Node) {
	start := fset.File(comment).LineStart(line(fset, comment))
	for node := range ast.Preorder(file) {
		switch node.(type) {
		case *ast.File, *ast.CommentGroup, *ast.Comment:
			continue
		}
		if node.Pos() > comment {
			return trailing, node
		}
		trailing = trailing || node.Pos() >= start || start < node.End() && node.End() <= comment
	}
	return trailing, nil
}

func line(fset *token.FileSet, pos token.Pos) int { return fset.PositionFor(pos, false).Line }
