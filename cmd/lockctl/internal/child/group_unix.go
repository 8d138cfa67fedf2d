//go:build unix

package child

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// killerName is the os.Args[0] that makes a copy of lockctl act as the killer. Users see it in ps.
const killerName = "lockctl-guard"

// A group is the process group that a program leads.
//
// If lockctl is killed, its lease runs out while the program keeps running, and
// another process gets the key. So a second process, the killer, reads a pipe from
// lockctl, and kills the group when that pipe closes.
type group struct {
	id         int
	killer     *exec.Cmd
	foreground bool
}

// RunIfKiller must be the first call of main. In the killer process it does not return.
func RunIfKiller() {
	if os.Args[0] != killerName {
		return
	}
	var id int
	if _, err := fmt.Fscanln(os.Stdin, &id); err == nil && id > 1 {
		_, _ = io.Copy(io.Discard, os.Stdin)
		_ = syscall.Kill(-id, syscall.SIGKILL) // it may have ended by itself
	}
	os.Exit(0)
}

func start(cmd *exec.Cmd) (*group, error) {
	killer, toKiller, err := startKiller()
	if err != nil {
		return nil, fmt.Errorf("cannot start the process that kills the command if lockctl dies: %w", err)
	}
	g := &group{killer: killer, foreground: ownsTerminal()}
	// Ctrl-Z would either pause lockctl and its renewals while the program runs, or
	// pause the program while it has the terminal. So both processes ignore it.
	signal.Ignore(syscall.SIGTSTP)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Foreground: g.foreground, Ctty: syscall.Stdin}
	if err := cmd.Start(); err != nil {
		g.close()
		return nil, err
	}
	g.id = cmd.Process.Pid
	fmt.Fprintln(toKiller, g.id)
	return g, nil
}

func startKiller() (*exec.Cmd, io.Writer, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	killer := exec.Command(self)
	killer.Args = []string{killerName}
	killer.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // so that a signal to lockctl's group does not kill it too
	pipe, err := killer.StdinPipe()
	if err != nil {
		return nil, nil, err
	}
	return killer, pipe, killer.Start()
}

// ownsTerminal reports whether lockctl may give the terminal to the program. Only one
// group can read a terminal, and a pager later in a pipeline may need it.
func ownsTerminal() bool {
	owner, err := unix.IoctlGetInt(syscall.Stdin, unix.TIOCGPGRP)
	if err != nil || owner != syscall.Getpgrp() {
		return false
	}
	out, err := os.Stdout.Stat()
	return err == nil && out.Mode()&os.ModeNamedPipe == 0
}

func (g *group) signal(sig os.Signal) {
	number, _ := sig.(syscall.Signal)
	// Kill fails only if the group has exited. SIGCONT lets a paused process handle the signal.
	_ = syscall.Kill(-g.id, number)
	_ = syscall.Kill(-g.id, syscall.SIGCONT)
}

func (g *group) empty() bool { return syscall.Kill(-g.id, 0) != nil }

func (g *group) close() {
	_ = g.killer.Process.Kill()
	_ = g.killer.Wait()
	if g.foreground {
		signal.Ignore(syscall.SIGTTOU) // lockctl is in the background now, and the next line would pause it
		_ = unix.IoctlSetPointerInt(syscall.Stdin, unix.TIOCSPGRP, syscall.Getpgrp())
	}
}
