package generator

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/lockgen/lockgen/generator/internal/check"
)

var update = flag.Bool("update", false, "rewrite the expected output and findings in testdata/golden")

const golden = "../test/testdata/golden"

func TestGolden(t *testing.T) {
	t.Run("output", func(t *testing.T) {
		r, changes, err := plan(t.Context(), Config{Dir: golden, Patterns: []string{"./accepted/...", "./checked/..."}})
		if err != nil {
			t.Fatal(err)
		}
		for _, root := range r.roots {
			if strings.Contains(root.PkgPath, "/accepted/") {
				check.Package(root.model, check.Full, r.report)
			}
		}
		for _, finding := range r.sortedFindings() {
			t.Error(finding)
		}
		for _, c := range changes {
			if !*update {
				t.Errorf("run go test -update if this is meant:\n%s", diff.Diff(c.path, c.old, "generated", c.new))
			} else if err := c.apply(); err != nil {
				t.Fatal(err)
			}
		}
	})
	t.Run("output compiles and passes vet", func(t *testing.T) {
		cmd := exec.CommandContext(t.Context(), "go", "vet", "-tags=enterprise", "./accepted/...", "./checked/...")
		cmd.Dir = golden
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%v\n%s", err, out)
		}
	})
	t.Run("refused", func(t *testing.T) {
		dir := filepath.Join(golden, "refused")
		findings, err := Generate(t.Context(), Config{Dir: dir, Patterns: []string{"./..."}})
		compareFindings(t, dir, findings, err)
	})
	t.Run("checked", func(t *testing.T) {
		dir := filepath.Join(golden, "checked")
		findings, err := Check(t.Context(), Config{Dir: dir, Patterns: []string{"./..."}})
		compareFindings(t, dir, findings, err)
	})
}

// compareFindings holds each folder in dir to its findings.txt.
func compareFindings(t *testing.T, dir string, findings []Finding, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	if dir, err = filepath.Abs(dir); err != nil {
		t.Fatal(err)
	}
	got := map[string]string{}
	for _, finding := range findings {
		name, file, _ := strings.Cut(filepath.ToSlash(strings.TrimPrefix(finding.Position.Filename, dir))[1:], "/")
		finding.Position.Filename = file
		got[name] += finding.String() + "\n"
	}
	cases, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range cases {
		path, text := filepath.Join(dir, c.Name(), "findings.txt"), []byte(got[c.Name()])
		if *update {
			if err := os.WriteFile(path, text, 0o666); err != nil {
				t.Fatal(err)
			}
		}
		if want, err := os.ReadFile(path); err != nil || len(want) == 0 || string(want) != string(text) {
			t.Errorf("%s (%v):\n%s", path, err, diff.Diff("want", want, "got", text))
		}
	}
}

func TestFindingsCannotDriveATerminal(t *testing.T) {
	got := Finding{Message: "订单 \x1b[2J\u202e", Diff: "+\tkey\a\n"}.String()
	if want := "-: 订单 \\x1b[2J\\u202e\n+\tkey\\a"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
