//go:build !unix

package testserver

import (
	"os/exec"
	"testing"
)

func requireUnix(tb testing.TB) {
	tb.Helper()
	tb.Skip("skipped: test servers need Linux or macOS")
}

func startInOwnGroup(cmd *exec.Cmd) error { return cmd.Start() }

func unprivileged(testing.TB, string) func(string, ...string) *exec.Cmd { return exec.Command }
