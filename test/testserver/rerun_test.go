//go:build unix

package testserver

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestMain(m *testing.M) { Main(m) }

func TestOnlyAStallExcusesAFailure(t *testing.T) {
	const failure = "--- FAIL: TestA (1.00s)\nFAIL\n"
	passed, stalled, calm := testRun{0, "PASS\n", time.Second}, testRun{1, failure, time.Second}, testRun{1, failure, 0}
	for name, c := range map[string]struct {
		runs     []testRun
		busy     bool
		exitCode int
		lastLine string
	}{
		"a pass":                    {[]testRun{passed}, true, 0, ""},
		"no stall":                  {[]testRun{calm}, true, 1, ""},
		"a stall, then a pass":      {[]testRun{stalled, passed}, true, 0, "running TestA again"},
		"a stall, then none":        {[]testRun{stalled, calm}, true, 1, "running TestA again"},
		"stalls on a busy machine":  {[]testRun{stalled, stalled, stalled}, true, 0, "skipping TestA"},
		"stalls on an idle machine": {[]testRun{stalled, stalled, stalled}, false, 1, "running TestA again"},
		"a panic":                   {[]testRun{{2, failure, time.Second}}, true, 2, ""},
		"a data race":               {[]testRun{{1, "WARNING: DATA RACE\n" + failure, time.Second}}, true, 1, ""},
		"a safety violation":        {[]testRun{{1, "a.go:1: safety violation: two holders\n" + failure, time.Second}}, true, 1, ""},
		"an early exit":             {[]testRun{{1, "--- FAIL: TestA (1.00s)\n", time.Second}}, true, 1, ""},
	} {
		runs, lastLine := 0, ""
		exitCode := runUntilConclusive(func(...string) testRun { runs++; return c.runs[runs-1] },
			func() bool { return c.busy }, func(line string) { lastLine, _, _ = strings.Cut(line, ":") })
		if exitCode != c.exitCode || runs != len(c.runs) || lastLine != c.lastLine {
			t.Errorf("%s: exit code %d after %d runs and the line %q, want %d, %d and %q", name, exitCode, runs, lastLine, c.exitCode, len(c.runs), c.lastLine)
		}
	}
}

// The test binary runs itself, with a subtest that stalls Main and fails the first time.
func TestStalledTestRunsAgainOnlyInAPlainRun(t *testing.T) {
	t.Parallel()
	if dir := os.Getenv("TESTSERVER_FAIL_ONCE"); dir != "" {
		t.Run("steady", func(t *testing.T) { check(t, os.Mkdir(filepath.Join(dir, "steady"), 0o700)) })
		t.Run("a (b|c)/d", func(t *testing.T) {
			if os.Mkdir(filepath.Join(dir, "failed"), 0o700) != nil {
				check(t, os.Mkdir(filepath.Join(dir, "ran again"), 0o700))
				return
			}
			if strconv.Itoa(os.Getppid()) != os.Getenv("TESTSERVER_PARENT") { // so the parent is Main
				check(t, syscall.Kill(os.Getppid(), syscall.SIGSTOP))
				time.Sleep(time.Second)
				check(t, syscall.Kill(os.Getppid(), syscall.SIGCONT))
				time.Sleep(100 * time.Millisecond)
			}
			t.Error("too late")
		})
		return
	}
	for _, c := range []struct {
		strict, flag string
		again        bool
	}{
		{"", "-test.v=false", true},
		{"", "-test.v=test2json", true},
		{"1", "-test.v=false", false},
		{"", "-test.memprofile=profile", false},
		{"", "-test.shuffle=1", false},
	} {
		dir := t.TempDir()
		inputs := filepath.Join(dir, "inputs") // go test caches a pass only if this file exists
		self, err := os.Executable()
		check(t, err)
		binary := exec.Command(self, "-test.run=^"+t.Name()+"$", "-test.testlogfile="+inputs, c.flag)
		binary.Dir = dir
		binary.Env = append(os.Environ(), "TESTSERVER_FAIL_ONCE="+dir, "TESTSERVER_PARENT="+strconv.Itoa(os.Getpid()),
			"GORACE=atexit_sleep_ms=0", childVariable+"=", "LOCKGEN_REQUIRE_SERVERS="+c.strict)
		binary.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // it must not write to the terminal
		out, err := binary.CombinedOutput()
		_, missing := os.Stat(filepath.Join(dir, "ran again"))
		if (err == nil) != c.again || (missing == nil) != c.again {
			t.Errorf("%+v: %v\n%q", c, errors.Join(err, missing), out)
		}
		if _, err := os.Stat(inputs); err == nil && c.again {
			t.Errorf("%+v: go test would cache a run in which a test failed", c)
		}
	}
}

func TestEveryPackageWithServersCallsMain(t *testing.T) {
	packagesWith := func(text string) (dirs []string) {
		out, err := exec.Command("git", "-C", "../..", "grep", "--untracked", "-lF", text, "--", "*_test.go").Output()
		if err != nil {
			t.Skipf("skipped: git cannot search this checkout: %v", err)
		}
		for file := range strings.Lines(string(out)) {
			dirs = append(dirs, filepath.Dir(file))
		}
		slices.Sort(dirs)
		return slices.Compact(dirs)
	}
	callers := packagesWith("testserver.Main(m)")
	for _, dir := range packagesWith(`/test/testserver"`) {
		// Plain go test leaves out test/interop.
		if !slices.Contains(callers, dir) && !strings.HasPrefix(dir, "test/interop/") {
			t.Errorf("%s needs a TestMain that calls testserver.Main", dir)
		}
	}
}
