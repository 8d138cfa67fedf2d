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
		} else if j.call.Wait, err = time.ParseDuration(s); err == nil && j.call.Wait < 0 {
			err = errors.New("the only negative wait is -1")
		}
		return err
	})
	flags.BoolVar(&j.call.SkipIfBusy, "skip-if-busy", false, "try once, and exit quietly with 0 if the key is busy")
	flags.DurationVar(&j.call.AtLeast, "atleast", 0, "keep the key taken this long, though the program ends earlier")
	flags.StringVar(&j.call.Name, "name", "", "what list shows as the method (default: the program's name)")
	flags.BoolVar(&j.read, "read", false, "take a read lock, which other readers share")
	flags.Func("permits", "share the key with other runs, at most this `number` at once", func(s string) (err error) {
		j.call.Mode = lock.Permit
		if j.call.Permits, err = strconv.Atoi(s); err != nil || j.call.Permits < 1 || j.call.Permits > driver.MaxPermits {
			return fmt.Errorf("it must be from 1 to %d", driver.MaxPermits)
		}
		return nil
	})
	flags.DurationVar(&j.lease, "lease", 30*time.Second, "how long the key outlives a crash; it is renewed every third of this")
	// The default fits in the notice that a holder gets before its default lease ends.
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
		// Before the wait, and before atleast keeps the key from a host that has the program.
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
		if !signal.Ignored(sig) { // as under nohup, which the program must inherit
			signal.Notify(signals, sig)
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stopWatching := cancelOnSignal(signals, cancel)
	hold, err := m.Acquire(ctx, call)
	if sig := stopWatching(); sig != nil {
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
	switch hold.Release(&err); {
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

// fencingToken is empty under a shared key, whose program must not inherit an outer run's.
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
