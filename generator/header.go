package generator

import (
	"go/ast"
	"go/build/constraint"
	"go/parser"
	"go/token"
	"slices"
	"strings"

	"github.com/lockgen/lockgen/generator/internal/model"
)

// cleanText removes a byte order mark and Windows line endings, which git or an editor may
// add.
func cleanText(text string) string {
	return strings.ReplaceAll(strings.TrimPrefix(text, "\uFEFF"), "\r\n", "\n")
}

// asHeader returns text as the comment that begins a file.
func asHeader(text string) string {
	text = strings.Trim(cleanText(text), "\n")
	if strings.TrimSpace(text) == "" {
		return ""
	}
	if !isComment(text) {
		text = "// " + strings.ReplaceAll(text, "\n", "\n// ")
	}
	var header strings.Builder
	for line := range strings.Lines(text) {
		header.WriteString(strings.TrimRight(line, " \t\n") + "\n")
	}
	return header.String() + "\n"
}

// headerOf returns the comment, such as a licence, that stands above lockgen's header line
// in existing output, or "".
func headerOf(output string) string {
	if header, _, found := strings.Cut(output, model.Header); found && isComment(header) {
		return header
	}
	return ""
}

// isComment reports whether text has only comments. A build constraint does not count as
// one, because it would exclude the wrappers from some builds.
func isComment(text string) bool {
	file, err := parser.ParseFile(token.NewFileSet(), "", text+"\npackage p", parser.ParseComments)
	return err == nil && !slices.ContainsFunc(file.Comments, func(group *ast.CommentGroup) bool {
		return slices.ContainsFunc(group.List, func(comment *ast.Comment) bool { return constraint.IsGoBuild(comment.Text) })
	})
}
