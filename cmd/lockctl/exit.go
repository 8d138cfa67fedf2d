package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/driver/printable"
	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
)

// These numbers come from sysexits.h and the shell. A program that "lockctl run"
// starts is unlikely to use them, so a script can tell which of the two failed.
const (
	exitNotDone     = 1
	exitUsage       = 64
	exitUnavailable = 69
	exitBusy        = 75
	exitLost        = 76
	exitRefused     = 78
	exitCannotRun   = 126
	exitNoProgram   = 127
)

// An exitError chooses the exit status. Without a message it prints nothing.
type exitError struct {
	status  int
	message string
}

func (e *exitError) Error() string { return e.message }

func exitErrorf(status int, format string, args ...any) error {
	return &exitError{status, fmt.Sprintf(format, args...)}
}

func usageErrorf(format string, args ...any) error { return exitErrorf(exitUsage, format, args...) }

// report prints err and returns the exit status for it.
func report(err error) int {
	if err == nil {
		return 0
	}
	if err.Error() != "" {
		warn(err.Error())
	}
	if exit, ok := errors.AsType[*exitError](err); ok {
		return exit.status
	}
	switch {
	case errors.Is(err, lock.ErrLost):
		return exitLost
	case errors.Is(err, lock.ErrBusy):
		return exitBusy
	case errors.Is(err, lock.ErrRefused), errors.Is(err, driver.ErrRefused):
		return exitRefused
	case errors.Is(err, lock.ErrBadKey):
		return exitUsage
	case errors.Is(err, idempotency.ErrNotUnknown):
		return exitNotDone
	}
	return exitUnavailable
}

// warn prints a message, which may quote a server, as lines of plain text.
func warn(message string) {
	for line := range strings.Lines(message) {
		fmt.Fprintln(os.Stderr, "lockctl:", printable.Format(strings.TrimSpace(line)))
	}
}
