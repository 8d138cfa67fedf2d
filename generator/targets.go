package generator

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/lockgen/lockgen/generator/internal/buildtag"
	"github.com/lockgen/lockgen/generator/internal/directive"
	"github.com/lockgen/lockgen/generator/internal/finding"
	"github.com/lockgen/lockgen/generator/internal/load"
)

// noteOtherFiles looks for directives in the files that were not type-checked.
func (r *run) noteOtherFiles(pkg *load.Package) {
	report := finding.Report(finding.Discard)
	if pkg.Root {
		report = r.report
	}
	for _, file := range slices.Concat(pkg.Inactive, pkg.Tests) {
		if read := directive.Read(r.fset, file, report); len(read.Annotated)+len(read.Defaults) > 0 {
			r.unread = append(r.unread, file)
			r.varies[pkg.PkgPath] = true
		}
	}
	for _, imported := range pkg.Imports {
		r.varies[pkg.PkgPath] = r.varies[pkg.PkgPath] || r.varies[imported.PkgPath]
	}
}

// loadOtherTargets loads the packages again for each platform or set of tags
// that has directives of its own. Otherwise output written on Linux would leave
// the methods of a _windows.go file unlocked.
func (r *run) loadOtherTargets(ctx context.Context, request load.Request) error {
	request.Patterns = nil
	for _, root := range r.roots {
		if r.varies[root.PkgPath] {
			request.Patterns = append(request.Patterns, root.Dir)
		}
	}
	if len(request.Patterns) == 0 {
		return nil
	}
	platforms, err := buildtag.Platforms(ctx)
	if err != nil {
		return err
	}
	for _, file := range r.unread {
		if r.read[r.path(file)] {
			continue
		}
		constraint := buildtag.Of(r.path(file), file)
		if target, ok := buildtag.Satisfy(constraint, platforms); ok {
			request.Target = &target
			if err := r.load(ctx, request); err != nil {
				return err
			}
		}
		if !r.read[r.path(file)] && slices.Contains(request.Patterns, filepath.Dir(r.path(file))) {
			r.reportFile(r.path(file), "no platform and tags were found that satisfy "+constraint+", so this file's directives cannot be applied: fix the constraint, or name the tags with -tags", "")
		}
	}
	return nil
}
