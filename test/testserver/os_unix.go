//go:build unix

package testserver

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
)

func requireUnix(testing.TB) {}

// startInOwnGroup keeps Ctrl-C from reaching cmd, and lets one signal reach
// its children too.
func startInOwnGroup(cmd *exec.Cmd) error {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.SysProcAttr.Setpgid = true
	return cmd.Start()
}

// unprivileged returns an exec.Command for programs that refuse to run as
// root. Under root it hands dir to the user nobody, and runs them as that user.
func unprivileged(tb testing.TB, dir string) func(string, ...string) *exec.Cmd {
	tb.Helper()
	if os.Geteuid() != 0 {
		return exec.Command
	}
	const nobody = 65534
	check(tb, os.Chown(dir, nobody, nobody))
	return func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(name, args...)
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		return cmd
	}
}
