package sqlstore_test

import (
	"context"
	"database/sql"
	"log"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/sqlstore"
)

// The output is not checked, since this module requires no database driver.
func ExampleNew() {
	ctx := context.Background()
	db, err := sql.Open("pgx", "postgres://localhost/shop") // import the driver yourself
	if err != nil {
		log.Fatal(err)
	}
	store := sqlstore.New(db, sqlstore.Postgres) // or sqlstore.MySQL, sqlstore.SQLite
	if err := store.Migrate(ctx); err != nil {
		log.Fatal(err)
	}
	locks := lock.NewManager(store, lock.WithTransactions(store))

	err = locks.Do(ctx, "order:1001", func(ctx context.Context) error {
		_, err := sqlstore.Tx(ctx).ExecContext(ctx, "INSERT INTO payments VALUES ('1001')")
		return err
	}, lock.InTransaction()) // or tx=true in a directive
	log.Print(err)
}
