// This program runs the last release's SQL store. Its arguments are the driver, the
// dialect and the data source. It answers each line of its input with one line.
package main

import (
	"bufio"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/sqlstore"
)

func main() {
	ctx := context.Background()
	db, err := sql.Open(os.Args[1], os.Args[3])
	if err != nil {
		log.Fatal(err)
	}
	store := sqlstore.New(db, sqlstore.Dialect(os.Args[2]))
	claims := make(map[string]driver.Claim)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var answer any = "ok"
		command, key, _ := strings.Cut(lines.Text(), " ")
		switch command {
		case "migrate":
			err = store.Migrate(ctx)
		case "take", "try", "read":
			req := driver.Request{Key: key, Name: "released", Lease: time.Minute, Deadline: time.Now().Add(20 * time.Second)}
			if command == "try" {
				req.Deadline = time.Now().Add(100 * time.Millisecond)
			}
			if command == "read" {
				req.Mode = driver.Read
			}
			var grant driver.Grant
			claims[key] = store.Claim(req)
			grant, err = claims[key].Acquire(ctx)
			answer = grant.Token
		case "release":
			err = claims[key].Release(ctx)
		case "store":
			next := driver.Record{Key: key, Revision: driver.Revision{Attempt: "a", State: driver.Succeeded}, Result: []byte("old")}
			next, err = store.SwapRecord(ctx, driver.Revision{}, next, time.Hour)
			answer = string(next.Result)
		}
		switch {
		case errors.Is(err, driver.ErrBusy):
			answer = "busy"
		case err != nil:
			answer = err
		}
		fmt.Println(answer)
	}
}
