// Package errtree reads an error that a user's code returned, and the errors that
// it wraps, without panicking. A nil pointer inside an error is a common mistake,
// and most methods of such an error panic.
package errtree

import "slices"

// Try returns the result of f, which calls an error's methods, or the zero value
// if f panics.
func Try[T any](f func() T) (result T) {
	defer func() { _ = recover() }()
	return f()
}

// Text returns err's text, or "<nil>" if its Error method panics.
func Text(err error) (text string) {
	defer func() {
		if recover() != nil {
			text = "<nil>"
		}
	}()
	return err.Error()
}

// Wrapped returns the errors that err wraps directly.
func Wrapped(err error) []error {
	wrapped := Try(func() []error {
		switch e := err.(type) { //nolint:errorlint // only this error is asked
		case interface{ Unwrap() error }:
			return []error{e.Unwrap()}
		case interface{ Unwrap() []error }:
			return slices.Clone(e.Unwrap())
		}
		return nil
	})
	return slices.DeleteFunc(wrapped, func(e error) bool { return e == nil })
}

// Contains reports whether match accepts err or any error that it wraps.
func Contains(err error, match func(error) bool) bool {
	return Try(func() bool { return match(err) }) ||
		slices.ContainsFunc(Wrapped(err), func(inner error) bool { return Contains(inner, match) })
}

// Is is errors.Is for err alone, without the errors that it wraps. The type of
// target must be comparable.
func Is(err, target error) bool {
	custom, ok := err.(interface{ Is(error) bool })
	return err == target || ok && Try(func() bool { return custom.Is(target) }) //nolint:errorlint // only this error is asked
}

// HasTimeout reports whether err, or any error that it wraps, says that it is a timeout.
// To ask only the first that knows would not do: a *url.Error says no for a timeout two levels down.
func HasTimeout(err error) bool {
	return err != nil && Contains(err, func(e error) bool {
		timeout, ok := e.(interface{ Timeout() bool })
		return ok && timeout.Timeout()
	})
}
