package model

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"github.com/lockgen/lockgen/exprkey"
	"github.com/lockgen/lockgen/internal/gotype"
)

// fileScope returns what the directives of a file can name, apart from parameters.
//
// Go refuses an import that only a comment uses. So that a directive can still name such a
// package, blank imports are in scope, and so are the imports of the package's other
// files. The file's own imports win over those.
func (r *reader) fileScope(file *ast.File) exprkey.Scope {
	imports := map[string]types.Object{}
	for _, other := range r.Written {
		if other != file && r.constraintAt(other.Package) == "" {
			r.addImports(imports, other, false)
		}
	}
	for name, object := range imports {
		if object == nil {
			delete(imports, name)
		}
	}
	r.addImports(imports, file, true)
	return exprkey.Scope{Package: r.Types, Imports: imports, Duration: durationType(r.Types)}
}

// addImports adds the imports of a file. own says that it is the directive's file. If two
// other files use one name for different packages, that name maps to nil.
func (r *reader) addImports(imports map[string]types.Object, file *ast.File, own bool) {
	for _, spec := range file.Imports {
		name := r.Info.PkgNameOf(spec)
		if name == nil {
			continue
		}
		imported := name.Imported()
		switch name.Name() {
		case ".":
			if own {
				for _, member := range imported.Scope().Names() {
					if token.IsExported(member) {
						imports[member] = imported.Scope().Lookup(member)
					}
				}
			}
			continue
		case "_":
			if r.Info.Scopes[file].Lookup(imported.Name()) != nil {
				continue
			}
			name = types.NewPkgName(spec.Pos(), r.Types, imported.Name(), imported)
		}
		earlier, seen := imports[name.Name()]
		if same, ok := earlier.(*types.PkgName); own || !seen || ok && same.Imported() == imported {
			imports[name.Name()] = name
		} else {
			imports[name.Name()] = nil
		}
	}
}

// durationType finds time.Duration among the direct and indirect imports of pkg. If it is
// not there, no value in scope has that type, so a new type of the same name serves as
// well.
func durationType(pkg *types.Package) types.Type {
	seen := map[*types.Package]bool{}
	for queue := slices.Clone(pkg.Imports()); len(queue) > 0; queue = queue[1:] {
		next := queue[0]
		if duration := next.Scope().Lookup("Duration"); gotype.IsObject(duration, "time", "Duration") {
			return duration.Type()
		}
		if !seen[next] {
			seen[next] = true
			queue = append(queue, next.Imports()...)
		}
	}
	name := types.NewTypeName(token.NoPos, types.NewPackage("time", "time"), "Duration", nil)
	return types.NewNamed(name, types.Typ[types.Int64], nil)
}
