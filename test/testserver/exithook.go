package testserver

import (
	"errors"
	"io"
	"os/exec"
)

// A guard is a shell that runs a script if this process ends without having
// dismissed it. It waits on a pipe, which the system closes however we die.
type guard struct {
	shell *exec.Cmd
	pipe  io.Writer
}

func startGuard(script string, args ...string) (*guard, error) {
	shell := exec.Command("sh", append([]string{"-c", "read -r line && exit\n" + script, "sh"}, args...)...)
	pipe, err := shell.StdinPipe()
	if err != nil {
		return nil, err
	}
	return &guard{shell, pipe}, startInOwnGroup(shell)
}

func (g *guard) dismiss() error {
	_, err := io.WriteString(g.pipe, "\n")
	return errors.Join(err, g.shell.Wait())
}
