package model

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"github.com/lockgen/lockgen/exprkey"
	"github.com/lockgen/lockgen/internal/gotype"
)

// fileScope returns what the directives of a file can name, but for parameters.
//
// A comment does not count as a use of an import. So that one needed only by a
// directive can be had, blank imports and those of the package's other files
// are in scope too, under the file's own.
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

// addImports leaves nil under a name that two other files use for different packages.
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

// durationType finds time.Duration among all that pkg imports. If it is not
// there, nothing else has that type, and a likeness will do.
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
