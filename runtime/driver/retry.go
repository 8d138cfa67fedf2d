package driver

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

// RetryLimit is how long a call retries a store that keeps failing. That is enough to
// replace a dropped connection, and yet reports an outage well before a long wait is over.
const RetryLimit = 2 * time.Second

// staleRetries is how often a try is repeated even after its deadline. The
// commonest cause of a failure is a pooled connection that the server has closed.
const staleRetries = 2

// Retryable reports whether err is a failure that another try may not meet, as
// opposed to a success or an answer.
func Retryable(err error) bool {
	return err != nil && !errors.Is(err, ErrBusy) && !errors.Is(err, ErrLost) &&
		!errors.Is(err, ErrRefused) && !errors.Is(err, errors.ErrUnsupported)
}

// Retry calls try for as long as its error is [Retryable], and returns the last
// result. It stops when ctx ends, at the deadline unless that is zero, and once
// try has been failing for the limit.
func Retry(ctx context.Context, deadline time.Time, limit time.Duration, try func() error) error {
	var failingSince time.Time
	for failures := 0; ; failures++ {
		began, err := time.Now(), RefuseBadCertificate(try())
		if !Retryable(err) || ctx.Err() != nil {
			return err
		}
		now := time.Now()
		if failures == 0 || errors.Is(err, ErrInterrupted) {
			failingSince, failures = now, 0
		}
		left := limit - now.Sub(failingSince)
		if !deadline.IsZero() {
			left = min(left, deadline.Sub(now))
		}
		// Once the time is over, only what may be a stale connection is tried again:
		// a try that failed quickly, or one that ended soon after the time did.
		maybeStale := failures < staleRetries && min(now.Sub(began), -left) < DeadlineGrace/2
		if left <= 0 && !maybeStale {
			return err
		}
		if Sleep(ctx, min(Backoff(failures), left)) != nil {
			return err
		}
	}
}

// Backoff is the pause after so many earlier failures. It is random, so that
// callers do not retry in step, and its upper bound doubles from 0.5 ms to 256 ms.
func Backoff(failures int) time.Duration {
	most := 500 * time.Microsecond << min(failures, 9)
	return most/2 + rand.N(most/2)
}

// Sleep waits for d, or returns the context's error if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
