//go:build go1.26

package idempotency_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
)

func take(d time.Duration) func(context.Context) error {
	return func(context.Context) error { time.Sleep(d); return nil }
}

func TestAttemptThatOverrunsAFixedLeaseIsStillAlive(t *testing.T) {
	forEachLock(t, func(f *fixture, call idempotency.Call) {
		call.Rerun, call.Lock.Lease = true, time.Second
		go f.expect(call, take(2*time.Second), 1, nil)
		synctest.Wait()
		f.expect(call, succeed, 1, nil)
	})
}

func TestAttemptThatOverrunsItsCallersLeaseIsStillAlive(t *testing.T) {
	simulate(t, func(f *fixture) {
		call := payCall()
		call.Rerun = true
		go func() {
			f.check(f.m.Do(f.Context(), call.Lock.Key, func(ctx context.Context) error {
				_, err := f.do(ctx, call, take(2*time.Second))
				return err
			}, lock.Lease(time.Second)), lock.ErrLost)
		}()
		synctest.Wait()
		f.expect(call, succeed, 1, nil)
	})
}

func TestDuplicateDoesNotWaitOutAtLeast(t *testing.T) {
	forEachLock(t, func(f *fixture, call idempotency.Call) {
		call.Lock.AtLeast = time.Minute
		go f.expect(call, take(time.Second), 1, nil)
		synctest.Wait()
		f.expect(call, succeed, 1, nil)
	})
}

func TestDuplicateInsideTheKeyDoesNotDeadlockWithOneThatWaitsForIt(t *testing.T) {
	simulate(t, func(f *fixture) {
		call := payCall()
		call.Lock.Lease = time.Minute
		f.check(f.m.Do(f.Context(), call.Lock.Key, func(ctx context.Context) error {
			go f.expect(call, succeed, 1, nil)
			synctest.Wait()
			_, err := f.do(ctx, call, succeed)
			return err
		}), nil)
	})
}
