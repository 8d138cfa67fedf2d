// Package shopdb has the database and the check that the tests of the data layers share.
package shopdb

import (
	"context"
	"database/sql"
	"errors"
	"testing"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/test/testserver"
)

// A Database is on a PostgreSQL server of its own, and has the open order 7.
type Database struct {
	DSN  string
	Pool *sql.DB
}

// Start returns a database that lasts until the end of the test.
func Start(t *testing.T) Database {
	t.Helper()
	dsn := testserver.StartPostgres(t).NewDatabase(t)
	pool, err := sql.Open("pgx", dsn)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = pool.Close() })
	_, err = pool.ExecContext(t.Context(), `
		CREATE TABLE orders (id text PRIMARY KEY, paid boolean NOT NULL);
		CREATE TABLE payments (order_id text NOT NULL);
		INSERT INTO orders VALUES ('7', false)`)
	if err != nil {
		t.Fatal(err)
	}
	return Database{dsn, pool}
}

// CheckPay checks that pay takes the order's key, and writes in one transaction.
// For a paid order, pay must write a payment and then fail with errNotOpen.
func (d Database) CheckPay(t *testing.T, locks *lock.Manager, pay func(ctx context.Context, id string) error, errNotOpen error) {
	t.Helper()
	expect := func(step string, err, want error, wantPayments int) {
		t.Helper()
		var payments int
		if err := d.Pool.QueryRowContext(t.Context(), "SELECT count(*) FROM payments").Scan(&payments); err != nil {
			t.Fatal(err)
		}
		if !errors.Is(err, want) || payments != wantPayments {
			t.Errorf("%s: got %v and %d payments, want %v and %d", step, err, payments, want, wantPayments)
		}
	}

	// pay is not given the holder's context, so it cannot re-enter.
	err := locks.Do(t.Context(), "order:7", func(context.Context) error { return pay(t.Context(), "7") })
	expect("a held key", err, lock.ErrBusy, 0)
	expect("a free key", pay(t.Context(), "7"), nil, 1)
	expect("a rollback", pay(t.Context(), "7"), errNotOpen, 1)
}
