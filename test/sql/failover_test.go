package sql_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/stdlib"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/sqlstore"
)

// demote makes n connections of a pool read-only, like those to a primary that has
// become a replica. New connections can still write.
func demote(t *testing.T, db *sql.DB, dialect sqlstore.Dialect, n int) {
	if pgbouncer != "" {
		t.Skip("the pooler shares its sessions")
	}
	statement := "SET SESSION TRANSACTION READ ONLY"
	if dialect == sqlstore.Postgres {
		statement = "SET default_transaction_read_only = on"
	}
	for range n {
		conn, err := db.Conn(t.Context())
		must(t, err)
		defer conn.Close()
		_, err = conn.ExecContext(t.Context(), statement)
		must(t, err)
	}
}

func TestConnectionsToADemotedPrimaryAreDropped(t *testing.T) {
	on(t, servers, func(t *testing.T, d database) {
		db := d.open(t, client{})
		store := sqlstore.New(db, d.dialect)
		demote(t, db, d.dialect, 8)
		must(t, newManager(t, store).Do(t.Context(), "k", nothing))
		demote(t, db, d.dialect, 8)
		_, err := store.SwapRecord(t.Context(), driver.Revision{}, succeeded("k"), 0)
		must(t, err)
	})
}

// Dropping them all takes longer than a call that does not wait allows for one reply.
func TestCallThatDoesNotWaitOutlastsTheDemotedConnections(t *testing.T) {
	on(t, servers, func(t *testing.T, d database) {
		var slow atomic.Bool
		db := d.open(t, client{tap: &tap{before: func(string) {
			if slow.Load() {
				time.Sleep(driver.DeadlineGrace / 5)
			}
		}}})
		store := sqlstore.New(db, d.dialect)
		_, err := store.Record(t.Context(), "k")
		must(t, err)
		demote(t, db, d.dialect, 8)
		slow.Store(true)
		must(t, driver.WithDeadline(t.Context(), time.Now(), func(ctx context.Context) error {
			_, err := store.SwapRecord(ctx, driver.Revision{}, succeeded("k"), 0)
			return err
		}))
	})
}

// onPgxPool opens a database through a pool whose limit database/sql cannot see.
func (d database) onPgxPool(t *testing.T, conns int) *sql.DB {
	db := stdlib.OpenDBFromPool(d.pgxPool(t, client{conns: conns}))
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func TestDemotedConnectionsLeaveAPgxPoolToo(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, d database) {
		db := d.onPgxPool(t, 6)
		demote(t, db, d.dialect, 6)
		m := newManager(t, sqlstore.New(db, d.dialect))
		eventually(t, "a call succeeds", func() bool { return m.Do(t.Context(), "k", nothing, lock.Wait(0)) == nil })
	})
}

// Logical replication copies no sequence, a replica may lag, and a file may come from a backup.
func TestTokensRiseAfterTheirCounterHasFallenBack(t *testing.T) {
	fallBack := map[sqlstore.Dialect]string{
		sqlstore.Postgres: "ALTER SEQUENCE lockgen_tokens RESTART",
		sqlstore.MySQL:    "UPDATE lockgen_locks SET token = 1",
		sqlstore.SQLite:   "UPDATE sqlite_sequence SET seq = 1",
	}
	on(t, allDialects, func(t *testing.T, d database) {
		var log tokenLog
		store := d.store(t, client{})
		must(t, log.pass(t, store, request("k")))
		d.exec(t, fallBack[d.dialect])
		time.Sleep(10 * time.Millisecond)
		must(t, log.pass(t, store, request("k")))

		// A key that has a row gets its token from another statement.
		brief := request("k")
		brief.Lease = 10 * time.Millisecond
		_, grant := take(t, store, brief)
		log.note(t, grant)
		d.exec(t, fallBack[d.dialect])
		must(t, log.pass(t, store, request("k")))
	})
}

func TestRoleThatCannotSetTheSequenceStillGetsTokens(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, d database) {
		role, schema := "role_"+strings.ToLower(rand.Text()), d.schema(t)
		d.exec(t, "CREATE ROLE "+role+" LOGIN", "GRANT USAGE ON SCHEMA "+schema+" TO "+role,
			"GRANT ALL ON ALL TABLES IN SCHEMA "+schema+" TO "+role, "GRANT USAGE ON lockgen_tokens TO "+role,
			"ALTER SEQUENCE lockgen_tokens RESTART")
		d.dsn = strings.Replace(d.dsn, "postgres@", role+"@", 1)
		var log tokenLog
		for range 2 {
			must(t, log.pass(t, d.store(t, client{}), request("k")))
		}
	})
}

// A server does the work of a login even if its client has hung up. If each call that gave up
// dialled again, a slow server would get logins faster than it can take them, and never recover.
func TestCallThatGivesUpLetsItsLoginFinish(t *testing.T) {
	on(t, servers, func(t *testing.T, d database) {
		var abandoned atomic.Int64
		accepting := make(chan struct{})
		store := d.store(t, client{conns: 1, dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
			select {
			case <-accepting:
			case <-ctx.Done():
				abandoned.Add(1)
			}
			return new(net.Dialer).DialContext(ctx, network, addr)
		}})
		for range 3 {
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			_, err := store.Record(ctx, "k")
			cancel()
			if !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("got %v, want the context's error", err)
			}
		}
		close(accepting)
		_, err := store.Record(t.Context(), "k")
		must(t, err)
		if n := abandoned.Load(); n > 0 {
			t.Errorf("%d logins were abandoned", n)
		}
	})
}

func TestSlowLoginOfANewProcessRunsNoFallback(t *testing.T) {
	on(t, servers, func(t *testing.T, d database) {
		store := d.store(t, client{dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
			if err := driver.Sleep(ctx, 2500*time.Millisecond); err != nil {
				return nil, &net.OpError{Op: "dial", Err: err}
			}
			return new(net.Dialer).DialContext(ctx, network, addr)
		}})
		hold, err := newManager(t, store).Acquire(t.Context(), lock.Call{Key: "k", Lease: lock.Watchdog, Fallback: true})
		if err == nil {
			hold.Release(nil)
		}
		if !errors.Is(err, lock.ErrUnavailable) {
			t.Errorf("got error %v, want ErrUnavailable and no fallback", err)
		}
	})
}
