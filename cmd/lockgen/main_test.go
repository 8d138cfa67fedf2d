package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/gotooltest"
	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"lockgen": main}) }

// TestScripts runs the command as a user would, each script in a module of its
// own that requires this checkout.
func TestScripts(t *testing.T) {
	checkout, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	modules, err := exec.CommandContext(t.Context(), "go", "env", "GOMODCACHE").Output()
	if err != nil {
		t.Fatal(err)
	}
	params := testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("CHECKOUT", checkout)
			env.Setenv("GOMODCACHE", string(bytes.TrimSpace(modules)))
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"module": module, "windows-style": windowsStyle, "same-file": sameFile},
	}
	if err := gotooltest.Setup(&params); err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, params)
}

func goMod(path, checkout string) string {
	return fmt.Sprintf("module %s\n\ngo 1.26.0\n\nrequire github.com/lockgen/lockgen/runtime v0.0.0\n\nreplace github.com/lockgen/lockgen/runtime => %q\n", path, filepath.Join(checkout, "runtime"))
}

// module PATH makes the current folder a module.
func module(ts *testscript.TestScript, _ bool, args []string) {
	text := goMod(args[0], ts.Getenv("CHECKOUT"))
	ts.Check(os.WriteFile(ts.MkAbs("go.mod"), []byte(text), 0o666))
	ts.Check(os.WriteFile(ts.MkAbs("go.sum"), []byte(ts.ReadFile(filepath.Join(ts.Getenv("CHECKOUT"), "runtime", "go.sum"))), 0o666))
}

// windows-style FILE gives a file CRLF line ends and a byte-order mark.
func windowsStyle(ts *testscript.TestScript, _ bool, args []string) {
	text := bytes.ReplaceAll([]byte("\uFEFF"+ts.ReadFile(args[0])), []byte("\n"), []byte("\r\n"))
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), text, 0o666))
}

// same-file FILE COMMAND... runs a command, and fails if it replaced the file.
func sameFile(ts *testscript.TestScript, _ bool, args []string) {
	before, err := os.Stat(ts.MkAbs(args[0]))
	ts.Check(err)
	ts.Check(ts.Exec(args[1], args[2:]...))
	after, err := os.Stat(ts.MkAbs(args[0]))
	ts.Check(err)
	if !os.SameFile(before, after) || !before.ModTime().Equal(after.ModTime()) {
		ts.Fatalf("%s was written again", args[0])
	}
}
