package load

import (
	"bufio"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/types"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/tools/go/gcexportdata"

	"github.com/lockgen/lockgen/generator/internal/model"
)

// Declarations type-checks the package without its output and its function
// bodies. That is enough to read the directives.
func (p *Package) Declarations() (model.Source, error) {
	return p.check(p.standIns(), true)
}

// WithOutput type-checks the package with output, which may be nil, in place
// of what is on disk.
func (p *Package) WithOutput(output []byte) (model.Source, error) {
	return p.check(output, !p.Root)
}

// check type-checks the package, with output as an extra file. It ignores type errors: the
// compiler reports them better, and the package may not compile until its wrappers are
// written. Packages that import this one get the result of the latest check.
func (p *Package) check(output []byte, skipBodies bool) (model.Source, error) {
	source := model.Source{Fset: p.program.fset, Files: p.Active, Info: model.NewInfo()}
	if output != nil {
		file, err := parser.ParseFile(source.Fset, OutputName, output, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			return source, err
		}
		source.Files = append(slices.Clip(source.Files), file)
	}
	importer := &importer{Package: p}
	config := types.Config{Importer: importer, IgnoreFuncBodies: skipBodies, FakeImportC: true, Error: func(error) {}}
	source.Types, _ = config.Check(p.PkgPath, source.Fset, source.Files, source.Info)
	p.program.checked[p.PkgPath] = source.Types
	return source, importer.err
}

// standIns returns a file with a placeholder for each wrapper type that the package
// already mentions. Without it, a field or a parameter of such a type would have an
// invalid type.
func (p *Package) standIns() []byte {
	mentioned := map[string]bool{}
	var specs []*ast.TypeSpec
	for _, file := range p.Active {
		ast.Inspect(file, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.BlockStmt:
				return false
			case *ast.TypeSpec:
				specs = append(specs, node)
			case *ast.Ident:
				mentioned[node.Name] = mentioned[node.Name] || !p.Declared[node.Name]
			}
			return true
		})
	}
	var source strings.Builder
	for _, spec := range specs {
		if name := model.WrapperName(spec.Name.Name); mentioned[name] {
			source.WriteString(standIn(name, spec))
		}
	}
	if source.Len() == 0 {
		return nil
	}
	return []byte(model.Header + "\n\npackage " + p.Active[0].Name.Name + "\n" + source.String())
}

func standIn(name string, spec *ast.TypeSpec) string {
	embedded := "*" + spec.Name.Name
	if _, ok := spec.Type.(*ast.InterfaceType); ok {
		embedded = spec.Name.Name
	}
	if n := spec.TypeParams.NumFields(); n > 0 {
		parameters := make([]string, n)
		for i := range parameters {
			parameters[i] = fmt.Sprintf("_%d", i)
		}
		list := strings.Join(parameters, ", ")
		name, embedded = name+"["+list+" any]", embedded+"["+list+"]"
	}
	return "type " + name + " struct{ " + embedded + " }\n"
}

type importer struct {
	*Package
	err error // export data that could not be read
}

func (i *importer) Import(path string) (*types.Package, error) {
	listed := i.Imports[path]
	if listed == nil {
		return nil, errors.New("not listed") // new output imports it for the first time
	}
	if pkg := i.program.checked[listed.PkgPath]; pkg != nil && pkg.Complete() {
		return pkg, nil
	}
	if listed.ExportFile == "" {
		return nil, errors.New("not found")
	}
	pkg, err := i.readExportData(listed.ExportFile, listed.PkgPath)
	if err != nil {
		i.err = fmt.Errorf("reading the types of %s (was lockgen built with an older Go?): %w", path, err)
	}
	return pkg, err
}

const archiveMagic = "!<arch>\n"

func (i *importer) readExportData(name, path string) (*types.Package, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	buffered := bufio.NewReader(file)
	data := io.Reader(buffered)
	// Before Go 1.28 the export data lies within an archive.
	if start, _ := buffered.Peek(len(archiveMagic)); string(start) == archiveMagic {
		if data, err = gcexportdata.NewReader(buffered); err != nil { //nolint:staticcheck // nothing else reads those archives
			return nil, err
		}
	}
	return gcexportdata.Read(data, i.program.fset, i.program.checked, path)
}
