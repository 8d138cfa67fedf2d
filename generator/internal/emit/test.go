package emit

import (
	"fmt"
	"go/ast"
	"go/format"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"github.com/lockgen/lockgen/exprkey"
	"github.com/lockgen/lockgen/generator/internal/directive"
	"github.com/lockgen/lockgen/generator/internal/finding"
	"github.com/lockgen/lockgen/generator/internal/model"
)

// The test embeds the package's files, so that it runs from any working folder. Its
// pattern skips the names that the go command skips, such as an editor's lock files.
const testTemplate = model.Header + `

package %s_test

import (
	"embed"
	"testing"

	%q
)

//go:embed [^._]*.go
var lockgenFiles embed.FS

// TestLockgenOutputIsCurrent fails if a directive or its signature has changed since go generate.
func TestLockgenOutputIsCurrent(t *testing.T) {
	if err := stale.Check(lockgenFiles, lockgenDeclarations); err != nil {
		t.Error(err)
	}
}

const lockgenDeclarations = %s
`

// Test returns the source of a test that fails when the directives in a package's files
// change. The test contains a copy of the directives and their declarations, which the
// runtime's package stale compares with the files.
func Test(fset *token.FileSet, pkg string, files []*ast.File) ([]byte, error) {
	var copies []string
	for _, file := range files {
		directives := map[*ast.Ident]string{}
		read := directive.Read(fset, file, finding.Discard)
		for _, defaults := range read.Defaults {
			text := directive.DefaultsPrefix + " " + defaults.String() + "\n"
			if defaults.Type != nil {
				text += "type " + defaults.Type.Name + " _\n"
			}
			copies = append(copies, text)
		}
		for _, a := range read.Annotated {
			directives[a.Name] = directive.Prefix + a.Directive.String() + "\n"
		}
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.FuncDecl:
				if directives[node.Name] != "" {
					copies = append(copies, directives[node.Name]+"func "+fieldList("(", node.Recv, ") ")+signature(node.Name, node.Type))
				}
			case *ast.TypeSpec:
				if methods := interfaceMethods(node, directives); methods != "" && !directive.IsGenerated(file) {
					copies = append(copies, "type "+node.Name.Name+" interface {\n"+methods+"}\n")
				}
			}
		}
	}
	slices.Sort(copies) // which files are active depends on the platform
	quoted := "`\n" + strings.ReplaceAll(strings.Join(slices.Compact(copies), "\n"), "`", "` + \"`\" + `") + "`"
	return format.Source(fmt.Appendf(nil, testTemplate, pkg, exprkey.GeneratedPackage+"/stale", quoted))
}

// interfaceMethods copies the methods that package stale looks at. It returns
// "" unless one of them has a directive.
func interfaceMethods(spec *ast.TypeSpec, directives map[*ast.Ident]string) string {
	literal, ok := spec.Type.(*ast.InterfaceType)
	if !ok {
		return ""
	}
	text, annotated := "", false
	for _, method := range literal.Methods.List {
		function, ok := method.Type.(*ast.FuncType)
		if !ok {
			continue
		}
		name := method.Names[0]
		mentionsInterface := slices.Contains(strings.FieldsFunc(types.ExprString(function), isNotInName), spec.Name.Name)
		if directives[name] != "" {
			text, annotated = text+"\t"+directives[name], true
		}
		if directives[name] != "" || mentionsInterface {
			text += "\t" + signature(name, function)
		}
	}
	if !annotated {
		return ""
	}
	return text
}

func signature(name *ast.Ident, function *ast.FuncType) string {
	return name.Name + fieldList("[", function.TypeParams, "]") + strings.TrimPrefix(types.ExprString(function), "func") + "\n"
}

func fieldList(before string, list *ast.FieldList, after string) string {
	if list == nil {
		return ""
	}
	text := types.ExprString(&ast.FuncType{Params: list})
	return before + text[len("func("):len(text)-len(")")] + after
}
