package testserver

import (
	"errors"
	"io"
	"os/exec"
)

// An exitHook is a shell that runs a script when this process ends, unless it was
// cancelled. It waits on a pipe, which the system closes even if this process is killed.
type exitHook struct {
	shell *exec.Cmd
	pipe  io.Writer
}

func startExitHook(script string, args ...string) (*exitHook, error) {
	shell := exec.Command("sh", append([]string{"-c", "read -r line && exit\n" + script, "sh"}, args...)...)
	pipe, err := shell.StdinPipe()
	if err != nil {
		return nil, err
	}
	return &exitHook{shell, pipe}, startInOwnGroup(shell)
}

func (h *exitHook) cancel() error {
	_, err := io.WriteString(h.pipe, "\n")
	return errors.Join(err, h.shell.Wait())
}
