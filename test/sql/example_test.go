package sql_test

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/memstore"
	"github.com/lockgen/lockgen/runtime/sqlstore"
)

// A SQLite file gives locks between processes with no server.
func Example_sqlite() {
	ctx := context.Background()
	path, remove := temporaryFile()
	defer remove()

	db, err := sql.Open("sqlite", path) // or "pgx", "mysql": import the driver yourself
	if err != nil {
		panic(err)
	}
	defer db.Close()

	store := sqlstore.New(db, sqlstore.SQLite) // or sqlstore.Postgres, sqlstore.MySQL
	if err := store.Migrate(ctx); err != nil {
		panic(err)
	}
	locks := lock.NewManager(store)
	defer locks.Close()

	err = locks.Do(ctx, "order:1001", func(ctx context.Context) error {
		state, err := store.Lock(ctx, "order:1001")
		fmt.Println("holders:", len(state.Holders))
		return err
	})
	fmt.Println("error:", err)
	// Output:
	// holders: 1
	// error: <nil>
}

func Example_transaction() {
	ctx := context.Background()
	path, remove := temporaryFile()
	defer remove()
	db, err := sql.Open("sqlite", path)
	if err != nil {
		panic(err)
	}
	defer db.Close()
	store := sqlstore.New(db, sqlstore.SQLite)
	if err := store.Migrate(ctx); err != nil {
		panic(err)
	}
	if _, err := db.ExecContext(ctx, "CREATE TABLE payments (order_id TEXT)"); err != nil {
		panic(err)
	}

	locks := lock.NewManager(memstore.New(), lock.WithTransactions(store), lock.WithRecords(store))
	defer locks.Close()

	err = locks.Do(ctx, "order:1001", func(ctx context.Context) error {
		_, err := sqlstore.Tx(ctx).ExecContext(ctx, "INSERT INTO payments VALUES ('1001')")
		return err
	}, lock.InTransaction()) // or tx=true in a directive
	if err != nil {
		panic(err)
	}

	var payments int
	err = db.QueryRowContext(ctx, "SELECT count(*) FROM payments").Scan(&payments)
	fmt.Println(payments, err)
	// Output: 1 <nil>
}

func temporaryFile() (path string, remove func()) {
	folder, err := os.MkdirTemp("", "sqlstore")
	if err != nil {
		panic(err)
	}
	return filepath.Join(folder, "app.db"), func() { _ = os.RemoveAll(folder) }
}
