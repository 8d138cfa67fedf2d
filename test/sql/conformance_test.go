package sql_test

import (
	"context"
	"fmt"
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

func (d database) backend(t *testing.T) storetest.Backend {
	db := d.patient(t)
	store := sqlstore.New(db, d.dialect)
	return storetest.Backend{
		Open: func(t *testing.T, c storetest.Client) driver.Store { return d.store(t, client{dial: c.Dial, conns: 8}) },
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
