// Package load lists, parses and type-checks packages.
//
// go/packages lists them and builds export data. The type checking is done
// here, because a package is checked twice: without lockgen's output, which may
// be stale or broken, and then with the new output, which is not on disk yet.
package load

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"go/token"
	"go/types"
	"os"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"

	"github.com/lockgen/lockgen/generator/internal/buildtag"
	"github.com/lockgen/lockgen/generator/internal/directive"
)

// Request says what to load.
type Request struct {
	Dir      string
	Patterns []string
	Tags     []string
	Target   *buildtag.Target // nil for the go command's own platform
}

// Program holds the packages that are read from source, each after its imports.
type Program struct {
	Packages []*Package

	roots   []*packages.Package
	fset    *token.FileSet
	checked map[string]*types.Package // by path: from source or export data
}

// Package is a package that is read from source.
type Package struct {
	*packages.Package
	Root bool // the patterns name it
	Folder

	program *Program
}

// Load lists the packages, and parses those that must be read from source: the roots, any
// package that may have directives, and any package that imports one of these. The others
// are read from export data.
func Load(ctx context.Context, fset *token.FileSet, request Request) (*Program, error) {
	listing := config(ctx, request)
	roots, err := packages.Load(listing, request.Patterns...)
	if err == nil && len(roots) == 0 {
		// go/packages drops the go command's error when it is asked for export data.
		// Ask again without, to get the error.
		listing.Mode = packages.NeedName
		_, err = packages.Load(listing, request.Patterns...)
	}
	if err != nil {
		return nil, err
	}
	if err := checkRoots(roots, request); err != nil {
		return nil, err
	}
	program := &Program{roots: roots, fset: fset, checked: map[string]*types.Package{"unsafe": types.Unsafe}}
	isRoot, fromSource := map[*packages.Package]bool{}, map[*packages.Package]bool{}
	for _, root := range roots {
		isRoot[root] = true
	}
	for listed := range packages.Postorder(roots) {
		source := isRoot[listed] || listed.ExportFile == "" || mayHaveDirectives(listed)
		for _, imported := range listed.Imports {
			source = source || fromSource[imported]
		}
		if !source || listed.PkgPath == "unsafe" || listed.Dir == "" {
			continue
		}
		fromSource[listed] = true
		pkg := &Package{Package: listed, Root: isRoot[listed], program: program}
		if pkg.Folder, err = readFolder(fset, listed, pkg.Root || listed.Module != nil && listed.Module.Main); err != nil {
			return nil, err
		}
		program.Packages = append(program.Packages, pkg)
	}
	return program, nil
}

func config(ctx context.Context, request Request) *packages.Config {
	c := &packages.Config{
		Context: ctx,
		Dir:     request.Dir,
		Mode:    packages.NeedName | packages.NeedFiles | packages.NeedImports | packages.NeedDeps | packages.NeedModule,
	}
	target := request.Target
	if target == nil {
		c.Mode |= packages.NeedExportFile
		if len(request.Tags) > 0 {
			c.BuildFlags = []string{"-tags=" + strings.Join(request.Tags, ",")}
		}
		return c
	}
	// Reading another platform's declarations is far quicker than compiling for it.
	cgo := "0"
	if target.Cgo {
		cgo = "1"
	}
	c.Env = append(os.Environ(), "GOOS="+target.OS, "GOARCH="+target.Arch, "CGO_ENABLED="+cgo)
	c.BuildFlags = []string{"-tags=" + strings.Join(target.Tags, ",")}
	return c
}

// checkRoots fails for a pattern that names no package. It accepts a package that does not
// compile, since that package may only lack its wrappers.
func checkRoots(roots []*packages.Package, request Request) error {
	if request.Target != nil {
		return nil
	}
	if len(roots) == 0 {
		return fmt.Errorf("no Go packages match %s", strings.Join(request.Patterns, " "))
	}
	for _, root := range roots {
		switch {
		case root.PkgPath == "command-line-arguments":
			return errors.New("name packages or folders, not files: the wrappers of a package are written together")
		case len(root.GoFiles)+len(root.IgnoredFiles) == 0 && len(root.Errors) > 0:
			return errors.New(root.Errors[0].Msg)
		}
	}
	return nil
}

// mayHaveDirectives reports whether a package may have directives. It reads the files only
// in a main module. A dependency was generated before it was published, so the names of
// its files are enough.
func mayHaveDirectives(listed *packages.Package) bool {
	if listed.Module == nil {
		return false
	}
	return slices.ContainsFunc(slices.Concat(listed.GoFiles, listed.IgnoredFiles), func(path string) bool {
		if IsOutputName(path) || !listed.Module.Main {
			return IsOutputName(path)
		}
		text, err := os.ReadFile(path)
		return err != nil || hasDirective(text)
	})
}

func hasDirective(text []byte) bool {
	if !bytes.Contains(text, []byte(directive.Prefix)) {
		return false
	}
	for line := range bytes.Lines(text) {
		if bytes.HasPrefix(bytes.TrimSpace(line), []byte(directive.Prefix)) {
			return true
		}
	}
	return false
}

// ImportedBeyondRoots reports whether one of paths is imported by a package that
// the roots depend on, but that is neither a root nor in the module except.
func (p *Program) ImportedBeyondRoots(paths []string, except string) bool {
	for listed := range packages.Postorder(p.roots) {
		imports := slices.ContainsFunc(paths, func(path string) bool { return listed.Imports[path] != nil })
		if imports && !slices.Contains(p.roots, listed) && (listed.Module == nil || listed.Module.Path != except) {
			return true
		}
	}
	return false
}
