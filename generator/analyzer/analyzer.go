// Package analyzer is lockgen's checker as a go/analysis Analyzer, for go vet,
// golangci-lint and editors.
//
// It runs the same checks on each package as "lockgen -check". Only that command
// reports what needs the whole program, such as a wrapper that nothing constructs.
package analyzer

import (
	"go/types"

	"golang.org/x/tools/go/analysis"

	"github.com/lockgen/lockgen/generator/internal/check"
	"github.com/lockgen/lockgen/generator/internal/model"
)

// Analyzer reports //lock: directives that are invalid, stale or bypassed, and
// nested calls that deadlock.
var Analyzer = &analysis.Analyzer{
	Name: "lockgen",
	Doc: `check //lock: directives

Reports a directive that is misspelt, misplaced or not yet generated, a call
that bypasses its wrapper, and a nested call that is certain to deadlock.`,
	Run:       run,
	FactTypes: []analysis.Fact{new(model.Summary)},
}

func run(pass *analysis.Pass) (any, error) {
	p := model.Read(model.Source{
		Fset: pass.Fset, Files: pass.Files, Types: pass.Pkg, Info: pass.TypesInfo,
		Imported: func(object types.Object) *model.Summary {
			if summary := new(model.Summary); pass.ImportObjectFact(object, summary) {
				return summary
			}
			return nil
		},
	}, pass.Report)
	for _, wrapper := range p.Wrappers {
		pass.ExportObjectFact(wrapper.Object, p.Summary(wrapper.Object))
	}
	// Most packages of a build have nothing to do with locks.
	if len(pass.AllObjectFacts()) > 0 {
		check.Stale(p, pass.Report)
		check.Package(p, check.Full, pass.Report)
	}
	return nil, nil
}
