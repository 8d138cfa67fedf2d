package sql_test

import (
	"bufio"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os/exec"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/memstore"
	"github.com/lockgen/lockgen/runtime/sqlstore"
	"github.com/lockgen/lockgen/test/released"
	"github.com/lockgen/lockgen/test/testserver"
)

func idempotentCall(key string, tx bool) idempotency.Call {
	return idempotency.Call{Lock: lock.Call{Name: "Pay", Wait: patience, Lease: lock.Watchdog, Tx: tx}, Key: key, Keep: time.Hour}
}

func TestMoreTransactionsThanConnectionsCanEachStoreARecord(t *testing.T) {
	onLedger(t, servers, func(t *testing.T, d database) {
		for round, locksInSQL := range []bool{false, true} {
			store := d.store(t, client{conns: 4})
			locks := map[bool]driver.Store{false: memstore.New(), true: store}[locksInSQL]
			m := newManager(t, locks, lock.WithTransactions(store), lock.WithRecords(store))
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			var calls sync.WaitGroup
			for i := range 12 {
				n := 1 << (12*round + i)
				calls.Go(func() {
					err := m.Do(ctx, fmt.Sprint("order", n), func(ctx context.Context) error {
						time.Sleep(30 * time.Millisecond)
						return errors.Join(write(ctx, n), idempotency.Do(ctx, m, idempotentCall(fmt.Sprint("charge", n), false), nothing))
					}, lock.InTransaction(), lock.Wait(patience))
					if err != nil {
						t.Error(err)
					}
				})
			}
			calls.Wait()
			cancel()
		}
		d.wantLedger(t, 1<<24-1)
	})
}

// ownPostgres starts a server with the given settings, and a ledger.
func ownPostgres(t *testing.T, settings ...string) database {
	d := database{sqlstore.Postgres, testserver.StartPostgres(t, settings...).DSN("postgres")}.migrated(t)
	d.exec(t, "CREATE TABLE ledger (n INTEGER NOT NULL PRIMARY KEY)")
	return d
}

// The commit waits for a synchronous standby that is not there.
func TestSilentCommitIsGivenUpButNotCancelled(t *testing.T) {
	t.Parallel()
	d := ownPostgres(t, "synchronous_standby_names=absent", "synchronous_commit=local")
	m := newManager(t, memstore.New(), lock.WithTransactions(d.store(t, client{})))
	pay := func(ctx context.Context, wait time.Duration) error {
		call := idempotentCall("pay", true)
		call.Lock.Wait = wait
		return idempotency.Do(ctx, m, call, func(ctx context.Context) error {
			_, err := sqlstore.Tx(ctx).ExecContext(ctx, "SET LOCAL synchronous_commit = on")
			sqlstore.AfterCommit(ctx, func(context.Context) { t.Error("a commit in doubt ran its hook") })
			return errors.Join(err, write(ctx, 1))
		})
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
	defer cancel()
	want(t, pay(ctx, patience), lock.ErrOutcomeUnknown)

	// A failover could still lose the payment, so a retry must not replay it.
	want(t, pay(t.Context(), 500*time.Millisecond), lock.ErrBusy)
	d.wantLedger(t, 0)

	d.exec(t, "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
	must(t, pay(t.Context(), patience))
	d.wantLedger(t, 1)
}

func TestTransactionsExcludeEachOtherAfterARestore(t *testing.T) {
	on(t, []sqlstore.Dialect{sqlstore.Postgres}, func(t *testing.T, d database) {
		startedBefore := d.store(t, client{})
		must(t, startedBefore.Transact(t.Context(), keys(patience, "k"), nothing))
		d.exec(t, "CREATE TABLE restored AS TABLE lockgen_schema", "DROP TABLE lockgen_schema", "ALTER TABLE restored RENAME TO lockgen_schema")
		end := keepOpen(t, d.store(t, client{}), keys(patience, "k"), nothing)
		want(t, startedBefore.Transact(t.Context(), keys(0, "k"), nothing), driver.ErrBusy)
		must(t, end(nil))
	})
}

func TestTransactionsExcludeThoseOfTheLastRelease(t *testing.T) {
	const key = "order:\\'é\xff"
	on(t, servers, func(t *testing.T, d database) {
		program, store := released.Build(t, "testdata/holdtx"), d.store(t, client{})
		holdInRelease := func(mode driver.Mode) (answer string, end func()) {
			driverName := map[sqlstore.Dialect]string{sqlstore.Postgres: "pgx", sqlstore.MySQL: "mysql"}[d.dialect]
			cmd := exec.CommandContext(t.Context(), program, driverName, string(d.dialect), d.dsn, mode.String(), key)
			in, errIn := cmd.StdinPipe()
			out, errOut := cmd.StdoutPipe()
			must(t, errors.Join(errIn, errOut, cmd.Start()))
			answer, _ = bufio.NewReader(out).ReadString('\n')
			return strings.TrimSpace(answer), func() { must(t, errors.Join(in.Close(), cmd.Wait())) }
		}
		for _, modes := range [][2]driver.Mode{{driver.Write, driver.Write}, {driver.Write, driver.Read}, {driver.Read, driver.Write}, {driver.Read, driver.Read}} {
			wantErr, wantAnswer := driver.ErrBusy, driver.ErrBusy.Error()
			if modes == [2]driver.Mode{driver.Read, driver.Read} {
				wantErr, wantAnswer = nil, "held"
			}
			req := keys(0, "a", key)
			req.Mode = modes[1]

			first, end := holdInRelease(modes[0])
			want(t, store.Transact(t.Context(), req, nothing), wantErr)
			end()

			endOurs := keepOpen(t, store, req, nothing)
			second, end := holdInRelease(modes[0])
			end()
			must(t, endOurs(nil))
			if first != "held" || second != wantAnswer {
				t.Errorf("with modes %v the release said %q alone, and %q as the second", modes, first, second)
			}
		}
	})
}

func keyList(prefix string, n int) []string {
	list := make([]string, n)
	for i := range list {
		list[i] = fmt.Sprintf("%s%04d", prefix, i)
	}
	return list
}

func TestStatementsOfATransaction(t *testing.T) {
	onLedger(t, servers, func(t *testing.T, d database) {
		store, tap := d.tapped(t)
		pruneNever(store)
		must(t, store.Transact(t.Context(), keys(patience, "k"), nothing))
		for i, mode := range []driver.Mode{driver.Write, driver.Read} {
			req := keys(patience, keyList("k", 1000)...)
			req.Mode = mode
			before := tap.statements()
			end := keepOpen(t, store, req, writing(1<<i))
			for _, key := range []string{"k0000", "k0999"} {
				want(t, d.store(t, client{}).Transact(t.Context(), keys(0, key), nothing), driver.ErrBusy)
			}
			must(t, end(nil))
			most := map[sqlstore.Dialect]int{sqlstore.Postgres: 4, sqlstore.MySQL: 8}[d.dialect]
			if n := tap.statements() - before; n > most {
				t.Errorf("a transaction with 1,000 keys and one write took %d statements, want at most %d", n, most)
			}
		}
	})
}

func TestListWaitsForRoomInTheLockTable(t *testing.T) {
	t.Parallel()
	store := ownPostgres(t, "max_connections=20", "max_locks_per_transaction=10").store(t, client{})
	var ends []func(error) error
	var err error
	for len(ends) < 16 {
		req := keys(0, keyList(fmt.Sprint(len(ends), ":"), 200)...)
		if err = store.Transact(t.Context(), req, nothing); err != nil {
			break
		}
		ends = append(ends, keepOpen(t, store, req, nothing))
	}
	if len(ends) == 0 || err == nil || !strings.Contains(err.Error(), "max_locks_per_transaction") {
		t.Fatalf("after %d lists, got error %v", len(ends), err)
	}
	var ending sync.WaitGroup
	ending.Go(func() {
		time.Sleep(200 * time.Millisecond)
		for _, end := range ends {
			_ = end(nil)
		}
	})
	must(t, store.Transact(t.Context(), keys(patience, keyList("last", 200)...), nothing))
	ending.Wait()
}

func TestTransactionsUnderAStatementBinlog(t *testing.T) {
	t.Parallel()
	server := testserver.StartMariaDB(t, "--log-bin=log", "--binlog-format=STATEMENT")
	d := database{sqlstore.MySQL, server.NewDatabase(t) + "?timeout=1m"}.migrated(t)
	d.exec(t, "CREATE TABLE ledger (n INTEGER NOT NULL PRIMARY KEY)", "INSERT INTO ledger VALUES (0)")

	// Each manager has locks of its own, as if the distributed lock had failed.
	var calls sync.WaitGroup
	for i := range 4 {
		m := newManager(t, memstore.New(), lock.WithTransactions(d.store(t, client{})))
		calls.Go(func() {
			for j := range 5 {
				call := idempotentCall(fmt.Sprint(i, j), true)
				call.Lock.Key = "k"
				if err := idempotency.Do(t.Context(), m, call, readThenWrite); err != nil {
					t.Error(err)
				}
			}
		})
	}
	calls.Wait()
	d.wantLedger(t, 20)

	nest := func(store *sqlstore.Store, key string) error {
		return store.Transact(t.Context(), keys(patience, "k"), func(ctx context.Context) error {
			return store.Transact(ctx, keys(patience, key), readThenWrite)
		})
	}
	must(t, nest(d.store(t, client{}), "k"))
	wantRefusal(t, nest(d.store(t, client{}), "another"), "binlog_format")
	must(t, nest(d.store(t, client{}, sqlstore.WithIsolation(sql.LevelSerializable)), "another"))
	d.wantLedger(t, 22)
}

func TestTransactionsLeaveADemotedPrimary(t *testing.T) {
	if pgbouncer != "" {
		t.Skip("a session's settings stand in for the failover, and the pooler keeps none")
	}
	on(t, []sqlstore.Dialect{sqlstore.Postgres}, func(t *testing.T, d database) {
		db := d.open(t, client{})
		var demoted []*sql.Conn
		for range 6 {
			conn, err := db.Conn(t.Context())
			must(t, err)
			_, err = conn.ExecContext(t.Context(), "SET default_transaction_read_only = on")
			must(t, err)
			demoted = append(demoted, conn)
		}
		for _, conn := range demoted {
			must(t, conn.Close())
		}
		store := sqlstore.New(db, d.dialect)
		must(t, store.Transact(t.Context(), keys(0, "k"), func(ctx context.Context) error {
			_, err := store.SwapRecord(ctx, driver.Revision{}, succeeded("k"), 0)
			return err
		}))
		replica := d.store(t, client{settings: "default_transaction_read_only=on"})
		wantRefusal(t, replica.Transact(t.Context(), keys(0, "k"), nothing), "read-only")
	})
}

func TestTransactionsUnderPermitsRunTogether(t *testing.T) {
	on(t, servers, func(t *testing.T, d database) {
		m := newManager(t, memstore.New(), lock.WithTransactions(d.store(t, client{})))
		call := func(body func(context.Context) error) error {
			return m.Do(t.Context(), "k", body, lock.Permits(2), lock.InTransaction(), lock.Wait(0))
		}
		must(t, call(func(context.Context) error { return call(nothing) }))
	})
}

func TestRoundTripsOfAnIdempotentTransaction(t *testing.T) {
	onLedger(t, onlyPostgres, func(t *testing.T, d database) {
		store, tap := d.tapped(t)
		m, call := newManager(t, store, lock.WithTransactions(store)), idempotentCall("pay:\\'é\x00<keys>", true)
		call.Lock.Key, call.SameKeys = "k", true
		for _, want := range []int{6, 1} { // a first run, and a replay
			before := tap.statements()
			must(t, idempotency.Do(t.Context(), m, call, writing(1)))
			if n := tap.statements() - before; n != want || d.keyRows(t) != 0 {
				t.Errorf("the call took %d round trips, want %d, and left %d keys", n, want, d.keyRows(t))
			}
		}
		d.wantLedger(t, 1)
	})
}

func TestRecordGoesWithTheBeginOnlyIfItIsNewAndTheKeysAreFree(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, d database) {
		store, record := d.store(t, client{}), succeeded("pay")
		create := func() (bool, error) {
			req := keys(0, "a", "k")
			req.Swap = &driver.Swap{Next: record}
			err := store.Transact(t.Context(), req, func(context.Context) error {
				want(t, store.Transact(t.Context(), keys(0, "k"), nothing), driver.ErrBusy)
				return nil
			})
			return req.Swap.Done(), err
		}
		end := keepOpen(t, store, keys(patience, "k"), nothing)
		whileBusy, err := create()
		want(t, err, driver.ErrBusy)
		must(t, end(nil))
		first, errFirst := create()
		second, errSecond := create()
		stored, err := store.Record(t.Context(), "pay")
		must(t, errors.Join(errFirst, errSecond, err))
		stored.Updated = record.Updated
		if whileBusy || !first || second || !reflect.DeepEqual(stored, record) {
			t.Errorf("the swaps gave %v, %v and %v, and left %+v", whileBusy, first, second, stored)
		}
	})
}
