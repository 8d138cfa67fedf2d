package check

import (
	"go/ast"
	"go/types"
	"slices"
	"strings"

	"github.com/lockgen/lockgen/generator/internal/finding"
	"github.com/lockgen/lockgen/generator/internal/model"
)

// Stale reports each directive that differs from its copy in the comment of the generated
// wrapper. The analyzer uses it. go vet sees one platform only, so it cannot generate the
// files again and compare them, as the command does.
func Stale(p *model.Package, report finding.Report) {
	type method struct {
		wrapper types.Object
		name    string
	}
	comments := map[method][]string{}
	for _, file := range p.Files {
		for _, decl := range file.Decls {
			if decl, ok := decl.(*ast.FuncDecl); ok && model.IsOutput(file) {
				function := p.Info.Defs[decl.Name].(*types.Func)
				_, quoted, _ := strings.Cut(decl.Doc.Text(), "\n\t")
				comments[method{model.Owner(function), function.Name()}] = strings.Fields(quoted)
			}
		}
	}
	for _, w := range p.Wrappers {
		name := model.WrapperName(w.Object.Name())
		wrapper := p.Types.Scope().Lookup(name)
		for _, m := range w.Methods {
			if _, isType := w.Object.(*types.TypeName); isType {
				name = m.Func.Name()
			}
			switch quoted, exists := comments[method{wrapper, name}]; {
			case m.Lock != nil && !slices.Equal(quoted, strings.Fields(m.Lock.String())):
				report.At(m.Lock.Pos, "this directive is new or has changed: run go generate")
			case m.Lock == nil && wrapper != nil && !exists:
				report.At(w.Object.Pos(), "%s does not lock the embedded method %s: run go generate", wrapper.Name(), name)
			}
		}
	}
}
