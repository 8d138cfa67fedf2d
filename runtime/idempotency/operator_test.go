//go:build go1.26

package idempotency_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"testing"
	"time"
	"unsafe"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/memstore"
)

func TestResolveDecidesWhatARetryGets(t *testing.T) {
	for name, c := range map[string]struct {
		outcome idempotency.Outcome
		run     int32
		err     error
	}{
		"not done":             {idempotency.NotDone(), 2, nil},
		"done":                 {idempotency.Done(77), 77, nil},
		"done without results": {idempotency.Done(), 0, lock.ErrNoResult},
		"done with a misfit":   {idempotency.Done("77"), 0, lock.ErrNoResult},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				f.crash(payCall())
				f.check(resolve(f.Context(), f.m, c.outcome), nil)
				f.expect(payCall(), succeed, c.run, c.err)
				f.check(resolve(f.Context(), f.m, idempotency.NotDone()), idempotency.ErrNotUnknown)
			})
		})
	}
}

func TestDoneIsEnoughForAMethodWithoutResults(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.crash(payCall())
		f.check(resolve(f.Context(), f.m, idempotency.Done()), nil)
		f.check(idempotency.Do(f.Context(), f.m, payCall(), failWith(errDeclined)), nil)
	})
}

func (f *fixture) expectLookup(want driver.State) {
	f.Helper()
	if record, err := idempotency.Lookup(f.Context(), f.m, "pay:1"); err != nil || record.State != want || record.Key != "pay:1" {
		f.Errorf("got %+v and %v, want a record that is %q", record, err, want)
	}
}

func TestOperatorTellsRunningFromCrashed(t *testing.T) {
	forEachLock(t, func(f *fixture, call idempotency.Call) {
		f.expectLookup(driver.Absent)
		f.check(resolve(f.Context(), f.m, idempotency.Done()), idempotency.ErrNotUnknown)
		f.expect(call, func(context.Context) error {
			f.expectLookup(driver.Processing)
			f.check(resolve(f.Context(), f.m, idempotency.NotDone()), lock.ErrBusy)
			return errTryAgain
		}, 1, errDeclined)
		f.expectLookup(driver.Failed)
		f.crash(call)
		f.expectLookup(driver.Unknown)
	})
}

func TestListLeavesOutTickets(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.withTicket("")
		f.expect(f.withTicket("pay:1"), succeed, 1, nil)
		var all []idempotency.Record
		for record, err := range idempotency.List(f.Context(), f.m) {
			f.check(err, nil)
			all = append(all, record)
		}
		if len(all) != 1 || all[0].Key != "pay:1" || all[0].Name != "Orders.Pay" || all[0].State != driver.Succeeded {
			f.Errorf("got %+v", all)
		}
	})
}

// resolve decides whichever attempt the record has.
func resolve(ctx context.Context, m *lock.Manager, outcome idempotency.Outcome) error {
	record, err := idempotency.Lookup(ctx, m, "pay:1")
	if err != nil {
		return err
	}
	err = idempotency.Resolve(ctx, m, record.Key, record.Attempt, outcome)
	if errors.Is(err, lock.ErrBusy) && record.State == driver.Unknown {
		time.Sleep(lease) // as the error says
		err = idempotency.Resolve(ctx, m, record.Key, record.Attempt, outcome)
	}
	return err
}

func TestVerdictOnOneAttemptDoesNotSettleTheNext(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.crash(payCall())
		first, err := idempotency.Lookup(f.Context(), f.m, "pay:1")
		f.check(err, nil)
		f.check(resolve(f.Context(), f.m, idempotency.NotDone()), nil)
		f.crash(payCall())
		for _, attempt := range []string{first.Attempt, ""} {
			f.check(idempotency.Resolve(f.Context(), f.m, "pay:1", attempt, idempotency.NotDone()), idempotency.ErrNotUnknown)
		}
		f.expect(payCall(), succeed, 0, lock.ErrOutcomeUnknown)
	})
}

func TestMissingResultHasAReasonOfItsOwn(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.crash(payCall())
		f.check(resolve(f.Context(), f.m, idempotency.Done()), nil)
		f.expect(payCall(), succeed, 0, lock.ErrNoResult)
		if f.reason != "no_result" {
			f.Errorf("the reason is %q", f.reason)
		}
	})
}

func TestResolvedRecordLastsAtLeastAsLongAsKeep(t *testing.T) {
	const day = 24 * time.Hour
	for name, leave := range map[string]func(*fixture, idempotency.Call){
		"crash":   (*fixture).crash,
		"timeout": func(f *fixture, c idempotency.Call) { f.expect(c, failWith(lock.Unknown(errDown)), 1, errDown) },
	} {
		t.Run(name, func(t *testing.T) {
			for keep, lasts := range map[time.Duration]time.Duration{day: 30 * day, 365 * day: 365 * day} {
				simulate(t, func(f *fixture) {
					call := payCall()
					call.Keep = keep
					leave(f, call)
					f.check(resolve(f.Context(), f.m, idempotency.Done(77)), nil)
					time.Sleep(lasts - time.Second)
					f.expect(call, succeed, 77, nil)
					time.Sleep(time.Second)
					f.expect(call, succeed, 2, nil)
				})
			}
		})
	}
}

func TestLateSuccessReplacesALaterAttemptThatDidNothing(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.expect(payCall(), func(context.Context) error {
			f.whilePaused(func() {
				f.check(resolve(f.Context(), f.m, idempotency.NotDone()), nil)
				f.expect(payCall(), failWith(errTryAgain), 2, errDeclined)
			})
			return nil
		}, 1, nil)
		f.expect(payCall(), succeed, 1, nil)
	})
}

// evict does what lockctl release does.
func (f *fixture) evict(key string) {
	held, err := f.store.Lock(f.Context(), key)
	f.check(err, nil)
	_, err = f.store.Evict(f.Context(), key, held.Holders[0].Owner)
	f.check(err, nil)
}

func TestReleasedAttemptCannotBeResolvedAsNotDoneWhileItRuns(t *testing.T) {
	simulate(t, func(f *fixture) {
		operator := f.newManager()
		f.expect(payCall(), func(context.Context) error {
			f.evict("order:1")
			f.check(resolve(f.Context(), operator, idempotency.NotDone()), lock.ErrBusy)
			// A retry finds the lock free, and turns the record to unknown.
			f.check(idempotency.Do(f.Context(), operator, payCall(), succeed), lock.ErrOutcomeUnknown)
			for range 5 { // the body ignores the end of its context
				f.check(resolve(f.Context(), operator, idempotency.NotDone()), lock.ErrBusy)
			}
			return nil
		}, 1, nil)
		f.expect(payCall(), succeed, 1, nil)
	})
}

func TestSilentHolderGetsItsWholeLeaseAfterARelease(t *testing.T) {
	for _, lease := range []time.Duration{3 * time.Second, 10 * time.Minute} {
		simulate(t, func(f *fixture) {
			f.m = f.newManager(lock.WithWatchdogLease(lease))
			operator := lock.NewManager(f.store, quiet)
			f.expect(payCall(), func(context.Context) error {
				f.inject(func(context.Context, driver.Record, func()) error { return errDown }) // no heartbeat gets through
				defer f.inject(nil)
				time.Sleep(2 * lease)
				f.evict("order:1")
				record, err := idempotency.Lookup(f.Context(), operator, "pay:1")
				f.check(err, nil)
				time.Sleep(lease - time.Millisecond)
				f.check(idempotency.Resolve(f.Context(), operator, "pay:1", record.Attempt, idempotency.NotDone()), lock.ErrBusy)
				time.Sleep(time.Millisecond)
				f.check(idempotency.Resolve(f.Context(), operator, "pay:1", record.Attempt, idempotency.NotDone()), nil)
				return nil
			}, 1, nil)
		})
	}
}

func TestResolveGivesUpOnAStoreThatAnswersAndWritesNothing(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.expect(payCall(), func(context.Context) error {
			f.evict("order:1")
			f.check(idempotency.Do(f.Context(), f.newManager(), payCall(), succeed), lock.ErrOutcomeUnknown)
			start := time.Now()
			f.inject(func(ctx context.Context, _ driver.Record, swap func()) error {
				if time.Since(start) > time.Minute {
					swap()
				}
				return driver.Sleep(ctx, time.Second)
			})
			defer f.inject(nil)
			f.check(resolve(f.Context(), f.newManager(), idempotency.NotDone()), lock.ErrUnavailable)
			if took := time.Since(start); took > driver.MaxReplyTimeout {
				f.Errorf("it took %v", took)
			}
			return nil
		}, 1, nil)
	})
}

func TestAttemptThatReportedItsEndIsResolvedAtOnce(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.expect(payCall(), func(context.Context) error { time.Sleep(lease); return io.EOF }, 1, io.EOF)
		start := time.Now()
		f.check(resolve(f.Context(), f.m, idempotency.NotDone()), nil)
		if time.Since(start) > 0 {
			f.Error("it had to wait")
		}
	})
}

func TestOperatorOnTheWrongLockStoreLeavesARunningAttemptAlone(t *testing.T) {
	forEachLock(t, func(f *fixture, call idempotency.Call) {
		operator := lock.NewManager(memstore.New(), quiet, lock.WithRecords(f.store))
		f.expect(call, func(context.Context) error {
			for range 20 {
				f.check(resolve(f.Context(), operator, idempotency.NotDone()), lock.ErrBusy)
				f.check(resolve(f.Context(), operator, idempotency.Done()), lock.ErrBusy)
				f.expectLookup(driver.Processing)
				time.Sleep(7 * time.Second)
			}
			return nil
		}, 1, nil)
	})
}

func TestNotDoneClearsAStoredError(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.expect(payCall(), failWith(errDown), 1, errDown)
		f.check(resolve(f.Context(), f.m, idempotency.Done(77)), idempotency.ErrNotUnknown)
		f.check(resolve(f.Context(), f.m, idempotency.NotDone()), nil)
		f.expect(payCall(), succeed, 2, nil)
	})
}

type lastKey struct{ key *string }

func (l lastKey) Observe(_ context.Context, e lock.Event) {
	if e.Kind == lock.OutcomeUnknown {
		*l.key = e.Key
	}
}

// Fiber and fasthttp reuse the memory of their strings after a request.
func TestLookupCopiesItsKey(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.crash(payCall())
		time.Sleep(2 * lease)
		var reported string
		key := bytes.Clone([]byte("pay:1")) // on the heap, or Go would copy it by itself
		_, err := idempotency.Lookup(f.Context(), lock.NewManager(f.store, quiet, lock.WithObserver(lastKey{&reported})), unsafe.String(&key[0], len(key)))
		clear(key)
		if err != nil || reported != "pay:1" {
			f.Errorf("got error %v, and an event for the key %q", err, reported)
		}
	})
}
