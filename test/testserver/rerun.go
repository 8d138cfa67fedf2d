package testserver

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

// Main runs the tests of a package that uses the real clock. Call it from TestMain.
//
// Such a test fails if the machine starves it or its server. So Main runs the
// tests in a child process, and measures meanwhile how long it has to wait for a
// CPU. Tests that failed in a run with a stall are run again, one at a time, at
// most twice. If they still fail, and other programs keep the machine busy, they
// count as skipped. A line on the terminal names them each time.
//
// A panic, a timeout and a data race always fail. So does a run that prints
// "safety violation": begin a message with these words if no delay can explain the
// failure, as with two holders of a key or a repeated effect.
//
// Main only calls m.Run under LOCKGEN_REQUIRE_SERVERS, and with flags that ask for
// more than a plain run, such as -bench, -cpuprofile, -shuffle or a -count above 1.
func Main(m *testing.M) {
	flag.Parse()
	isChild := os.Getenv(childVariable) != ""
	_ = os.Setenv(childVariable, "1") // fails only on a malformed name
	if strict() || isChild || runtime.GOOS == "windows" || !isPlainRun() {
		os.Exit(m.Run())
	}
	os.Exit(runUntilConclusive(runChild, machineIsBusy, func(line string) {
		fmt.Println(line)
		tellTerminal(line)
		// Without its list of inputs, go test does not cache the run. Otherwise a test
		// that was excused once would go on passing without being run.
		_ = os.Remove(flag.Lookup("test.testlogfile").Value.String()) // there may be none
	}))
}

// plainFlags matches the flags that keep their meaning if some tests are run again.
var plainFlags = regexp.MustCompile(`^test\.(count=1$|(run|skip|short|v|fullpath|parallel|timeout|` +
	`coverprofile|gocoverdir|outputdir|paniconexit0|testlogfile)=)`)

func isPlainRun() bool {
	plain := flag.NArg() == 0 // flags that are added after an operand would be ignored
	flag.Visit(func(f *flag.Flag) { plain = plain && plainFlags.MatchString(f.Name+"="+f.Value.String()) })
	return plain
}

// childVariable is set for Main's child process, and for each copy of the test binary
// that a test starts. A test that signals its copy must reach the process that does the work.
const childVariable = "LOCKGEN_TEST_CHILD"

// A testRun is the result of one run of the test binary.
type testRun struct {
	exitCode int
	output   string
	stall    time.Duration // the longest
}

// runUntilConclusive applies the rule of [Main], and returns the exit code.
func runUntilConclusive(run func(flags ...string) testRun, busy func() bool, tell func(string)) int {
	const maxReruns = 2
	last := run()
	for reruns := 0; ; reruns++ {
		failed := last.failedTests()
		if len(failed) == 0 || last.stall < minStall {
			return last.exitCode
		}
		names := strings.Join(failed, ", ")
		if reruns == maxReruns {
			// The stalls may be the tests' own doing, which is no excuse.
			if !busy() {
				return last.exitCode
			}
			tell(fmt.Sprintf("skipping %s: failed %d times, but the machine is too busy to tell why; make test skips nothing", names, 1+reruns))
			return 0
		}
		tell(fmt.Sprintf("running %s again: failed in a run that stalled for %v", names, last.stall.Round(time.Millisecond)))
		// The rerun must neither overwrite the first run's coverage nor make the run cacheable.
		last = run("-test.run="+runPattern(failed), "-test.parallel=1", "-test.coverprofile=", "-test.testlogfile=")
	}
}

var (
	// Under go test -json, the lines of package testing begin with the byte 0x16.
	failLine    = regexp.MustCompile(`(?m)^\x16? *--- FAIL: (\S+) \(`)
	summaryLine = regexp.MustCompile(`(?m)^\x16?FAIL$`)

	inexcusable = regexp.MustCompile(`WARNING: DATA RACE|safety violation`)
)

// failedTests names the tests that failed, but not the parents of failed subtests.
// It returns nil if the run ended in a way that no stall explains.
func (r testRun) failedTests() (names []string) {
	if r.exitCode != 1 || inexcusable.MatchString(r.output) {
		return nil
	}
	if !summaryLine.MatchString(r.output) {
		return nil // something called os.Exit, so some tests did not run
	}
	for _, match := range failLine.FindAllStringSubmatch(r.output, -1) {
		names = append(names, match[1])
	}
	return slices.DeleteFunc(slices.Clone(names), func(parent string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, parent+"/") })
	})
}

// runPattern returns the value of -test.run that selects exactly these tests.
func runPattern(names []string) string {
	var patterns []string
	for _, name := range names {
		patterns = append(patterns, "^"+strings.ReplaceAll(regexp.QuoteMeta(name), "/", "$/^")+"$")
	}
	return strings.Join(patterns, "|")
}

// runChild runs this test binary with its own flags and then the given ones.
func runChild(flags ...string) testRun {
	var output bytes.Buffer
	child := exec.Command(os.Args[0], slices.Concat(os.Args[1:], flags)...)
	child.Stdout = io.MultiWriter(os.Stdout, &output)
	child.Stderr = child.Stdout
	child.WaitDelay = time.Second // a process that a test left behind may keep the pipe open

	stop := watchStalls()
	err := runOrKill(child)
	stall := stop()
	if child.ProcessState == nil || !child.ProcessState.Exited() {
		fmt.Println("testserver: running the tests:", err)
		return testRun{exitCode: 2}
	}
	return testRun{child.ProcessState.ExitCode(), output.String(), stall}
}

// runOrKill runs cmd, and sees to it that cmd is killed if this process dies first.
func runOrKill(cmd *exec.Cmd) error {
	if err := cmd.Start(); err != nil {
		return err
	}
	hook, err := startExitHook(fmt.Sprint("kill -s KILL ", cmd.Process.Pid))
	if err != nil {
		_ = cmd.Process.Kill() // it may have exited
		return err
	}
	defer func() { _ = hook.cancel() }() // fails only if the hook's shell is gone
	return cmd.Wait()
}
