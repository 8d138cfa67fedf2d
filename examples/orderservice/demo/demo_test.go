package main

import (
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/lockgen/lockgen/test/testserver"
)

const asDemo = "LOCKGEN_TEST_RUN_DEMO"

// The test binary doubles as the demo, and so do the processes that it starts.
func TestMain(m *testing.M) {
	if os.Getenv(asDemo) != "" {
		main()
		return
	}
	testserver.Main(m)
}

func expectOversellingOnlyWithoutTheLock(t *testing.T, args ...string) {
	demo := exec.CommandContext(t.Context(), os.Args[0], args...)
	demo.Env = append(os.Environ(), asDemo+"=1")
	out, err := demo.CombinedOutput()
	want := regexp.MustCompile(`without the lock: .* [1-9]\d* oversold\nwith the lock: +20 sold, +0 left, +0 oversold\n$`)
	if err != nil || !want.Match(out) {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestDemoInOneProcess(t *testing.T) {
	t.Parallel()
	expectOversellingOnlyWithoutTheLock(t)
}

func TestDemoOnRedis(t *testing.T) {
	t.Parallel()
	expectOversellingOnlyWithoutTheLock(t, "-redis", testserver.StartRedis(t).Addr)
}
