package gorm

import (
	"testing"

	"github.com/lockgen/lockgen/examples/frameworks/internal/shopdb"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/sqlstore"
)

func TestTheLockAndTheTransactionApply(t *testing.T) {
	database := shopdb.Start(t)
	store := sqlstore.New(database.Pool, sqlstore.Postgres)
	if err := store.Migrate(t.Context()); err != nil {
		t.Fatal(err)
	}
	locks := lock.NewManager(store, lock.WithTransactions(store))
	defer locks.Close()
	orders, err := NewOrders(store, locks)
	if err != nil {
		t.Fatal(err)
	}
	database.CheckPay(t, locks, orders.Pay, ErrNotOpen)
}
