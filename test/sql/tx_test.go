package sql_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/memstore"
	"github.com/lockgen/lockgen/runtime/sqlstore"
	"github.com/lockgen/lockgen/runtime/storetest/faultnet"
)

var errBody = errors.New("the body failed")

// onLedger runs a test on databases with a table of numbered entries.
func onLedger(t *testing.T, dialects []sqlstore.Dialect, test func(*testing.T, database)) {
	on(t, dialects, func(t *testing.T, d database) {
		d.exec(t, "CREATE TABLE ledger (n INTEGER NOT NULL PRIMARY KEY)")
		test(t, d)
	})
}

func write(ctx context.Context, n int) error {
	_, err := sqlstore.Tx(ctx).ExecContext(ctx, fmt.Sprintf("INSERT INTO ledger VALUES (%d)", n))
	return err
}

func writing(n int) func(context.Context) error {
	return func(ctx context.Context) error { return write(ctx, n) }
}

// wantLedger checks the sum of the entries, which are powers of two.
func (d database) wantLedger(tb testing.TB, sum int) {
	tb.Helper()
	if got := d.number(tb, "SELECT coalesce(sum(n), 0) FROM ledger"); got != sum {
		tb.Fatalf("the ledger has entries %b, want %b", got, sum)
	}
}

func keys(wait time.Duration, keys ...string) driver.TxRequest {
	return driver.TxRequest{Keys: keys, Deadline: time.Now().Add(wait)}
}

// keepOpen starts a transaction, and returns a function that ends it.
func keepOpen(t *testing.T, store *sqlstore.Store, req driver.TxRequest, first func(context.Context) error) (end func(outcome error) error) {
	t.Helper()
	entered, outcome, done := make(chan error), make(chan error, 1), make(chan error, 1)
	go func() {
		done <- store.Transact(t.Context(), req, func(ctx context.Context) error {
			entered <- first(ctx)
			select {
			case err := <-outcome:
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	}()
	select {
	case err := <-entered:
		must(t, err)
	case err := <-done:
		t.Fatalf("the transaction did not start: %v", err)
	}
	return func(err error) error { outcome <- err; return <-done }
}

func TestTransactionEndsBeforeTheUnlock(t *testing.T) {
	exits := map[string]func(cancel func()) error{
		"error":  func(func()) error { return errBody },
		"panic":  func(func()) error { panic(errBody) },
		"goexit": func(func()) error { runtime.Goexit(); return nil },
		"cancel": func(cancel func()) error { cancel(); return nil },
	}
	onLedger(t, allDialects, func(t *testing.T, d database) {
		db := d.open(t, client{})
		store := sqlstore.New(db, d.dialect)
		pruneNever(store)
		m := newManager(t, memstore.New(), lock.WithTransactions(store))
		for name, exit := range exits {
			var call sync.WaitGroup
			call.Go(func() {
				defer func() { _ = recover() }()
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				err := m.Do(ctx, "k", func(ctx context.Context) error {
					if err := write(ctx, 1); err != nil {
						t.Error(err)
					}
					return exit(cancel)
				}, lock.InTransaction())
				if !errors.Is(err, errBody) && !errors.Is(err, context.Canceled) {
					t.Errorf("after %s, the call returned %v", name, err)
				}
			})
			call.Wait()
			if n := db.Stats().InUse; n != 0 {
				t.Fatalf("after %s, %d connections are in use", name, n)
			}
			d.wantLedger(t, 0)
		}
		must(t, m.Do(t.Context(), "k", writing(2), lock.InTransaction()))
		d.wantLedger(t, 2)

		// The connection is as it was: a write commits by itself, and no key is held.
		_, err := db.ExecContext(t.Context(), "INSERT INTO ledger VALUES (4)")
		must(t, err)
		must(t, d.store(t, client{}).Transact(t.Context(), keys(0, "k"), nothing))
		d.wantLedger(t, 6)
		if sqlstore.Tx(t.Context()) != nil {
			t.Error("there is a transaction outside the call")
		}
	})
}

// Each manager has locks of its own, as if the distributed lock had failed.
func TestBodiesStaySerialWithoutTheLock(t *testing.T) {
	onLedger(t, allDialects, func(t *testing.T, d database) {
		d.exec(t, "INSERT INTO ledger VALUES (0)")
		const managers, each = 4, 10
		var calls sync.WaitGroup
		for i := range managers {
			store := d.store(t, client{settings: awkward[d.dialect][i%2]})
			m := newManager(t, memstore.New(), lock.WithTransactions(store))
			calls.Go(func() {
				for range each {
					if err := m.Do(t.Context(), "k", readThenWrite, lock.InTransaction(), lock.Wait(patience)); err != nil {
						t.Error(err)
					}
				}
			})
		}
		calls.Wait()
		d.wantLedger(t, managers*each)
	})
}

func readThenWrite(ctx context.Context) error {
	var n int
	if err := sqlstore.Tx(ctx).QueryRowContext(ctx, "SELECT n FROM ledger").Scan(&n); err != nil {
		return err
	}
	time.Sleep(2 * time.Millisecond)
	_, err := sqlstore.Tx(ctx).ExecContext(ctx, fmt.Sprint("UPDATE ledger SET n = ", n+1))
	return err
}

func TestTakenKeyIsBusyAtTheDeadline(t *testing.T) {
	onLedger(t, allDialects, func(t *testing.T, d database) {
		store := d.store(t, client{})
		end := keepOpen(t, store, keys(patience, "a", "b"), nothing)
		stubborn := client{}
		if d.dialect == sqlstore.SQLite {
			stubborn.settings = "_txlock=immediate&_pragma=busy_timeout(600000)"
		}
		for _, rival := range []*sqlstore.Store{store, d.store(t, stubborn)} {
			want(t, rival.Transact(t.Context(), keys(100*time.Millisecond, "b", "c"), writing(1)), driver.ErrBusy)

			ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
			want(t, rival.Transact(ctx, driver.TxRequest{Keys: []string{"b"}}, writing(1)), context.DeadlineExceeded)
			cancel()
		}
		must(t, end(nil))
		d.wantLedger(t, 0)
	})
}

func TestReadingTransactionsShare(t *testing.T) {
	on(t, servers, func(t *testing.T, d database) {
		store := d.store(t, client{})
		reading := keys(0, "k")
		reading.Mode = driver.Read
		var ends []func(error) error
		for range 10 {
			ends = append(ends, keepOpen(t, store, reading, nothing))
		}
		for _, end := range ends {
			want(t, store.Transact(t.Context(), keys(0, "k"), nothing), driver.ErrBusy)
			must(t, end(nil))
		}
		end := keepOpen(t, store, keys(0, "k"), func(ctx context.Context) error { return store.Transact(ctx, reading, nothing) })
		want(t, store.Transact(t.Context(), reading, nothing), driver.ErrBusy)
		must(t, end(nil))
	})
}

func TestUnrelatedKeysNeverMeet(t *testing.T) {
	on(t, servers, func(t *testing.T, d database) {
		store := d.store(t, client{settings: awkward[d.dialect][0]})
		const callers = 12
		var inside, calls sync.WaitGroup
		inside.Add(callers)
		for i := range callers {
			calls.Go(func() {
				key := "k" + strings.Repeat(" ", i)
				arrive := sync.OnceFunc(inside.Done)
				defer arrive()
				err := store.Transact(t.Context(), keys(0, key), func(ctx context.Context) error {
					_, errRead := store.Record(ctx, key)
					arrive()
					inside.Wait()
					_, errSwap := store.SwapRecord(ctx, driver.Revision{}, succeeded(key), 0)
					return errors.Join(errRead, errSwap)
				})
				if err != nil {
					t.Error(err)
				}
			})
		}
		calls.Wait()

		end := keepOpen(t, store, keys(0, "k"), nothing)
		must(t, newDatabase(t, d.dialect).store(t, client{}).Transact(t.Context(), keys(0, "k"), nothing))
		must(t, end(nil))
	})
}

func TestNestedCallsUseSavepoints(t *testing.T) {
	onLedger(t, allDialects, func(t *testing.T, d database) {
		store := d.store(t, client{conns: 1})
		m := newManager(t, memstore.New(), lock.WithTransactions(store))
		inTx := func(ctx context.Context, key string, body func(context.Context) error) error {
			return m.Do(ctx, key, body, lock.InTransaction())
		}
		must(t, inTx(t.Context(), "outer", func(ctx context.Context) error {
			must(t, write(ctx, 1))
			must(t, inTx(ctx, "kept", writing(2)))
			err := inTx(ctx, "undone", func(ctx context.Context) error {
				must(t, inTx(ctx, "deep", writing(4)))
				return write(ctx, 1) // a duplicate, which on PostgreSQL spoils the savepoint
			})
			if err == nil {
				t.Error("a duplicate was written")
			}
			for _, key := range []string{"kept", "undone"} {
				want(t, d.store(t, client{}).Transact(t.Context(), keys(0, key), nothing), driver.ErrBusy)
			}
			return write(ctx, 8)
		}))
		d.wantLedger(t, 1+2+8)

		want(t, inTx(t.Context(), "outer", func(ctx context.Context) error {
			must(t, inTx(ctx, "kept", writing(16)))
			return errBody
		}), errBody)
		d.wantLedger(t, 1+2+8)
	})
}

func TestNestedCallsOnSeveralGoroutinesTakeTurns(t *testing.T) {
	onLedger(t, allDialects, func(t *testing.T, d database) {
		store := d.store(t, client{})
		must(t, store.Transact(t.Context(), keys(patience, "outer"), func(ctx context.Context) error {
			var calls sync.WaitGroup
			for i := range 8 {
				outcome := []error{nil, errBody}[i%2]
				calls.Go(func() {
					err := store.Transact(ctx, keys(patience, fmt.Sprint(i)), func(ctx context.Context) error {
						defer time.Sleep(2 * time.Millisecond)
						return errors.Join(write(ctx, 1<<i), outcome)
					})
					if !errors.Is(err, outcome) {
						t.Error(err)
					}
				})
			}
			calls.Wait()
			return nil
		}))
		d.wantLedger(t, 0b01010101)
	})
}

func TestContextThatOutlivedItsTransactionBeginsAnother(t *testing.T) {
	onLedger(t, allDialects, func(t *testing.T, d database) {
		store := d.store(t, client{})
		var old context.Context
		must(t, store.Transact(t.Context(), keys(patience, "k"), func(ctx context.Context) error { old = ctx; return nil }))
		want(t, write(old, 1), sql.ErrTxDone)
		must(t, store.Transact(old, keys(patience, "k"), writing(2)))
		d.wantLedger(t, 2)
	})
}

func TestRecordInATransactionIsTheLatestCommitted(t *testing.T) {
	on(t, servers, func(t *testing.T, d database) {
		db := d.open(t, client{settings: awkward[d.dialect][0]})
		store, other := sqlstore.New(db, d.dialect), d.store(t, client{})
		records := sqlstore.New(db, d.dialect) // another Store on the same pool joins in
		theirs := func(ctx context.Context, key string) error {
			_, err := other.SwapRecord(ctx, driver.Revision{}, succeeded(key), 0)
			return err
		}
		mine := driver.Record{Key: "contested", Revision: driver.Revision{Attempt: "mine", State: driver.Processing}}

		err := store.Transact(t.Context(), keys(patience, "k"), func(ctx context.Context) error {
			if r, err := records.Record(ctx, "late"); err != nil || r.State != driver.Absent {
				t.Fatalf("the record is %+v, %v", r, err)
			}
			must(t, theirs(t.Context(), "late"))
			if r, err := records.Record(ctx, "late"); err != nil || r.State != driver.Succeeded {
				t.Errorf("a record committed meanwhile is %+v, %v", r, err)
			}

			end := keepOpen(t, other, keys(patience, "other"), func(ctx context.Context) error { return theirs(ctx, mine.Key) })
			time.AfterFunc(200*time.Millisecond, func() { _ = end(nil) })
			if r, err := records.SwapRecord(ctx, driver.Revision{}, mine, 0); err != nil || r.State != driver.Succeeded {
				t.Errorf("a swap that lost to another transaction returned %+v, %v", r, err)
			}

			_, err := records.SwapRecord(ctx, driver.Revision{}, succeeded("undone"), 0)
			must(t, err)
			return errBody
		})
		want(t, err, errBody)
		if r, err := other.Record(t.Context(), "undone"); err != nil || r.State != driver.Absent {
			t.Errorf("a record outlived its rollback: %+v, %v", r, err)
		}
	})
}

func TestIsolationCanBeRaised(t *testing.T) {
	onLedger(t, servers, func(t *testing.T, d database) {
		for i, c := range []struct {
			options []sqlstore.Option
			sees    int
		}{{nil, 1}, {[]sqlstore.Option{sqlstore.WithIsolation(sql.LevelRepeatableRead)}, 0}} {
			must(t, d.store(t, client{}, c.options...).Transact(t.Context(), keys(patience, "k"), func(ctx context.Context) error {
				count := func() (n int) {
					must(t, sqlstore.Tx(ctx).QueryRowContext(ctx, "SELECT count(*) FROM ledger").Scan(&n))
					return n
				}
				before := count()
				d.exec(t, fmt.Sprintf("INSERT INTO ledger VALUES (%d)", i))
				if seen := count() - before; seen != c.sees {
					t.Errorf("with %d options the body saw %d new rows, want %d", len(c.options), seen, c.sees)
				}
				return nil
			}))
		}
	})
}

func TestUnansweredCommitIsAnUnknownOutcome(t *testing.T) {
	onLedger(t, allDialects, func(t *testing.T, d database) {
		store, tap := d.tapped(t)
		m := newManager(t, memstore.New(), lock.WithTransactions(store))
		tap.loseReply("COMMIT")
		want(t, m.Do(t.Context(), "k", writing(1), lock.InTransaction()), lock.ErrOutcomeUnknown)
		tap.loseRequest("COMMIT")
		want(t, m.Do(t.Context(), "k", writing(2), lock.InTransaction()), lock.ErrOutcomeUnknown)
		must(t, m.Do(t.Context(), "k", writing(4), lock.InTransaction()))
		d.wantLedger(t, 1+4)
	})
}

func TestConnectionLostBeforeTheCommitIsAPlainFailure(t *testing.T) {
	onLedger(t, servers, func(t *testing.T, d database) {
		link := faultnet.NewLink()
		t.Cleanup(link.Cut)
		store := d.store(t, client{dial: link.Dial})
		for _, fault := range []func(){link.Cut, link.Stall} {
			err := store.Transact(t.Context(), keys(patience, "k"), func(ctx context.Context) error {
				defer fault()
				return write(ctx, 1)
			})
			if err == nil || errors.Is(err, driver.ErrCommitUnknown) {
				t.Fatalf("got error %v, want a definite failure", err)
			}
			link.Heal()
		}
		must(t, store.Transact(t.Context(), keys(patience, "k"), writing(2)))
		d.wantLedger(t, 2)
	})
}

func TestRefusedCommitIsAPlainFailure(t *testing.T) {
	onLedger(t, []sqlstore.Dialect{sqlstore.Postgres, sqlstore.SQLite}, func(t *testing.T, d database) {
		d.exec(t, "CREATE TABLE notes (n INTEGER REFERENCES ledger DEFERRABLE INITIALLY DEFERRED)")
		settings := map[sqlstore.Dialect]string{sqlstore.SQLite: "_pragma=foreign_keys(1)"}
		store := d.store(t, client{settings: settings[d.dialect], conns: 1})
		err := store.Transact(t.Context(), keys(patience, "k"), func(ctx context.Context) error {
			_, err := sqlstore.Tx(ctx).ExecContext(ctx, "INSERT INTO notes VALUES (99)")
			must(t, err)
			return write(ctx, 1)
		})
		if err == nil || errors.Is(err, driver.ErrCommitUnknown) {
			t.Fatalf("got error %v, want a definite failure", err)
		}
		must(t, store.Transact(t.Context(), keys(patience, "k"), writing(2)))
		d.wantLedger(t, 2)
	})
}

// Each statement ends the transaction as a deadlock or a full disk would.
func TestSwallowedRollbackNeverPassesForSuccess(t *testing.T) {
	spoil := map[sqlstore.Dialect]string{
		sqlstore.Postgres: "INSERT INTO ledger VALUES (1)",
		sqlstore.MySQL:    "/*! ROLLBACK */",
		sqlstore.SQLite:   "INSERT OR ROLLBACK INTO ledger VALUES (1)",
	}
	onLedger(t, allDialects, func(t *testing.T, d database) {
		store := d.store(t, client{})
		err := store.Transact(t.Context(), keys(patience, "k"), func(ctx context.Context) error {
			must(t, write(ctx, 1))
			_, _ = sqlstore.Tx(ctx).ExecContext(ctx, spoil[d.dialect])
			_, _ = store.SwapRecord(ctx, driver.Revision{}, succeeded("k"), 0)
			return nil
		})
		if err == nil {
			t.Error("the transaction passed for committed")
		}
		d.wantLedger(t, 0)
		if r, err := store.Record(t.Context(), "k"); err != nil || r.State != driver.Absent {
			t.Errorf("the record was stored without the writes: %+v, %v", r, err)
		}
		if d.dialect == sqlstore.Postgres {
			return // there a savepoint contains the damage
		}

		err = store.Transact(t.Context(), keys(patience, "k"), func(ctx context.Context) error {
			must(t, write(ctx, 1))
			_ = store.Transact(ctx, keys(patience, "inner"), func(ctx context.Context) error {
				_, _ = sqlstore.Tx(ctx).ExecContext(ctx, spoil[d.dialect])
				return errBody
			})
			_ = write(ctx, 2)
			return nil
		})
		if err == nil {
			t.Error("the outer transaction passed for committed")
		}
		d.wantLedger(t, 0)
	})
}

func TestLeasesAndTransactionsShareASmallPool(t *testing.T) {
	onLedger(t, servers, func(t *testing.T, d database) {
		store := d.store(t, client{conns: 3})
		m := newManager(t, store, lock.WithTransactions(store))
		var calls sync.WaitGroup
		for i := range 20 {
			calls.Go(func() {
				err := m.Do(t.Context(), fmt.Sprint("outer", i), func(ctx context.Context) error {
					return m.Do(ctx, fmt.Sprint("inner", i), writing(1<<i), lock.InTransaction(), lock.Wait(patience))
				}, lock.InTransaction(), lock.Wait(patience))
				if err != nil {
					t.Error(err)
				}
			})
		}
		calls.Wait()
		d.wantLedger(t, 1<<20-1)

		single := d.store(t, client{conns: 1})
		err := newManager(t, single, lock.WithTransactions(single)).Do(t.Context(), "k", nothing, lock.InTransaction())
		wantRefusal(t, err, "SetMaxOpenConns")
	})
}

func TestOneSQLiteFileCannotServeLeasesAndTransactions(t *testing.T) {
	onLedger(t, []sqlstore.Dialect{sqlstore.SQLite}, func(t *testing.T, d database) {
		store := d.store(t, client{})
		call := func(locks driver.Store) error {
			return newManager(t, locks, lock.WithTransactions(store)).Do(t.Context(), "k", writing(1), lock.InTransaction())
		}
		respelt := database{d.dialect, strings.Replace(d.dsn, "locks.db", "./locks.db", 1)}
		wantRefusal(t, call(store), "one SQLite file")
		wantRefusal(t, call(respelt.store(t, client{})), "one SQLite file")
		must(t, call(newDatabase(t, d.dialect).store(t, client{})))
		d.wantLedger(t, 1)
	})
}

func TestSQLiteCommitWaitsForAReader(t *testing.T) {
	onLedger(t, []sqlstore.Dialect{sqlstore.SQLite}, func(t *testing.T, d database) {
		d.exec(t, "PRAGMA journal_mode = DELETE")
		reader, err := d.patient(t).BeginTx(t.Context(), nil)
		must(t, err)
		must(t, reader.QueryRowContext(t.Context(), "SELECT count(*) FROM ledger").Scan(new(int)))
		must(t, d.store(t, client{}).Transact(t.Context(), keys(patience, "k"), func(ctx context.Context) error {
			time.AfterFunc(200*time.Millisecond, func() { _ = reader.Rollback() })
			return write(ctx, 1)
		}))
		d.wantLedger(t, 1)
	})
}
