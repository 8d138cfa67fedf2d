//go:build go1.26

package pgxstore_test

import (
	"context"
	"log"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/pgxstore"
)

// This example needs a PostgreSQL server, so it is compiled and has no output to check.
func Example() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		panic(err)
	}
	defer pool.Close()

	store := pgxstore.New(pool)
	if err := store.Migrate(ctx); err != nil {
		panic(err)
	}
	locks := lock.NewManager(store, lock.WithTransactions(store))
	defer locks.Close()
	db := store.DB() // give this to sqlc's New, in place of pool

	err = locks.Do(ctx, "order:1001", func(ctx context.Context) error {
		pgxstore.AfterCommit(ctx, func(context.Context) { log.Print("order 1001 is paid") })
		_, err := db.Exec(ctx, "UPDATE orders SET paid = true WHERE id = $1", 1001)
		return err
	}, lock.InTransaction())
	if err != nil {
		panic(err)
	}
}
