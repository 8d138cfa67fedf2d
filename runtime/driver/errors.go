package driver

import (
	"errors"
	"fmt"
	"strings"
)

// The answers of a store that is reachable.
var (
	// ErrBusy says that somebody else has the key.
	ErrBusy = errors.New("key is held by another owner")

	// ErrLost says that a claim no longer holds its key.
	ErrLost = errors.New("the store no longer has this hold")

	// ErrRefused marks a fault of the set-up, which no retry cures and no
	// fallback may hide. Make such errors with [Refuse].
	ErrRefused = errors.New("refused")
)

// The marks of a failure that may pass.
var (
	// ErrNoReply says that [Await] gave up on a request, which may yet be carried out.
	ErrNoReply = errors.New("no reply from the store")

	// ErrDown marks the failure of a ping that could not reach the server, or that
	// the server answered by saying that it serves nobody. Make such errors with [Down].
	ErrDown = errors.New("the store is down")

	// ErrInterrupted marks the failure of an Acquire that the server had answered
	// until then. It tells a new outage from one that goes on, which the caller
	// stops retrying. Make such errors with [Interrupted].
	ErrInterrupted = errors.New("interrupted")
)

// Refuse formats an error, as [fmt.Errorf] does, that also matches
// [ErrRefused]. Its text should name the cause and the fix.
func Refuse(format string, args ...any) error {
	return marked{fmt.Errorf(format, args...), ErrRefused}
}

// RefuseBadCertificate turns err into a refusal if it is about the server's
// certificate, and otherwise returns it as it is. It goes by the text, since some
// clients keep nothing else of the error.
func RefuseBadCertificate(err error) error {
	if err == nil || errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), "x509: ") {
		return err
	}
	return Refuse("the server's certificate does not verify; check the host name and the trusted roots: %w", err)
}

// Down returns an error that reads as err and also matches [ErrDown].
func Down(err error) error { return marked{err, ErrDown} }

// Interrupted returns an error that reads as err and also matches [ErrInterrupted].
func Interrupted(err error) error { return marked{err, ErrInterrupted} }

type marked struct {
	error
	mark error
}

func (m marked) Unwrap() []error { return []error{m.mark, m.error} }
