package lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
)

// The kinds of [Error]. Test for them with [errors.Is].
var (
	// ErrBusy says that another call had the key for the whole wait.
	ErrBusy = errors.New("lock is busy")

	// ErrUnavailable says that the store failed or did not answer in time. A
	// fallback runs in its place only if the store is down.
	ErrUnavailable = errors.New("lock store is unavailable")

	// ErrLost says that the lock ended before the call did. The body may have
	// had its effect, in whole or in part.
	ErrLost = errors.New("lock was lost")

	// ErrClosed says that the manager was closed.
	ErrClosed = errors.New("lock manager is closed")

	// ErrBadKey says that the arguments give no usable key.
	ErrBadKey = errors.New("bad lock key")

	// ErrUpgrade says that a call asked for more than its context holds: to write
	// a key that it shares, or for a permit of a key that it reads.
	ErrUpgrade = errors.New("write lock inside a read lock of the same key")

	// ErrRefused says that the lock cannot be safe as things are set up, for
	// instance on a Redis that may evict keys. No fallback runs for it.
	ErrRefused = errors.New("lock was refused")

	// ErrKeyReused says that an idempotency key came again with other arguments.
	ErrKeyReused = errors.New("idempotency key was used for another request")

	// ErrOutcomeUnknown says that an attempt may or may not have had its effect.
	ErrOutcomeUnknown = errors.New("outcome is unknown")

	// ErrNoResult says that an idempotent call has succeeded before, and that
	// its result cannot be replayed.
	ErrNoResult = errors.New("already done, and the result was not kept")

	// ErrBadTicket says that a ticket was never issued, has expired or is spent.
	ErrBadTicket = errors.New("ticket is not valid")
)

// An Error is a failure of the lock, as opposed to one of the body or the
// context. It matches its kind and its cause.
type Error struct {
	Kind error  // ErrBusy, ErrUnavailable and so on
	Name string // the call's label
	Key  string // the key at fault, if there is one

	cause   error
	message string // of a busy error
	body    error  // what the body of a lost lock returned
}

// newError makes an error of one of this package's kinds. cause may be nil.
func newError(kind error, name, key string, cause error) *Error {
	// The caller must not mistake a timeout inside the store for the end of its own context.
	if errors.Is(kind, ErrUnavailable) && isContextError(cause) {
		cause = errors.New(cause.Error())
	}
	return &Error{Kind: kind, Name: name, Key: key, cause: cause}
}

func isContextError(err error) bool {
	return errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}

// Error gives, for a busy lock, just the message that is meant for end users.
// For other kinds it names the call, the key and the cause.
func (e *Error) Error() string {
	if errors.Is(e.Kind, ErrBusy) {
		switch {
		case e.cause != nil:
			return e.cause.Error()
		case e.message != "":
			return e.message
		}
		return defaultBusyMessage
	}
	var b strings.Builder
	fmt.Fprintf(&b, "%s: %v", e.Name, e.Kind)
	if e.Key != "" {
		fmt.Fprintf(&b, " (key %q)", e.Key)
	}
	if e.cause != nil {
		fmt.Fprintf(&b, ": %v", e.cause)
	}
	if e.body != nil {
		fmt.Fprintf(&b, "; the call returned: %v", e.body)
	}
	return b.String()
}

// Cause returns the user's error for a busy lock, and else what went wrong
// underneath. Where there is neither, it returns the kind. It is never nil, since
// the Cause of github.com/pkg/errors would take that for a success.
func (e *Error) Cause() error { return cmp.Or(e.cause, e.Kind) }

// Unwrap returns the kind, the cause and, for a lost lock, the body's error.
func (e *Error) Unwrap() []error {
	errs := []error{e.Kind}
	for _, err := range [...]error{e.cause, e.body} {
		if err != nil {
			errs = append(errs, err)
		}
	}
	return errs
}

// Unknown marks an error of an idempotent body as one after which the effect
// may have happened, such as a gateway's timeout. The result matches both err
// and [ErrOutcomeUnknown], and a retry does not run the body again.
func Unknown(err error) error {
	if err == nil {
		return nil
	}
	return unknownOutcomeError{err}
}

type unknownOutcomeError struct{ error }

func (u unknownOutcomeError) Unwrap() []error { return []error{ErrOutcomeUnknown, u.error} }
