package sql_test

import (
	"context"
	"crypto/tls"
	"database/sql"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/sqlstore"
	"github.com/lockgen/lockgen/runtime/storetest"
)

func TestConformance(t *testing.T) {
	suite := func(t *testing.T, dialect sqlstore.Dialect) {
		emptyDatabase(t, dialect) // skips the suite if the server is missing
		storetest.Run(t, storetest.Harness{
			InProcess:  dialect == sqlstore.SQLite,
			NewBackend: func(t *testing.T) storetest.Backend { return newDatabase(t, dialect).backend(t) },
		})
	}
	side(t, servers, suite)
	// SQLite works inside this process, and under the race detector would make the others late.
	side(t, []sqlstore.Dialect{sqlstore.SQLite}, suite)
}

func TestStarvedProcess(t *testing.T) {
	side(t, []sqlstore.Dialect{sqlstore.Postgres}, func(t *testing.T, dialect sqlstore.Dialect) {
		storetest.RunStarved(t, storetest.Harness{
			NewBackend: func(t *testing.T) storetest.Backend { return newDatabase(t, dialect).backend(t) },
		})
	})
}

// fill takes every free connection of a pool, until the function it returns is called.
func fill(tb testing.TB, db *sql.DB) (empty func()) {
	var conns []*sql.Conn
	for stats := db.Stats(); stats.InUse < stats.MaxOpenConnections; stats = db.Stats() {
		conn, err := db.Conn(tb.Context())
		must(tb, err)
		conns = append(conns, conn)
	}
	return func() {
		for _, conn := range conns {
			must(tb, conn.Close())
		}
	}
}

func (d database) misconfigured(t *testing.T) (all []storetest.Misconfiguration) {
	add := func(name, fix, old, replacement, settings string) {
		wrong := database{d.dialect, strings.Replace(d.dsn, old, replacement, 1)}
		all = append(all, storetest.Misconfiguration{Name: name, Fix: fix, Open: func(t *testing.T, c storetest.Client) driver.Store {
			return wrong.store(t, client{dial: c.Dial, settings: settings})
		}})
	}
	const check = "check the data source"
	switch {
	case d.dialect == sqlstore.SQLite:
		add("a read-only file", check, "", "", "mode=ro")
		add("a missing folder", check, "locks.db", "missing/locks.db", "")
	case d.dialect == sqlstore.MySQL:
		add("a wrong password", check, "root@", "root:wrong@", "")
		add("a missing database", check, "/test_", "/missing_", "")
		add("a read-only session", "primary", "", "", mysqlReadOnly())
	case pgbouncer == "":
		untrusted := httptest.NewUnstartedServer(nil)
		untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
		untrusted.TLS = &tls.Config{NextProtos: []string{"postgresql"}}
		untrusted.StartTLS()
		t.Cleanup(untrusted.Close)
		add("a certificate that does not verify", "trusted roots", d.dsn,
			"postgres://postgres@"+untrusted.Listener.Addr().String()+"/postgres?sslmode=verify-full", "sslnegotiation=direct")
		add("an unknown user", check, "postgres@", "stranger@", "")
		add("a missing database", check, "/postgres?", "/missing?", "")
		add("a server without TLS", check, "sslmode=disable", "sslmode=require", "")
		add("a read-only session", "primary", "", "", "default_transaction_read_only=on")
	}
	return all
}

func (d database) backend(t *testing.T) storetest.Backend {
	db := d.patient(t)
	store := sqlstore.New(db, d.dialect)
	var pools sync.Map
	return storetest.Backend{
		Open: func(t *testing.T, c storetest.Client) driver.Store {
			pool := d.open(t, client{dial: c.Dial, conns: 8})
			store := sqlstore.New(pool, d.dialect)
			pools.Store(store, pool)
			return store
		},
		FillPool: func(t *testing.T, store driver.Store) func() {
			pool, _ := pools.Load(store)
			return fill(t, pool.(*sql.DB))
		},
		Misconfigured: d.misconfigured(t),
		Leftovers: func(ctx context.Context) (left []string, err error) {
			rows, err := db.QueryContext(ctx, "SELECT lock_key FROM lockgen_locks WHERE length(id) > 1")
			if err != nil {
				return nil, err
			}
			defer rows.Close()
			for rows.Next() {
				var key string
				if err := rows.Scan(&key); err != nil {
					return nil, err
				}
				state, err := store.Lock(ctx, key)
				if err != nil {
					return nil, err
				}
				if len(state.Holders)+state.Waiters > 0 {
					left = append(left, fmt.Sprintf("%+v", state))
				}
			}
			return left, rows.Err()
		},
	}
}

func TestRecords(t *testing.T) {
	side(t, allDialects, func(t *testing.T, dialect sqlstore.Dialect) {
		d := newDatabase(t, dialect)
		records := d.store(t, client{conns: 8})
		locks := records
		if d.dialect == sqlstore.SQLite { // the suite opens transactions
			locks = newDatabase(t, d.dialect).store(t, client{})
		}
		storetest.RunRecords(t, func(*testing.T) (driver.Store, driver.Records) { return locks, records })
	})
}
