// Package child runs a program, and whatever it starts, for no longer than a
// context lasts.
package child

import (
	"context"
	"os"
	"os/exec"
	"syscall"
	"time"
)

const (
	// groupExitTimeout is how long the other processes of a group may take to exit
	// after a signal has ended the program. The key is still held, so it can be long.
	groupExitTimeout = 10 * time.Second

	pollInterval = 10 * time.Millisecond
)

// Run runs cmd, passes signals on to it, and returns its exit status as a shell
// would report it. Once ctx ends, cmd's group gets SIGTERM, and after grace
// SIGKILL. It is killed too if this process dies.
func Run(ctx context.Context, cmd *exec.Cmd, signals <-chan os.Signal, grace time.Duration) (int, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	g, err := start(cmd)
	if err != nil {
		return 0, err
	}
	defer g.close()
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()

	var (
		ended       = ctx.Done()
		interrupted bool
		kill, poll  <-chan time.Time
	)
	for {
		select {
		case sig := <-signals:
			interrupted = true
			g.signal(sig)
		case <-ended:
			ended, interrupted, kill = nil, true, time.After(grace)
			g.signal(syscall.SIGTERM)
		case <-kill:
			g.signal(syscall.SIGKILL)
			if poll != nil { // the program has exited already
				return status(cmd.ProcessState), nil
			}
			err := <-exited
			if cmd.ProcessState == nil {
				return 0, err
			}
			return status(cmd.ProcessState), nil
		case err := <-exited:
			if cmd.ProcessState == nil {
				return 0, err
			}
			// A program that exits by itself may leave a daemon running. After a signal,
			// wait for the whole group: a shell dies at once while its command still
			// works, and that command would otherwise run without the lock.
			exitedByItself := !interrupted && ctx.Err() == nil && cmd.ProcessState.Exited()
			if exitedByItself || g.empty() {
				return status(cmd.ProcessState), nil
			}
			poll = time.Tick(pollInterval)
			if kill == nil {
				kill = time.After(groupExitTimeout)
			}
		case <-poll:
			if g.empty() {
				return status(cmd.ProcessState), nil
			}
		}
	}
}

func status(state *os.ProcessState) int {
	if ws, ok := state.Sys().(syscall.WaitStatus); ok && ws.Signaled() {
		return SignalStatus(ws.Signal())
	}
	return state.ExitCode()
}

// SignalStatus is the exit status of a program that sig has ended.
func SignalStatus(sig os.Signal) int {
	number, _ := sig.(syscall.Signal)
	return 128 + int(number)
}
