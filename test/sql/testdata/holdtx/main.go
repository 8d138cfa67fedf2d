// Holdtx keeps a transaction open until its input ends. Its arguments are the
// driver, the dialect, the data source, "read" or "write", and the key. It prints
// "held", or why not.
package main

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"os"
	"time"

	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/sqlstore"
)

func main() {
	db, err := sql.Open(os.Args[1], os.Args[3])
	if err != nil {
		panic(err)
	}
	req := driver.TxRequest{Keys: os.Args[5:], Deadline: time.Now()}
	if os.Args[4] == "read" {
		req.Mode = driver.Read
	}
	err = sqlstore.New(db, sqlstore.Dialect(os.Args[2])).Transact(context.Background(), req, func(context.Context) error {
		fmt.Println("held")
		_, err := io.Copy(io.Discard, os.Stdin)
		return err
	})
	if err != nil {
		fmt.Println(err)
	}
}
