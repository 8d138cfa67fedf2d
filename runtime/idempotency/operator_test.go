//go:build go1.26

package idempotency_test

import (
	"context"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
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
	forEachGuard(t, func(f *fixture, call idempotency.Call) {
		f.expectLookup(driver.Absent)
		f.check(resolve(f.Context(), f.m, idempotency.Done()), idempotency.ErrNotUnknown)
		f.expect(call, func(context.Context) error {
			f.expectLookup(driver.Processing)
			f.check(resolve(f.Context(), f.m, idempotency.NotDone()), lock.ErrBusy)
			return errDeclined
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

// resolve settles whichever attempt the record has.
func resolve(ctx context.Context, m *lock.Manager, outcome idempotency.Outcome) error {
	record, err := idempotency.Lookup(ctx, m, "pay:1")
	if err != nil {
		return err
	}
	return idempotency.Resolve(ctx, m, record.Key, record.Attempt, outcome)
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
				f.expect(payCall(), failWith(errDeclined), 2, errDeclined)
			})
			return nil
		}, 1, nil)
		f.expect(payCall(), succeed, 1, nil)
	})
}
