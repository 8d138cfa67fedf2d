// Package stale is the body of the test that lockgen writes beside its
// wrappers. Do not use it in code that you write.
//
// The test fails if a directive, or the signature under one, is not what the
// wrappers were generated from. It needs neither the generator nor the go command.
package stale

import (
	"cmp"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"regexp"
	"slices"
	"strings"
)

// Check compares the annotated declarations in a package's files with those in
// generatedFrom, which is Go source without a package clause.
func Check(files fs.FS, generatedFrom string) error {
	before := declarations("package p\n" + generatedFrom)
	names, err := fs.Glob(files, "*.go")
	if err != nil {
		return err
	}
	var problems []error
	var now []string
	for _, name := range names {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		text, err := fs.ReadFile(files, name)
		if err != nil {
			return err
		}
		for _, declaration := range declarations(string(text)) {
			now = append(now, declaration)
			if !slices.Contains(before, declaration) {
				problems = append(problems, fmt.Errorf("%s: no wrapper applies this: %s", name, declaration))
			}
		}
	}
	for _, declaration := range before {
		if !slices.Contains(now, declaration) {
			problems = append(problems, fmt.Errorf("a wrapper still applies this: %s", declaration))
		}
	}
	if len(problems) > 0 {
		return fmt.Errorf("lockgen's output is stale: run go generate\n%w", errors.Join(problems...))
	}
	return nil
}

var (
	// directive also matches the likeliest misspelling, which generation refuses.
	directive = regexp.MustCompile(`^//lock:\w+\s*=|^(?i)//\s*lock:\s*(?:key|idempotent)=`)
	defaults  = regexp.MustCompile(`^(?i)//\s*lock:\s*defaults?\s+(\w+\s*=.*)`)
	lexeme    = regexp.MustCompile(`"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|` + "`[^`]*`" + `|[\pL\pN_]+|\S`)

	ignored   = regexp.MustCompile(`(?m)^//go:build ignore\s*$`)
	generated = regexp.MustCompile(`(?i)generated|do ?n.?t edit`)
)

// declarations returns a line for each thing in a file that a wrapper depends
// on. Layout, comments and the names of receivers and results do not count.
func declarations(source string) []string {
	fset := token.NewFileSet()
	// A syntax error is left to the compiler. The file may also be for another platform.
	file, _ := parser.ParseFile(fset, "", source, parser.ParseComments|parser.SkipObjectResolution)
	if !file.Package.IsValid() || ignored.MatchString(source[:fset.Position(file.Package).Offset]) {
		return nil
	}
	lines := allDefaults(file)
	attached := map[*ast.CommentGroup]bool{}
	for _, decl := range file.Decls {
		if function, ok := decl.(*ast.FuncDecl); ok && options(function.Doc) != "" {
			attached[function.Doc] = true
			lines = append(lines, describe(receiver(function), function.Name, function.Type, function.Doc))
		}
	}
	// Tools that make interfaces from structs copy the directives, and may run after lockgen.
	if slices.ContainsFunc(file.Comments, func(group *ast.CommentGroup) bool {
		return group.Pos() < file.Package && group != file.Doc && generated.MatchString(group.Text())
	}) {
		return lines
	}
	ast.Inspect(file, func(node ast.Node) bool {
		if spec, ok := node.(*ast.TypeSpec); ok {
			lines = append(lines, interfaceMethods(spec, attached)...)
		}
		return true
	})
	for _, group := range file.Comments {
		if options(group) != "" && !attached[group] {
			lines = append(lines, options(group))
		}
	}
	return lines
}

// allDefaults describes a file's defaults. Those that are not on a type are the package's.
func allDefaults(file *ast.File) []string {
	owners := map[*ast.CommentGroup]string{}
	for _, decl := range file.Decls {
		if decl, ok := decl.(*ast.GenDecl); ok && decl.Tok == token.TYPE {
			for _, spec := range decl.Specs {
				spec := spec.(*ast.TypeSpec)
				owners[spec.Doc], owners[decl.Doc] = spec.Name.Name, spec.Name.Name
			}
		}
	}
	var lines []string
	for _, group := range file.Comments {
		var lexemes []string
		for _, comment := range group.List {
			if match := defaults.FindStringSubmatch(comment.Text); match != nil {
				lexemes = append(lexemes, lexeme.FindAllString(match[1], -1)...)
			}
		}
		if len(lexemes) > 0 {
			lines = append(lines, fmt.Sprintf("defaults of %s: %s", cmp.Or(owners[group], "the package"), strings.Join(lexemes, " ")))
		}
	}
	return lines
}

// interfaceMethods describes the methods with a directive, and beside those the
// methods that mention the interface: the wrapper also wraps the values that they return or pass on.
func interfaceMethods(spec *ast.TypeSpec, attached map[*ast.CommentGroup]bool) []string {
	literal, ok := spec.Type.(*ast.InterfaceType)
	if !ok || !slices.ContainsFunc(literal.Methods.List, func(method *ast.Field) bool { return options(method.Doc) != "" }) {
		return nil
	}
	var lines []string
	for _, method := range literal.Methods.List {
		signature, ok := method.Type.(*ast.FuncType)
		if ok && (options(method.Doc) != "" || mentions(signature, spec.Name.Name)) {
			attached[method.Doc] = true
			lines = append(lines, describe(spec.Name.Name+".", method.Names[0], signature, method.Doc))
		}
	}
	return lines
}

func mentions(signature *ast.FuncType, name string) bool {
	return slices.Contains(lexeme.FindAllString(types.ExprString(signature), -1), name)
}

func receiver(function *ast.FuncDecl) string {
	if function.Recv == nil {
		return ""
	}
	return "(" + fields(function.Recv, false) + ")."
}

func describe(owner string, name *ast.Ident, signature *ast.FuncType, doc *ast.CommentGroup) string {
	text := owner + name.Name
	if signature.TypeParams != nil {
		text += "[" + fields(signature.TypeParams, true) + "]"
	}
	return strings.TrimSpace(fmt.Sprintf("%s(%s) (%s) %s", text, fields(signature.Params, true), fields(signature.Results, false), options(doc)))
}

// fields writes "a, b string" as "a string, b string".
func fields(list *ast.FieldList, named bool) string {
	if list == nil {
		return ""
	}
	var all []string
	for _, field := range list.List {
		for i := range max(len(field.Names), 1) {
			text := types.ExprString(field.Type)
			if named && len(field.Names) > 0 {
				text = field.Names[i].Name + " " + text
			}
			all = append(all, text)
		}
	}
	return strings.Join(all, ", ")
}

// options returns a comment's directive as one evenly spaced line, or "".
func options(group *ast.CommentGroup) string {
	if group == nil {
		return ""
	}
	var lexemes []string
	for _, comment := range group.List {
		if directive.MatchString(comment.Text) {
			lexemes = append(lexemes, lexeme.FindAllString(strings.TrimPrefix(comment.Text, "//lock:"), -1)...)
		}
	}
	return strings.Join(lexemes, " ")
}
