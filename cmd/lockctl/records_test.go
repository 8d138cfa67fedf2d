package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
)

func TestRecordsInAnotherStore(t *testing.T) {
	t.Parallel()
	locks, url := onRedis(t)
	records, recordsURL := onSQLite(t)
	resolveAnUnknownOutcome(t, newManager(t, locks, lock.WithRecords(records.(driver.Records))), url, "-records-url", recordsURL)
}

func TestResolveAsDone(t *testing.T) {
	t.Parallel()
	store, url := onRedis(t)
	m := newManager(t, store)
	_ = pay(t, m, "pay:\n", timeOut)
	const shown = `"pay:\n"`

	start(t, url, "resolve", shown, "done").answer("n\n").exits(exitNotDone).says(shown, "unknown", "nothing was changed")
	resolved := start(t, url, "resolve", shown, "done", "-json").answer("Yes\r\n").exits(0).result().Records
	if len(resolved) != 1 || resolved[0].State != "succeeded" {
		t.Errorf("resolved: %+v", resolved)
	}
	check(t, pay(t, m, "pay:\n", func(context.Context) error { return errors.New("it ran again") }))

	lockctl(t, 0, url, "records").omits(shown)
	lockctl(t, 0, url, "records", "-all").says(shown, "succeeded")
	lockctl(t, exitNotDone, url, "resolve", shown, "not-done").says("is succeeded").omits("[y/N]")
	lockctl(t, exitNotDone, url, "resolve", shown, "not-done", "-yes").says("is succeeded")
	lockctl(t, exitNotDone, url, "records", "pay:none").says("there is no record pay:none")
}

func TestARunningAttemptCannotBeResolved(t *testing.T) {
	t.Parallel()
	store, url := onRedis(t)
	check(t, pay(t, newManager(t, store), "pay:1", func(context.Context) error {
		look, ask, force := start(t, url, "records", "pay:1"), start(t, url, "resolve", "pay:1", "not-done"), start(t, url, "resolve", "pay:1", "not-done", "-yes")
		look.exits(0).says("processing")
		ask.answer("y\n").exits(exitBusy).says("may still be running")
		force.exits(exitBusy).says("may still be running")
		return nil
	}))
}

func TestResolveSparesAnAttemptThatCameAfterTheQuestion(t *testing.T) {
	t.Parallel()
	store, url := onRedis(t)
	m := newManager(t, store)
	_ = pay(t, m, "pay:1", timeOut)
	asking := start(t, url, "resolve", "pay:1", "not-done").awaits("[y/N]")
	first, err := idempotency.Lookup(t.Context(), m, "pay:1")
	check(t, err)
	lockctl(t, 0, url, "resolve", "pay:1", "not-done", "-yes", "-attempt", first.Attempt)
	_ = pay(t, m, "pay:1", timeOut)

	asking.answer("y\n").exits(exitNotDone).says("another attempt has run")
	lockctl(t, exitNotDone, url, "resolve", "pay:1", "not-done", "-attempt", first.Attempt).says("another attempt has run").omits("[y/N]")
	lockctl(t, 0, url, "records", "pay:1").says("unknown")
}

func TestAReleasedAttemptIsNotResolvedAsNotDoneUntilItsLeaseHasEnded(t *testing.T) {
	t.Parallel()
	store, url := onRedis(t)
	m := newManager(t, store, lock.WithWatchdogLease(3*time.Second))
	_ = pay(t, m, "pay:1", func(ctx context.Context) error {
		const key = "lockgen:record:pay:1"
		owner := lockctl(t, 0, url, "show", key, "-json").result().Holders[0].Owner
		lockctl(t, 0, url, "release", key, "-yes", "-owner", owner)
		lockctl(t, exitBusy, url, "resolve", "pay:1", "not-done", "-yes").says("may still be running")
		if err := pay(t, newManager(t, store), "pay:1", nil); !errors.Is(err, lock.ErrOutcomeUnknown) {
			t.Errorf("a retry got %v", err)
		}
		lockctl(t, exitBusy, url, "resolve", "pay:1", "not-done", "-yes").says("may still be running", "try again in")
		<-ctx.Done()
		return ctx.Err()
	})
	record, err := idempotency.Lookup(t.Context(), m, "pay:1")
	check(t, err)
	eventually(t, "the lease has ended", func() bool {
		return idempotency.Resolve(t.Context(), m, "pay:1", record.Attempt, idempotency.NotDone()) == nil
	})
}

func TestTheWrongLockStoreLeavesARunningAttemptAlone(t *testing.T) {
	t.Parallel()
	store, url := onRedis(t)
	_, wrong := onSQLite(t)
	check(t, pay(t, newManager(t, store), "pay:1", func(context.Context) error {
		lockctl(t, exitBusy, wrong, "resolve", "pay:1", "not-done", "-yes", "-records-url", url).says("may still be running")
		lockctl(t, 0, wrong, "records", "pay:1", "-records-url", url).says("processing")
		return nil
	}))
}

func TestRecordsAreListedAPageAtATime(t *testing.T) {
	t.Parallel()
	store, url := onRedis(t)
	if listed := lockctl(t, 0, url, "records", "-json").result().Records; listed == nil || len(listed) > 0 {
		t.Errorf("an empty store has %v", listed)
	}
	for i := range pageLen + 1 {
		record := driver.Record{Revision: driver.Revision{Attempt: "a", State: driver.Errored}, Key: fmt.Sprint("pay:", i)}
		_, err := store.(driver.Records).SwapRecord(t.Context(), driver.Revision{}, record, time.Hour)
		check(t, err)
	}
	if n := len(lockctl(t, 0, url, "records", "-all", "-json").result().Records); n != pageLen+1 {
		t.Errorf("JSON has %d records", n)
	}
	table := lockctl(t, 0, url, "records", "-all").printed()
	if headings, rows := strings.Count(table, "KEY"), strings.Count(table, "errored"); headings != 1 || rows != pageLen+1 {
		t.Errorf("the table has %d headings and %d rows", headings, rows)
	}
}

func TestNotDoneClearsAStoredError(t *testing.T) {
	t.Parallel()
	store, url := onRedis(t)
	m := newManager(t, store)
	_ = pay(t, m, "pay:1", func(context.Context) error { return errors.New("the gateway refused the connection") })
	lockctl(t, exitNotDone, url, "resolve", "pay:1", "done").says("is errored").omits("[y/N]")
	lockctl(t, 0, url, "resolve", "pay:1", "not-done", "-yes")
	check(t, pay(t, m, "pay:1", func(context.Context) error { return nil }))
}
