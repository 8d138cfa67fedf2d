package lock

// Retryable marks an error of an idempotent body as one after which nothing has
// happened, such as a failed check or a refused connection. A retry then runs the
// body again, where it would otherwise get the same error back. The result reads
// as err, and matches it.
//
// The mark applies to one body. If that body was called from another idempotent
// one, which may have had effects of its own, the outer body needs its own mark.
func Retryable(err error) error {
	if err == nil {
		return nil
	}
	return retryableError{err}
}

type retryableError struct{ error }

func (r retryableError) Unwrap() error { return r.error }

func (core) IsRetryable(err error) bool {
	_, ok := err.(retryableError) //nolint:errorlint // a wrapped mark must not count
	return ok
}
