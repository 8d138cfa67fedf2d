package generator

import (
	"context"
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"github.com/lockgen/lockgen/generator/internal/check"
	"github.com/lockgen/lockgen/generator/internal/emit"
	"github.com/lockgen/lockgen/generator/internal/finding"
	"github.com/lockgen/lockgen/generator/internal/load"
	"github.com/lockgen/lockgen/generator/internal/model"
)

// run is the state of one call of Generate or Check.
type run struct {
	fset     *token.FileSet
	findings []Finding
	wiring   []Finding // findings that do not stop the output from being written
	header   string    // what every file of output begins with; empty to keep each file's own

	roots       []root             // as loaded for the go command's own platform
	outputs     map[string]*output // by import path
	summaries   map[types.Object]*model.Summary
	txElsewhere bool // see check.Program

	read   map[string]bool // the paths of the files that have been type-checked
	unread []*ast.File     // files with directives that the first load left out
	varies map[string]bool // the import paths of the packages that have, or import, such files
}

// root is a package that the patterns name, checked with its new output.
type root struct {
	*load.Package
	model *model.Package
}

// isWhole reports whether the patterns include the code that wires the services: a main
// package, or the whole module. ./internal/... alone does not.
func (r *run) isWhole(patterns []string) bool {
	return slices.ContainsFunc(r.roots, func(root root) bool {
		everything := []string{"./...", "...", "all", "work"}
		if root.Module != nil {
			everything = append(everything, root.Module.Path+"/...")
		}
		return root.Name == "main" || slices.ContainsFunc(patterns, func(pattern string) bool { return slices.Contains(everything, pattern) })
	})
}

func (r *run) load(ctx context.Context, request load.Request) error {
	program, err := load.Load(ctx, r.fset, request)
	if err != nil {
		return err
	}
	r.txElsewhere = r.txElsewhere || program.ImportedBeyondRoots(check.TxPackages, check.RuntimeModule)
	for _, pkg := range program.Packages {
		checked, err := r.readPackage(pkg)
		if err != nil {
			return err
		}
		if request.Target != nil {
			if pkg.Root && checked != nil {
				check.Package(checked, check.Local, r.report)
			}
			continue
		}
		r.noteOtherFiles(pkg)
		if pkg.Root && checked != nil {
			r.roots = append(r.roots, root{pkg, checked})
		}
	}
	return nil
}

// readPackage collects a package's wrappers, and returns the package as it will
// be once they are written. It returns nil if the package does not parse.
func (r *run) readPackage(pkg *load.Package) (*model.Package, error) {
	report := finding.Report(finding.Discard)
	if pkg.Root {
		report = r.report
		for _, fault := range pkg.SyntaxErrors {
			r.findings = append(r.findings, Finding{Position: fault.Pos, Message: fault.Msg})
		}
	}
	for _, file := range pkg.Active {
		r.read[r.path(file)] = true
	}
	if pkg.Root && len(pkg.SyntaxErrors) > 0 {
		return nil, nil
	}

	source, err := pkg.Declarations()
	if err != nil {
		return nil, err
	}
	first := r.model(source, report)
	file := emit.File{Package: source.Types.Name(), Declared: pkg.Declared}
	for _, wrapper := range first.Wrappers {
		file.Parts = append(file.Parts, emit.Parts(wrapper)...)
	}
	var text []byte
	if len(file.Parts) > 0 {
		if text, err = file.Render(report); err != nil {
			return nil, err
		}
	}
	if pkg.Root {
		r.addOutput(pkg, file, text)
	} else if text == nil {
		return first, nil
	}

	if source, err = pkg.WithOutput(text); err != nil {
		return nil, err
	}
	return r.model(source, finding.Discard), nil
}

func (r *run) model(source model.Source, report finding.Report) *model.Package {
	source.Imported = func(object types.Object) *model.Summary { return r.summaries[object] }
	p := model.Read(source, report)
	for _, wrapper := range p.Wrappers {
		r.summaries[wrapper.Object] = p.Summary(wrapper.Object)
	}
	return p
}

func (r *run) path(file *ast.File) string { return r.fset.File(file.FileStart).Name() }
