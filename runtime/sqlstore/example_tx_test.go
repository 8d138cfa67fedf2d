//go:build go1.26

package sqlstore_test

import (
	"context"
	"database/sql"
	"log"
	"os"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/sqlstore"
)

// The output is not checked, since this module requires no database driver.
func ExampleStore_DB() {
	ctx := context.Background()
	pool, err := sql.Open("pgx", os.Getenv("DATABASE_URL")) // import the driver yourself
	if err != nil {
		panic(err)
	}
	defer pool.Close()

	store := sqlstore.New(pool, sqlstore.Postgres)
	locks := lock.NewManager(store, lock.WithTransactions(store))
	db := store.DB() // give this to GORM, sqlx, ent or your own code, in place of pool

	err = locks.Do(ctx, "order:1001", func(ctx context.Context) error {
		sqlstore.AfterCommit(ctx, func(context.Context) { log.Print("order 1001 is paid") })
		_, err := db.ExecContext(ctx, "UPDATE orders SET paid = true WHERE id = $1", 1001)
		return err
	}, lock.InTransaction()) // or tx=true in a directive
	if err != nil {
		panic(err)
	}
}
