// This is a service of the last release. It makes an idempotent call for each line of
// JSON on its input, and answers with one. Its arguments are "redis" and an address,
// or "pgx" and a DSN.
package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"log"
	"math/big"
	"os"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/runtime/sqlstore"
)

// These types have twins in released_test.go.
type (
	order struct {
		ID     int
		Amount *big.Float
	}
	request struct {
		Key, End    string
		Wait        time.Duration
		SetID, Slow bool
	}
	answer struct {
		Ran     bool
		Receipt string
		ID      int
		Err     string
	}
)

func main() {
	var store driver.Store
	if os.Args[1] == "redis" {
		store = redisstore.New(redis.NewClient(&redis.Options{Addr: os.Args[2]}))
	} else {
		db, err := sql.Open(os.Args[1], os.Args[2])
		if err != nil {
			log.Fatal(err)
		}
		store = sqlstore.New(db, sqlstore.Postgres)
	}
	locks, in, out := lock.NewManager(store), json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var r request
		if in.Decode(&r) != nil {
			return
		}
		var a answer
		o := &order{Amount: big.NewFloat(10.5)}
		err := idempotency.Do(context.Background(), locks, idempotency.Call{
			Lock: lock.Call{Name: "Orders.Pay", Key: "order:" + r.Key, Wait: r.Wait, Lease: lock.Watchdog},
			Key:  "pay:" + r.Key, Keep: time.Hour, Same: []any{o}, Arguments: []any{o}, Results: []any{&a.Receipt},
		}, func(context.Context) error {
			a.Ran, a.Receipt = true, "old"
			if r.SetID {
				o.ID = 7
			}
			if r.Slow { // say that the body has started, and wait for a line
				_ = out.Encode(a)
				_ = in.Decode(new(request))
			}
			return map[string]error{"error": errors.New("declined"), "timeout": context.DeadlineExceeded}[r.End]
		})
		a.ID = o.ID
		if e, ok := errors.AsType[*lock.Error](err); ok {
			err = e.Kind
		}
		if err != nil {
			a.Err = err.Error()
		}
		_ = out.Encode(a)
	}
}
