package sql_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/sqlstore"
)

const (
	insertLock = "INSERT"
	updateLock = "UPDATE lockgen_locks"
	takeLock   = " " + updateLock // how a writer polls on PostgreSQL
	deleteLock = "DELETE FROM lockgen_locks"
)

func (d database) tapped(tb testing.TB) (*sqlstore.Store, *tap) {
	tb.Helper()
	tap := new(tap)
	store := d.store(tb, client{tap: tap})
	pruneNever(store)
	inspect(tb, store, "warm-up")
	return store, tap
}

func wantFree(tb testing.TB, store *sqlstore.Store, key string) {
	tb.Helper()
	if state := inspect(tb, store, key); len(state.Holders)+state.Waiters > 0 {
		tb.Fatalf("the key is not free: %+v", state)
	}
}

func TestInsertThatLandsAfterItsWithdrawalTakesNothing(t *testing.T) {
	on(t, allDialects, func(t *testing.T, d database) {
		store, tap := d.tapped(t)
		other, db := d.store(t, client{}), d.patient(t)
		tap.loseRequest(insertLock)
		claim := store.Claim(request("k"))
		_, err := claim.Acquire(t.Context())
		want(t, err, errTapped)
		must(t, claim.Release(t.Context()))

		tap.deliver(t, db)
		wantFree(t, other, "k")

		// Nor does it once another holder has come and gone,
		passerBy, _ := take(t, other, request("k"))
		must(t, passerBy.Release(t.Context()))
		tap.deliver(t, db)
		wantFree(t, other, "k")

		// or once the row that stood in its way has been pruned.
		time.Sleep(driver.MaxReplyTimeout)
		must(t, other.Prune(t.Context()))
		if n := d.keyRows(t); n != 0 {
			t.Fatalf("%d rows are left after pruning", n)
		}
		tap.deliver(t, db)
		wantFree(t, other, "k")
	})
}

func TestInsertThatLandsAfterItsRetryTakesNothing(t *testing.T) {
	on(t, allDialects, func(t *testing.T, d database) {
		store, tap := d.tapped(t)
		tap.loseRequest(insertLock)
		claim := store.Claim(request("k"))
		_, err := claim.Acquire(t.Context())
		want(t, err, errTapped)
		_, err = claim.Acquire(t.Context())
		must(t, err)
		must(t, claim.Release(t.Context()))

		tap.deliver(t, d.patient(t))
		wantFree(t, store, "k")
	})
}

func TestListWhoseInsertIsLostLeavesNothing(t *testing.T) {
	on(t, allDialects, func(t *testing.T, d database) {
		store, tap := d.tapped(t)
		m := newManager(t, store)
		for i, lose := range []func(string){tap.loseRequest, tap.loseReply} {
			a, b := fmt.Sprint("a", i), fmt.Sprint("b", i)
			lose(insertLock)
			must(t, m.Do(t.Context(), a, nothing, lock.AlsoKeys(b)))
			if i == 0 {
				tap.deliver(t, d.patient(t))
			}
			wantFree(t, store, a)
			wantFree(t, store, b)
		}
	})
}

func TestIdempotentCallWhoseStatementIsLostRunsOnce(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, d database) {
		store, tap := d.tapped(t)
		m := newManager(t, store)
		for _, statement := range []string{" INSERT", "WITH swapped"} {
			for i, lose := range []func(string){tap.loseRequest, tap.loseReply} {
				runs, call := 0, idempotent(fmt.Sprint(statement, i))
				pay := func(context.Context) error { runs++; return nil }
				lose(statement)
				must(t, idempotency.Do(t.Context(), m, call, pay))
				tap.deliver(t, d.patient(t))
				must(t, idempotency.Do(t.Context(), m, call, pay))
				if runs != 1 {
					t.Errorf("with %q lost, the body ran %d times", statement, runs)
				}
			}
		}
		for state, err := range store.AllLocks(t.Context()) {
			t.Errorf("a key is still held: %+v (%v)", state, err)
		}
	})
}

// The first try gets only one of two keys, and the statement that gives it back is delayed.
func TestKeyThatWasGivenBackIsNotTakenAgainAheadOfItsRelease(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, d database) {
		store, tap := d.tapped(t)
		rival, _ := take(t, d.store(t, client{}), request("b"))
		claims, swap := []driver.Claim{store.Claim(request("a")), store.Claim(request("b"))}, &driver.Swap{Next: succeeded("k")}
		tap.loseRequest(deleteLock)
		_, err := store.AcquireAll(t.Context(), claims, swap)
		want(t, err, errTapped)
		must(t, rival.Release(t.Context()))
		grants, err := store.AcquireAll(t.Context(), claims, swap)
		must(t, err)

		tap.deliver(t, d.patient(t))
		if granted, held := grants[0].Length > 0, len(inspect(t, store, "a").Holders) > 0; granted != held {
			t.Errorf("the key is granted: %v, and held in the database: %v", granted, held)
		}
	})
}

func TestUpdateThatLandsAfterItsWithdrawalTakesNothing(t *testing.T) {
	on(t, allDialects, func(t *testing.T, d database) {
		store, tap := d.tapped(t)
		reading := request("k")
		reading.Mode = driver.Read
		first, _ := take(t, d.store(t, client{}), reading)

		tap.loseRequest(updateLock)
		second := store.Claim(reading)
		_, err := second.Acquire(t.Context())
		want(t, err, errTapped)
		must(t, second.Release(t.Context()))

		tap.deliver(t, d.patient(t))
		must(t, first.Release(t.Context()))
		wantFree(t, store, "k")
	})
}

func TestPollThatLandsLateTakesTheKeyOnlyFromItsOwnPlace(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, d database) {
		store, tap := d.tapped(t)
		other, db := d.store(t, client{}), d.patient(t)
		for _, withdrawn := range []bool{true, false} {
			holder, _ := take(t, other, request("k"))
			tap.loseRequest(takeLock)
			claim := store.Claim(request("k"))
			_, err := claim.Acquire(t.Context())
			want(t, err, errTapped)
			tap.deliver(t, db) // while the key is held
			if withdrawn {
				must(t, claim.Release(t.Context()))
			}
			must(t, holder.Release(t.Context()))
			tap.deliver(t, db)
			if state := inspect(t, other, "k"); withdrawn != (len(state.Holders) == 0) || state.Waiters > 0 {
				t.Errorf("for a claim with withdrawn=%v, the key is %+v", withdrawn, state)
			}
			must(t, claim.Release(t.Context()))
			wantFree(t, other, "k")
		}
	})
}

func TestGrantWhoseReplyWasLostLeavesNoRow(t *testing.T) {
	on(t, allDialects, func(t *testing.T, d database) {
		store, tap := d.tapped(t)
		tap.loseReply(insertLock)
		claim := store.Claim(request("k"))
		_, err := claim.Acquire(t.Context())
		want(t, err, errTapped)
		must(t, claim.Release(t.Context()))
		if n := d.keyRows(t); n != 0 {
			t.Fatalf("%d rows are left", n)
		}
	})
}

func TestRepeatedReleaseLeavesTheNextHolderAlone(t *testing.T) {
	on(t, allDialects, func(t *testing.T, d database) {
		store, tap := d.tapped(t)
		claim, _ := take(t, store, request("k"))
		tap.loseReply(deleteLock)
		want(t, claim.Release(t.Context()), errTapped)

		take(t, d.store(t, client{}), request("k"))
		want(t, claim.Release(t.Context()), driver.ErrLost)
		tap.deliver(t, d.patient(t))
		if state := inspect(t, store, "k"); len(state.Holders) != 1 {
			t.Fatalf("the next holder was disturbed: %+v", state)
		}
	})
}

func TestUnansweredRenewalHidesNoLoss(t *testing.T) {
	on(t, allDialects, func(t *testing.T, d database) {
		store, tap := d.tapped(t)
		reading := request("k")
		reading.Mode = driver.Read
		take(t, store, reading)
		second, _ := take(t, store, reading)

		tap.loseRequest(updateLock)
		renewals := []driver.Renewal{{Claim: second, Lease: time.Minute}}
		store.Renew(t.Context(), renewals)
		want(t, renewals[0].Err, errTapped)

		_, err := store.Evict(t.Context(), "k", inspect(t, store, "k").Holders[1].Owner)
		must(t, err)
		want(t, second.Release(t.Context()), driver.ErrLost)
	})
}

func TestDelayedRenewalDoesNotUndoALaterOne(t *testing.T) {
	on(t, allDialects, func(t *testing.T, d database) {
		store, tap := d.tapped(t)
		claim, _ := take(t, store, request("k"))
		renew := func(lease time.Duration) error {
			renewals := []driver.Renewal{{Claim: claim, Lease: lease}}
			store.Renew(t.Context(), renewals)
			return renewals[0].Err
		}
		tap.loseRequest(updateLock)
		want(t, renew(time.Minute), errTapped)
		must(t, renew(time.Hour))

		tap.deliver(t, d.patient(t))
		if left := inspect(t, store, "k").Holders[0].LeaseLeft; left < 50*time.Minute {
			t.Fatalf("a lease of an hour has %v left", left)
		}
	})
}

func TestJumpOfTheDatabasesClockDoesNotStopInserts(t *testing.T) {
	on(t, allDialects, func(t *testing.T, d database) {
		store, _ := d.tapped(t)
		misjudgeClock(store, -time.Hour)
		take(t, store, request("k"))
		if state := inspect(t, store, "k"); len(state.Holders) != 1 || state.Holders[0].LeaseLeft < 30*time.Second {
			t.Fatalf("the grant is not in the database: %+v", state)
		}
	})
}

func TestOnlyAFailureAfterAnAnswerIsAnInterruption(t *testing.T) {
	on(t, allDialects, func(t *testing.T, d database) {
		store, tap := d.tapped(t)
		other := d.store(t, client{})
		take(t, other, request("k"))
		claim := store.Claim(request("k"))
		failed := make(chan error)
		go func() {
			_, err := claim.Acquire(t.Context())
			failed <- err
		}()
		eventually(t, "the claim is queued", func() bool { return inspect(t, other, "k").Waiters == 1 })
		poll := "SELECT"
		if d.dialect == sqlstore.Postgres {
			poll = takeLock
		}
		tap.loseRequest(poll)
		want(t, <-failed, driver.ErrInterrupted)

		tap.loseRequest("SELECT")
		_, err := claim.Acquire(t.Context())
		if !errors.Is(err, errTapped) || errors.Is(err, driver.ErrInterrupted) {
			t.Errorf("a call that was never answered got %v, want a plain failure", err)
		}
	})
}
