//go:build go1.26

package idempotency_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
)

func TestFirstRunTakesTwoExchangesAndAReplayOne(t *testing.T) {
	for _, name := range []string{"key", "list", "no key"} {
		for _, bodyErr := range []error{nil, errDeclined} {
			simulateOn(t, true, func(f *fixture) {
				call := payCall()
				lockKinds[name](&call.Lock)
				for _, want := range []int32{2, 1} {
					f.expect(call, failWith(bodyErr), 1, bodyErr)
					if got := f.exchanges.Swap(0); got != want {
						f.Errorf("%s, %v: %d exchanges, want %d", name, bodyErr, got, want)
					}
				}
			})
		}
	}
}

func TestOneLostReplyChangesNothing(t *testing.T) {
	for _, state := range []driver.State{driver.Processing, driver.Succeeded} {
		forEachLock(t, func(f *fixture, call idempotency.Call) {
			f.inject(func(_ context.Context, next driver.Record, swap func()) error {
				swap()
				if next.State != state {
					return nil
				}
				f.inject(nil)
				return errDown
			})
			f.expect(call, succeed, 1, nil)
			f.expect(call, succeed, 1, nil)
			if n := f.count(lock.OutcomeUnknown) + f.count(lock.Lost); n > 0 {
				f.Errorf("%d false alarms", n)
			}
		})
	}
}

// The store grants the key and marks the record, and then cannot be reached for a while.
func TestMarkIsTakenBackBeforeItsKeyIsFreed(t *testing.T) {
	simulateOn(t, true, func(f *fixture) {
		f.inject(func(_ context.Context, next driver.Record, swap func()) error {
			if next.State == driver.Processing {
				swap()
			}
			return errDown
		})
		f.expect(payCall(), succeed, 0, lock.ErrUnavailable)

		// To a process that can reach the store, the attempt must not look like a crash.
		reachable := lock.NewManager(f.store, quiet)
		f.check(idempotency.Do(f.Context(), reachable, payCall(), failWith(errDeclined)), lock.ErrBusy)

		f.inject(nil)
		time.Sleep(time.Second)
		f.expectLookup(driver.Failed)
		f.expect(payCall(), succeed, 1, nil)
	})
}

func TestTakingBackALostMarkSparesAnotherAttemptsRecord(t *testing.T) {
	simulateOn(t, true, func(f *fixture) {
		f.expect(payCall(), succeed, 1, nil)
		f.inject(func(_ context.Context, next driver.Record, swap func()) error {
			swap()
			if next.State == driver.Processing {
				return errDown
			}
			return nil
		})
		f.expect(payCall(), succeed, 0, lock.ErrUnavailable)
		f.inject(nil)
		f.expect(payCall(), succeed, 1, nil)
	})
}

func TestShutdownWaitsForOutcomesThatAreStillBeingStored(t *testing.T) {
	const calls, outage = 50, 20 * time.Second
	simulate(t, func(f *fixture) {
		call := func(i int) (idempotency.Call, error) {
			c := payCall()
			c.Key, c.Lock.Key = fmt.Sprint("pay:", i), fmt.Sprint("order:", i)
			return c, []error{nil, errDeclined}[i%2]
		}
		var all sync.WaitGroup
		for i := range calls {
			c, bodyErr := call(i)
			all.Go(func() {
				f.check(idempotency.Do(f.Context(), f.m, c, func(context.Context) error { time.Sleep(time.Second); return bodyErr }), bodyErr)
			})
		}
		synctest.Wait()
		start := time.Now()
		f.inject(func(context.Context, driver.Record, func()) error { return errDown })
		time.AfterFunc(outage, func() { f.inject(nil) })
		all.Wait()
		if time.Since(start) >= outage {
			f.Fatal("the calls themselves waited for the store")
		}

		f.check(f.m.Shutdown(f.Context()), nil)
		f.inject(func(context.Context, driver.Record, func()) error { return driver.Refuse("the process has exited") })
		next := lock.NewManager(f.store, quiet)
		for i := range calls {
			c, bodyErr := call(i)
			f.check(idempotency.Do(f.Context(), next, c, failWith(errors.New("it ran again"))), bodyErr)
		}
	})
}
