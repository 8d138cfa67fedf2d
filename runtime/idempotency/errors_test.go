//go:build go1.26

package idempotency_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
)

func TestErrorIsReplayedForAsLongAsKeep(t *testing.T) {
	forEachLock(t, func(f *fixture, call idempotency.Call) {
		first := fmt.Errorf("card 4242: %w", errDeclined)
		if _, err := f.do(f.Context(), call, failWith(first)); err != first { //nolint:errorlint // it must be untouched
			f.Errorf("got %v, want the body's error", err)
		}
		f.expectLookup(driver.Errored)
		time.Sleep(call.Keep - time.Second)

		ctx, replayed := idempotency.DetectReplay(f.Context())
		run, err := f.do(ctx, call, succeed)
		if run != 1 || !errors.Is(err, errDeclined) || errors.Is(err, errDown) || err.Error() != first.Error() || !replayed() {
			f.Errorf("got run %d and %v; replayed: %t", run, err, replayed())
		}
		corrected := call
		corrected.Same = []any{"another card"}
		f.expect(corrected, succeed, 0, lock.ErrKeyReused)
		time.Sleep(time.Second)
		f.expect(call, succeed, 2, nil)
	})
}

func TestErrorsThatLetACorrectedRetryRun(t *testing.T) {
	for name, c := range map[string]struct {
		err          error
		rerunOnError bool
	}{
		"marked":             {errTryAgain, false},
		"marked and wrapped": {fmt.Errorf("pay: %w", errTryAgain), false},
		"all of a join":      {errors.Join(errTryAgain, lock.Retryable(errDown)), false},
		"timeout of a dial":  {lock.Retryable(context.DeadlineExceeded), false},
		"onerror=rerun":      {errDeclined, true},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				call := payCall()
				call.RerunOnError = c.rerunOnError
				f.expect(call, failWith(c.err), 1, c.err)
				corrected := call
				corrected.Same = []any{"another card"}
				f.expect(corrected, succeed, 2, nil)
				f.expect(call, succeed, 0, lock.ErrKeyReused)
			})
		})
	}
}

func TestRerunOnErrorLeavesABrokenConnectionUnknown(t *testing.T) {
	simulate(t, func(f *fixture) {
		call := payCall()
		call.RerunOnError = true
		f.expect(call, failWith(io.EOF), 1, io.EOF)
		f.expect(call, succeed, 0, lock.ErrOutcomeUnknown)
	})
}

func TestRetryableSpeaksForOneBodyOnly(t *testing.T) {
	simulate(t, func(f *fixture) {
		inner := payCall()
		inner.Key, inner.Lock.Key = "mail:1", ""
		chargeAndMail := func(context.Context) error {
			// Even without the outer body's context.
			return fmt.Errorf("mail: %w", idempotency.Do(f.Context(), f.m, inner, failWith(errTryAgain)))
		}
		f.expect(payCall(), chargeAndMail, 1, errTryAgain)
		f.expect(payCall(), chargeAndMail, 1, errDeclined)

		marked := payCall()
		marked.Key = "pay:2"
		f.expect(marked, func(ctx context.Context) error { return lock.Retryable(chargeAndMail(ctx)) }, 2, errDeclined)
		f.expect(marked, succeed, 3, nil)
	})
}

type apiError struct{ cause error }

func (e *apiError) Error() string { return e.cause.Error() }
func (e *apiError) Unwrap() error { return e.cause }
func (e *apiError) Timeout() bool { return e.cause == nil }

func TestTypedNilErrorIsAnErrorLikeAnyOther(t *testing.T) {
	simulate(t, func(f *fixture) {
		for range 2 {
			run, err := f.do(f.Context(), payCall(), failWith((*apiError)(nil)))
			if typed, ok := errors.AsType[*apiError](err); run != 1 || !ok || typed != nil {
				f.Errorf("got run %d and %#v", run, err)
			}
		}
	})
}

func TestErrorIsReplayedWithoutResultsThatAreTooLarge(t *testing.T) {
	simulate(t, func(f *fixture) {
		var report string
		call := payCall()
		call.Results = []any{&report}
		f.check(idempotency.Do(f.Context(), f.m, call, func(context.Context) error {
			report = strings.Repeat("x", driver.MaxResultLen)
			return errDeclined
		}), errDeclined)
		f.check(idempotency.Do(f.Context(), f.m, call, succeed), errDeclined)
		if report != "" {
			f.Error("the result is not zero")
		}
	})
}

func TestLateErrorKeepsARetryFromRunning(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.expect(payCall(), func(context.Context) error {
			f.whilePaused(func() {
				f.check(resolve(f.Context(), f.m, idempotency.NotDone()), nil)
				f.expect(payCall(), failWith(errTryAgain), 2, errDeclined)
			})
			return errDown
		}, 1, errDown)
		f.expect(payCall(), succeed, 1, errDown)
	})
}

func TestDuplicatesThatQueueForTheKeyShareOneError(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.check(f.m.Do(f.Context(), "order:1", func(context.Context) error {
			for range 3 { // each finds no record, and then waits
				go f.expect(payCall(), failWith(errDeclined), 1, errDeclined)
			}
			synctest.Wait()
			return nil
		}), nil)
	})
}
