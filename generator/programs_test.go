package generator

import (
	"fmt"
	"maps"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"

	"github.com/lockgen/lockgen/generator/internal/check"
)

// TestPrograms holds the checker to small whole programs, and runs them to
// learn the truth. One under unlocked/ must run a body without its lock, and get
// a finding on each line marked "// found". One under correct/ must do neither.
// Those under notrun/ would deadlock or need a database, and are only checked.
//
// Each archive in testdata/programs begins with the declarations that its
// programs share. A program is NAME.go, with more packages under NAME/. The
// package clause and the imports are added here.
func TestPrograms(t *testing.T) {
	t.Setenv("GOFLAGS", "-trimpath") // so that the build cache serves the next run
	files, programs := readPrograms(t)
	dir := newModule(t, files)
	r, changes, err := plan(t.Context(), Config{Dir: dir, Patterns: []string{"./unlocked/...", "./correct/...", "./notrun/..."}})
	if err != nil || len(r.findings) > 0 {
		t.Fatal(r.findings, err)
	}
	for _, c := range changes {
		if err := c.apply(); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.CommandContext(t.Context(), "go", "run", ".")
	cmd.Dir, cmd.Stderr = dir, t.Output()
	ran, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range programs {
		t.Run(name, func(t *testing.T) {
			truth := map[string]string{"unlocked": "unlocked", "correct": "locked", "notrun": "not run"}[path.Dir(name)]
			if !strings.Contains(string(ran), name+": "+truth+"\n") {
				t.Errorf("the program is not what it claims: %s", regexp.MustCompile(name+": .*").Find(ran))
			}
			r.findings, r.wiring = nil, nil
			program := check.Program{Whole: true}
			for _, root := range r.roots {
				if strings.HasPrefix(root.PkgPath+"/", "example.com/shop/"+name+"/") {
					program.Packages = append(program.Packages, root.model)
				}
			}
			program.Check(r.report)
			for _, pkg := range program.Packages {
				if truth == "locked" { // generation and go vet see less, and must not guess
					check.Package(pkg, check.Full, r.report)
				}
			}
			compareWithMarks(t, r.sortedFindings(), dir, name, files)
		})
	}
}

var mark = regexp.MustCompile(`// found( below)?:? ?(.*)`)

func compareWithMarks(t *testing.T, findings []Finding, dir, program string, files map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		for i, line := range strings.Split(files[name], "\n") {
			want := mark.FindStringSubmatch(line)
			if want == nil || !strings.HasPrefix(name, program+"/") {
				continue
			}
			number := i + 1
			if want[1] != "" {
				number++ // a directive has no room for a comment
			}
			j := slices.IndexFunc(findings, func(f Finding) bool {
				return f.Position.Filename == filepath.Join(dir, name) && f.Position.Line == number && strings.Contains(f.Message, want[2])
			})
			if j < 0 {
				t.Errorf("%s:%d: no finding for %s", name, i+1, line)
				continue
			}
			t.Log(findings[j].Message)
			findings = slices.Delete(findings, j, j+1)
		}
	}
	for _, finding := range findings {
		t.Errorf("unexpected: %v\n%s", finding, strings.Split(files[filepath.ToSlash(finding.Position.Filename[len(dir)+1:])], "\n")[finding.Position.Line-1])
	}
}

// readPrograms returns the files of one module whose main runs every program.
func readPrograms(t *testing.T) (files map[string]string, programs []string) {
	archives, err := filepath.Glob("testdata/programs/*.txtar")
	if err != nil {
		t.Fatal(err)
	}
	importable := []string{"cmp", "context", "encoding/json", "errors", "fmt", "io", "log/slog", "net/http", "net/http/httptest", "reflect", "slices", "strings", "sync", "sync/atomic",
		check.RuntimeModule + "/lock", check.RuntimeModule + "/memstore", check.RuntimeModule + "/sqlstore", "example.com/shop/probe", "example.com/shop/dig", "example.com/shop/library"}
	files = map[string]string{}
	for _, name := range archives {
		archive, err := txtar.ParseFile(name)
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range archive.Files {
			folder, text := strings.TrimSuffix(file.Name, ".go"), string(file.Data)
			if strings.Count(folder, "/") == 1 {
				programs, text = append(programs, folder), string(archive.Comment)+text
			}
			files[folder+"/"+path.Base(file.Name)] = text
		}
	}
	var main strings.Builder
	for _, name := range programs {
		entry := path.Base(name) + ".Main"
		if strings.HasPrefix(name, "notrun/") {
			entry = "func() { _ = " + entry + " }"
		}
		fmt.Fprintf(&main, "probe.Run(%q, %s)\n", name, entry)
	}
	files["main.go"] = "func main() {\n" + main.String() + "}\n"
	packages := slices.Sorted(maps.Keys(files))
	for name, text := range files {
		header := []string{"package " + strings.TrimSuffix(path.Base(name), ".go")}
		candidates := slices.Clone(importable)
		for _, other := range packages {
			if parts := strings.Split(other, "/"); name == "main.go" && len(parts) == 3 || len(parts) == 4 && strings.HasPrefix(name, parts[0]+"/"+parts[1]+"/") {
				candidates = append(candidates, "example.com/shop/"+path.Dir(other))
			}
		}
		for _, candidate := range candidates {
			if regexp.MustCompile(`(?m)(^|[^\w.])` + path.Base(candidate) + `\.[A-Z]`).MatchString(mark.ReplaceAllString(text, "")) {
				header = append(header, fmt.Sprintf("import %q", candidate))
			}
		}
		files[name] = strings.Join(append(header, text), "\n")
	}
	return files, programs
}
