// Package buildtag finds the build constraint of a file, and a platform and
// tags under which that file is compiled.
package buildtag

import (
	"go/ast"
	"go/build"
	"go/build/constraint"
	"io"
	"path/filepath"
	"slices"
	"strings"
)

// Of returns the condition under which a file is compiled. It combines the //go:build
// line, the file's name and any use of cgo. It returns "" for a file that is always
// compiled.
func Of(name string, file *ast.File) string {
	var all []string
	for _, group := range file.Comments {
		for _, comment := range group.List {
			if comment.Pos() < file.Package && constraint.IsGoBuild(comment.Text) {
				all = append(all, strings.TrimPrefix(comment.Text, "//go:build"))
			}
		}
	}
	all = append(all, impliedByName(filepath.Base(name))...)
	if slices.ContainsFunc(file.Imports, func(spec *ast.ImportSpec) bool { return spec.Path.Value == `"C"` }) {
		all = append(all, "cgo")
	}
	return And(all...)
}

// impliedByName returns the tags that a name such as x_linux_arm64.go implies. It tries
// suffixes on go/build, which does not export its list of platforms.
func impliedByName(name string) []string {
	stem, _, _ := strings.Cut(name, ".")
	words := strings.Split(stem, "_")[1:]
	for n := range min(len(words), 2) + 1 {
		tags := words[len(words)-n:]
		if matches(build.Context{BuildTags: tags}, name, "") {
			return tags
		}
	}
	return nil
}

// matches reports whether context would compile a file with that name and condition.
func matches(context build.Context, name, condition string) bool {
	source := "package p\n"
	if condition != "" {
		source = "//go:build " + condition + "\n\n" + source
	}
	context.OpenFile = func(string) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(source)), nil }
	ok, err := context.MatchFile("", name)
	return ok && err == nil
}

// And returns the constraint that all the conditions hold. "" always holds.
func And(conditions ...string) string {
	return combine(conditions, func(x, y constraint.Expr) constraint.Expr { return &constraint.AndExpr{X: x, Y: y} })
}

// Or returns the constraint that one of the conditions holds.
func Or(conditions ...string) string {
	if slices.Contains(conditions, "") {
		return ""
	}
	sorted := slices.Sorted(slices.Values(conditions))
	return combine(sorted, func(x, y constraint.Expr) constraint.Expr { return &constraint.OrExpr{X: x, Y: y} })
}

func combine(conditions []string, operator func(x, y constraint.Expr) constraint.Expr) string {
	var result constraint.Expr
	seen := map[string]bool{}
	for _, condition := range conditions {
		expr, err := constraint.Parse("//go:build " + condition)
		if err != nil || seen[expr.String()] {
			continue // it is empty, or the go command reports it
		}
		seen[expr.String()] = true
		if result == nil {
			result = expr
		} else {
			result = operator(result, expr)
		}
	}
	if result == nil {
		return ""
	}
	return result.String()
}
