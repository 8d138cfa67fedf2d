package check

import (
	"go/ast"
	"go/types"
	"slices"

	"github.com/lockgen/lockgen/generator/internal/model"
)

// binariesOf returns, for each package, the main packages that link it.
func binariesOf(packages []*model.Package) map[*types.Package][]*types.Package {
	binaries := map[*types.Package][]*types.Package{}
	var link func(pkg, main *types.Package)
	link = func(pkg, main *types.Package) {
		if !slices.Contains(binaries[pkg], main) {
			binaries[pkg] = append(binaries[pkg], main)
			for _, imported := range pkg.Imports() {
				link(imported, main)
			}
		}
	}
	for _, pkg := range packages {
		if pkg.Types.Name() == "main" {
			link(pkg.Types, pkg.Types)
		}
	}
	return binaries
}

// anyRunsIn reports whether a binary can run one of the sites.
func anyRunsIn(binary *types.Package, sites ...site) bool {
	visited := map[types.Object]bool{}
	return slices.ContainsFunc(sites, func(s site) bool { return s.runsIn(binary, visited) })
}

// runsIn reports whether a binary links the package of s, and uses the function or
// variable whose declaration contains s.
func (s site) runsIn(binary *types.Package, visited map[types.Object]bool) bool {
	if !slices.Contains(s.binaries[s.Types], binary) {
		return false
	}
	var object types.Object
	for cursor := range s.Enclosing((*ast.FuncDecl)(nil), (*ast.ValueSpec)(nil)) {
		switch node := cursor.Node().(type) {
		case *ast.FuncDecl:
			object = s.Info.Defs[node.Name]
		case *ast.ValueSpec:
			object = s.Info.Defs[node.Names[0]]
		}
	}
	// Methods, init functions, variables named _ and the main package can run without being named.
	if object == nil || s.Types == binary || s.Types.Scope().Lookup(object.Name()) != object {
		return true
	}
	if visited[object] {
		return false
	}
	visited[object] = true
	return slices.ContainsFunc(s.mentions[object], func(use site) bool { return use.runsIn(binary, visited) })
}
