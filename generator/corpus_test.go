//go:build corpus

package generator

import (
	"cmp"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/tools/go/packages"

	"github.com/lockgen/lockgen/generator/internal/check"
	"github.com/lockgen/lockgen/generator/internal/model"
)

var corpus = []string{
	"google.golang.org/grpc@v1.86.0",
	"github.com/jackc/pgx/v5@v5.14.1",
	"github.com/redis/go-redis/v9@v9.24.0",
}

// TestCorpus puts a directive on every method and function of some large
// modules that can carry one, generates, and vets the result.
func TestCorpus(t *testing.T) {
	total := 0
	for _, module := range corpus {
		t.Run(module, func(t *testing.T) {
			dir := copyModule(t, module)
			methods, functions := annotate(t, dir)
			r, changes, err := plan(t.Context(), Config{Dir: dir, Patterns: []string{"./..."}})
			if err != nil {
				t.Fatal(err)
			}
			for _, finding := range r.sortedFindings() {
				t.Error(finding)
			}
			// These modules call their own methods, of course. The checker only has to survive them.
			r.findings = nil
			wrapped, program := 0, check.Program{Whole: true}
			for _, root := range r.roots {
				program.Packages = append(program.Packages, root.model)
				for _, wrapper := range root.model.Wrappers {
					wrapped += len(wrapper.Methods)
				}
			}
			start := time.Now()
			program.Check(r.report)
			t.Log("checked in", time.Since(start))
			for _, c := range changes {
				if err := c.apply(); err != nil {
					t.Fatal(err)
				}
			}
			goCommand(t, dir, "build", "./...")
			vetOutput(t, dir)
			t.Logf("%d methods and %d functions annotated; %d wrapped, with promoted methods; %d bypasses found", methods, functions, wrapped, len(r.sortedFindings()))
			total += methods
		})
	}
	t.Logf("%d methods in all", total)
	if total < 3000 {
		t.Error("the corpus is too small")
	}
}

func goCommand(t *testing.T, dir string, args ...string) []byte {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Stderr = dir, t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %s: %v", strings.Join(args, " "), err)
	}
	return out
}

// vetOutput fails on what vet says of lockgen's files. The modules' own are not its concern.
func vetOutput(t *testing.T, dir string) {
	for line := range strings.Lines(string(goCommand(t, dir, "vet", "-json", "./..."))) {
		if strings.Contains(line, `"posn"`) && strings.Contains(line, "lock_") && strings.Contains(line, "gen.go") {
			t.Error("vet:", line)
		}
	}
}

// copyModule copies a module without its tests, and lets it import the runtime.
func copyModule(t *testing.T, module string) string {
	dir := t.TempDir()
	var downloaded struct{ Dir string }
	if err := json.Unmarshal(goCommand(t, dir, "mod", "download", "-json", module), &downloaded); err != nil {
		t.Fatal(err)
	}
	if err := os.CopyFS(dir, os.DirFS(downloaded.Dir)); err != nil {
		t.Fatal(err)
	}
	err := filepath.WalkDir(dir, func(path string, _ os.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, "_test.go") {
			return os.Remove(path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	checkout, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	goCommand(t, dir, "mod", "edit", "-go=1.26.0", "-require=github.com/lockgen/lockgen/runtime@v0.0.0", "-replace=github.com/lockgen/lockgen/runtime="+filepath.Join(checkout, "runtime"))
	goCommand(t, dir, "list", "-mod=mod", "-deps", "./...", "github.com/lockgen/lockgen/runtime/lock")
	return dir
}

func annotate(t *testing.T, dir string) (methods, functions int) {
	loaded, err := packages.Load(&packages.Config{Dir: dir, Mode: packages.LoadSyntax}, "./...")
	if err != nil || packages.PrintErrors(loaded) > 0 {
		t.Fatal("the module does not load: ", err)
	}
	for _, pkg := range loaded {
		for _, file := range pkg.Syntax {
			path := pkg.Fset.File(file.Pos()).Name()
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			for _, site := range slices.Backward(sites(file)) {
				function := pkg.TypesInfo.Defs[site.name].(*types.Func)
				options := optionsFor(function)
				if options == "" {
					continue
				}
				// On a line of its own, also in "interface{ Close() error }".
				offset := pkg.Fset.Position(site.pos).Offset
				text = slices.Insert(text, offset, []byte("\n//lock:"+options+"\n//lock:direct streams and transactions are wrapped too\n")...)
				if function.Signature().Recv() != nil {
					methods++
				} else {
					functions++
				}
			}
			if err := os.WriteFile(path, text, 0o666); err != nil {
				t.Fatal(err)
			}
		}
	}
	return methods, functions
}

type site struct {
	pos  token.Pos
	name *ast.Ident
}

func sites(file *ast.File) (found []site) {
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			if !slices.Contains([]string{"init", "main", "_"}, node.Name.Name) {
				found = append(found, site{node.Pos(), node.Name})
			}
			return false
		case *ast.TypeSpec:
			if literal, ok := node.Type.(*ast.InterfaceType); ok && !node.Assign.IsValid() {
				for _, method := range literal.Methods.List {
					if len(method.Names) == 1 {
						found = append(found, site{method.Pos(), method.Names[0]})
					}
				}
			}
			return false
		}
		_, isValue := node.(*ast.ValueSpec)
		return !isValue
	})
	return found
}

// optionsFor builds a key from every parameter that has a string or an integer
// in it. It returns "" for a function whose results rule a directive out.
func optionsFor(function *types.Func) string {
	signature := function.Signature()
	parts := []string{fmt.Sprintf("key=%q", function.Name())}
	variables := slices.Collect(signature.Params().Variables())
	var contexts []string
	for _, v := range append(variables, cmp.Or(signature.Recv(), types.NewVar(0, nil, "", nil))) {
		if v.Name() == "" || v.Name() == "_" {
			continue
		}
		if part, ok := keyPart(v.Name(), v.Type(), function.Pkg(), 2); ok {
			parts = append(parts, part)
		}
		if model.IsContext(v.Type()) {
			contexts = append(contexts, v.Name())
		}
	}
	options := strings.Join(parts, `+":"+`)
	if len(contexts) > 1 {
		options += " ctx=" + contexts[0]
	}
	switch {
	case signature.Results().Len() == 0:
		return options + " onbusy=skip"
	case model.ReturnsError(signature):
		return options
	}
	return ""
}

func keyPart(path string, t types.Type, from *types.Package, depth int) (string, bool) {
	if pointer, ok := t.Underlying().(*types.Pointer); ok {
		t = pointer.Elem()
	}
	switch t := t.Underlying().(type) {
	case *types.Basic:
		return path, t.Info()&(types.IsString|types.IsInteger|types.IsBoolean) != 0
	case *types.Slice:
		if depth > 0 {
			return keyPart(path+"[0]", t.Elem(), from, depth-1)
		}
	case *types.Struct:
		for field := range t.Fields() {
			if depth > 0 && field.Name() != "_" && (field.Exported() || field.Pkg() == from) {
				if part, ok := keyPart(path+"."+field.Name(), field.Type(), from, depth-1); ok {
					return part, true
				}
			}
		}
	}
	return "", false
}
