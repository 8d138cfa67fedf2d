package idempotency

import (
	"context"
	sqldriver "database/sql/driver"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/lockgen/lockgen/runtime/internal/codec"
	"github.com/lockgen/lockgen/runtime/internal/core"
	"github.com/lockgen/lockgen/runtime/internal/errtree"
	"github.com/lockgen/lockgen/runtime/lock"
)

// RegisterErrors makes a replayed error come back with its own type, if that is the
// type of one of the samples. Call it when the program starts.
//
// Without it, errors.Is and errors.As already find the variables and the concrete
// types of the first error. Register a type for code that uses a type assertion or
// looks for an interface, as gRPC and web frameworks do, or that relies on the
// type's Is method. A replayed error that equals a sample is that very sample, so
// list the variables of a registered type too, and any that are compared with ==.
func RegisterErrors(samples ...error) {
	for _, sample := range samples {
		if sample == nil {
			panic("idempotency: RegisterErrors was given a nil error")
		}
		codec.RegisterError(sample)
	}
}

// declaresUnknown reports whether err says that something may have happened.
func declaresUnknown(err error) bool { return matchesAny(err, lock.ErrOutcomeUnknown) }

func matchesAny(err error, targets ...error) bool {
	return errtree.Contains(err, func(e error) bool {
		return slices.ContainsFunc(targets, func(target error) bool { return errtree.Is(e, target) })
	})
}

// declaresRetryable reports whether err says that nothing happened. Where errors are
// joined, each must say so, since each may come from another step of the body.
func declaresRetryable(err error) bool {
	if _, confined := err.(confinedError); confined { //nolint:errorlint // wrapped errors are checked below
		return false
	}
	wrapped := errtree.Wrapped(err)
	return core.Lock.IsRetryable(err) ||
		len(wrapped) > 0 && !slices.ContainsFunc(wrapped, func(e error) bool { return !declaresRetryable(e) })
}

// confineRetryable hides the mark of [lock.Retryable] from an enclosing body. That
// body may have charged a card before it made this call, and must not run again.
func confineRetryable(err error) error {
	if err != nil && declaresRetryable(err) {
		return confinedError{err}
	}
	return err
}

type confinedError struct{ error }

func (c confinedError) Unwrap() error { return c.error }

// interruptions say that a request may have been carried out, though its answer
// never came. If the lists miss one, its error is replayed and nothing runs twice.
var interruptions = []error{
	context.DeadlineExceeded, context.Canceled, os.ErrDeadlineExceeded,
	io.EOF, io.ErrUnexpectedEOF, net.ErrClosed, sqldriver.ErrBadConn,
	syscall.ECONNRESET, syscall.ECONNABORTED, syscall.EPIPE,
}

// interruptionTexts are of libraries whose errors match nothing above.
var interruptionTexts = []string{
	"code = DeadlineExceeded", "code = Canceled", "code = Unavailable", // gRPC
	"timeout awaiting response headers", "Client.Timeout", "server closed idle connection", // net/http
	"sent GOAWAY", "stream error: stream ID", "client connection lost", // HTTP/2
	"invalid connection", "conn closed", // go-sql-driver/mysql, pgx
	"forcibly closed by the remote host", // Windows
}

// wasInterrupted reports whether err is a timeout, a cancellation or a broken connection.
func wasInterrupted(err error) bool {
	return matchesAny(err, interruptions...) || errtree.HasTimeout(err) || readsAsInterrupted(errtree.Text(err))
}

// readsAsInterrupted also serves an error that was formatted with %v, and has only its text left.
func readsAsInterrupted(text string) bool {
	return slices.ContainsFunc(interruptionTexts, func(part string) bool { return strings.Contains(text, part) }) ||
		slices.ContainsFunc(interruptions, func(kind error) bool {
			if kind == io.EOF { //nolint:errorlint // a member of the list
				return strings.HasSuffix(text, ": EOF") // three capitals can be part of any id
			}
			return strings.Contains(text, kind.Error())
		})
}
