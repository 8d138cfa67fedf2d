package sqlc

import (
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lockgen/lockgen/examples/frameworks/internal/shopdb"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/pgxstore"
)

func TestTheLockAndTheTransactionApply(t *testing.T) {
	database := shopdb.Start(t)
	pool, err := pgxpool.New(t.Context(), database.DSN)
	if err != nil {
		t.Fatal(err)
	}
	defer pool.Close()
	store := pgxstore.New(pool)
	defer store.Close()
	if err := store.Migrate(t.Context()); err != nil {
		t.Fatal(err)
	}
	locks := lock.NewManager(store, lock.WithTransactions(store))
	defer locks.Close()
	database.CheckPay(t, locks, NewOrders(store, locks).Pay, ErrNotOpen)
}
