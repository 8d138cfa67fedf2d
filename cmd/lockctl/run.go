package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/lockgen/lockgen/cmd/lockctl/internal/child"
	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
)

// A job is a program to run under a lock.
type job struct {
	call         lock.Call
	read         bool
	lease, grace time.Duration
}

func declareRun(flags *flag.FlagSet, a *app) action {
	j := &job{call: lock.Call{Wait: 5 * time.Second, Lease: lock.Watchdog}}
	flags.Func("wait", "how long to wait for the key: a `duration`, 0 to try once, or -1 without end (default 5s)", func(s string) (err error) {
		if s == "-1" {
			j.call.Wait = lock.Forever
			return nil
		}
		j.call.Wait, err = time.ParseDuration(s)
		if err == nil && j.call.Wait < 0 {
			return errors.New("the only negative wait is -1")
		}
		return err
	})
	flags.BoolVar(&j.call.SkipIfBusy, "skip-if-busy", false, "try once, and exit quietly with 0 if the key is busy")
	flags.DurationVar(&j.call.AtLeast, "atleast", 0, "keep the key taken this long, even if the program ends earlier; ZooKeeper refuses this")
	flags.StringVar(&j.call.Name, "name", "", "what list shows as the method (default: the program's name)")
	flags.BoolVar(&j.read, "read", false, "take a read lock, which other readers share")
	flags.Func("permits", "share the key with other runs, at most this `number` at once", func(s string) error {
		permits, err := strconv.Atoi(s)
		if err != nil || permits < 1 || permits > driver.MaxPermits {
			return fmt.Errorf("it must be from 1 to %d", driver.MaxPermits)
		}
		j.call.Mode, j.call.Permits = lock.Permit, permits
		return nil
	})
	flags.DurationVar(&j.lease, "lease", 30*time.Second, "how long the key stays taken after a crash; on ZooKeeper the URL's session_timeout sets that")
	// A holder that cannot renew learns of the loss shortly before its lease ends. With the
	// default lease and grace, the program is dead before another process gets the key.
	flags.DurationVar(&j.grace, "grace", 200*time.Millisecond, "the time from SIGTERM to SIGKILL after a loss")

	return func(ctx context.Context, o operands) error {
		// A key that looks like a flag stands between two "--".
		if len(o.before) == 0 && len(o.after) > 1 && o.after[1] == "--" {
			o = operands{o.after[:1], o.after[2:]}
		}
		if len(o.before) != 1 || len(o.after) == 0 {
			return errOperands
		}
		if j.lease < time.Millisecond || j.grace < 0 || j.call.AtLeast < 0 {
			return usageErrorf("-lease must be at least 1ms, and -grace and -atleast cannot be negative")
		}
		if j.read && j.call.Mode == lock.Permit {
			return usageErrorf("-read cannot be used with -permits")
		}
		key, err := parseKey(o.before[0])
		if err != nil {
			return err
		}
		// Look before taking the key. Under -atleast, a host without the program would
		// otherwise keep the key from the hosts that have it.
		if _, err := exec.LookPath(o.after[0]); err != nil {
			return cannotRun(err)
		}
		m, err := a.openManager(lock.WithWatchdogLease(j.lease))
		if err != nil {
			return err
		}
		return j.run(ctx, m, key, exec.Command(o.after[0], o.after[1:]...))
	}
}

func (j *job) run(ctx context.Context, m *lock.Manager, key string, cmd *exec.Cmd) error {
	call := j.call
	// The arguments stay out of the store: they may hold secrets.
	call.Key, call.Name = key, cmp.Or(call.Name, filepath.Base(cmd.Path))
	call.BusyMessage = "somebody else holds " + text(key)
	if j.read {
		call.Mode = lock.Read
	}

	signals := make(chan os.Signal, 4)
	for _, sig := range []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT} {
		if !signal.Ignored(sig) { // under nohup, Notify would stop the program from ignoring SIGHUP
			signal.Notify(signals, sig)
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stopWatching := cancelOnSignal(signals, cancel)
	hold, err := m.Acquire(ctx, call)
	sig := stopWatching()
	if sig != nil {
		if err == nil {
			hold.Release(nil)
		}
		return &exitError{status: child.SignalStatus(sig)}
	}
	if err != nil || hold.Skipped() {
		return err
	}

	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), "LOCKCTL_FENCING_TOKEN="+fencingToken(hold.Context()))
	status, runErr := child.Run(hold.Context(), cmd, signals, j.grace)
	hold.Release(&err)
	switch {
	case err != nil:
		return err
	case runErr != nil:
		return cannotRun(runErr)
	}
	return &exitError{status: status}
}

// cancelOnSignal calls cancel on a signal, until stop is called. stop returns
// that signal, if there was one.
func cancelOnSignal(signals <-chan os.Signal, cancel func()) (stop func() os.Signal) {
	stopped, result := make(chan struct{}), make(chan os.Signal)
	go func() {
		var sig os.Signal
		select {
		case sig = <-signals:
			cancel()
		case <-stopped:
		}
		result <- sig
	}()
	return func() os.Signal {
		close(stopped)
		return <-result
	}
}

// fencingToken is empty for a shared key, which has no token. The variable is set
// even then, so that the program does not inherit the token of an outer lockctl run.
func fencingToken(ctx context.Context) string {
	if token, ok := lock.FencingToken(ctx); ok {
		return strconv.FormatInt(token, 10)
	}
	return ""
}

func cannotRun(err error) error {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return exitErrorf(exitNoProgram, "%v", err)
	}
	return exitErrorf(exitCannotRun, "%v", err)
}
