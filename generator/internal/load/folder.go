package load

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/scanner"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"

	"github.com/lockgen/lockgen/generator/internal/buildtag"
	"github.com/lockgen/lockgen/generator/internal/model"
)

// OutputName is the name of a package's output. With build constraints there
// may be more, named lock_SOMETHING_gen.go.
const OutputName = "lock_gen.go"

// TestName is the name of the test that fails when the output is stale.
const TestName = "lock_gen_test.go"

// IsOutputName reports whether lockgen might write a file of that name.
func IsOutputName(path string) bool {
	name := filepath.Base(path)
	return name == TestName || strings.HasPrefix(name, "lock_") && strings.HasSuffix(name, "_gen.go")
}

// Folder is the Go files of a package's folder.
type Folder struct {
	Active   []*ast.File       // compiled under this load's platform and tags
	Inactive []*ast.File       // compiled under others
	Tests    []*ast.File       // of this package or its external tests
	Outputs  map[string][]byte // lockgen's earlier output, by path

	// Declared holds the package-level names of all these files except Outputs.
	Declared map[string]bool
	// SyntaxErrors holds the first syntax error of each active file.
	SyntaxErrors scanner.ErrorList
}

// readFolder reads the active files, and if whole is set the others too.
func readFolder(fset *token.FileSet, listed *packages.Package, whole bool) (Folder, error) {
	f := Folder{Outputs: map[string][]byte{}, Declared: map[string]bool{}}
	paths := listed.GoFiles
	if whole {
		var err error
		if paths, err = GoFiles(listed.Dir); err != nil {
			return f, err
		}
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if IsOutputName(path) && errors.Is(err, fs.ErrNotExist) {
			continue // another run has just removed it
		}
		if err != nil {
			return f, err
		}
		if IsOutputName(path) && model.IsOutputText(text) {
			f.Outputs[path] = text
			continue
		}
		file, err := parser.ParseFile(fset, path, text, parser.ParseComments|parser.SkipObjectResolution)
		switch {
		case strings.HasSuffix(path, "_test.go"):
			f.Tests = append(f.Tests, file)
		case slices.Contains(listed.GoFiles, path) || !slices.Contains(listed.IgnoredFiles, path):
			f.Active = append(f.Active, file)
			if list, ok := errors.AsType[scanner.ErrorList](err); ok {
				f.SyntaxErrors = append(f.SyntaxErrors, list[0])
			}
		case buildtag.Of("", file) == "ignore":
			continue
		default:
			f.Inactive = append(f.Inactive, file)
		}
		if !strings.HasSuffix(file.Name.Name, "_test") {
			addDeclared(f.Declared, file)
		}
	}
	return f, nil
}

// GoFiles returns the paths of a folder's Go files, whatever their build constraints.
func GoFiles(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	var paths []string
	for _, entry := range entries {
		// Like the go command, skip names that begin with . or _.
		if name := entry.Name(); !entry.IsDir() && strings.HasSuffix(name, ".go") && name[0] != '.' && name[0] != '_' {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths, err
}

func addDeclared(names map[string]bool, file *ast.File) {
	for _, decl := range file.Decls {
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			if decl.Recv == nil {
				names[decl.Name.Name] = true
			}
		case *ast.GenDecl:
			for _, spec := range decl.Specs {
				switch spec := spec.(type) {
				case *ast.TypeSpec:
					names[spec.Name.Name] = true
				case *ast.ValueSpec:
					for _, name := range spec.Names {
						names[name.Name] = true
					}
				}
			}
		}
	}
}
