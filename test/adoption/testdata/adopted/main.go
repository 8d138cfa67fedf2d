package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"runtime"

	"github.com/redis/go-redis/v9"

	_ "github.com/lockgen/lockgen/runtime/idempotency/protobuf"
	"github.com/lockgen/lockgen/runtime/lock"
	_ "github.com/lockgen/lockgen/runtime/lockhttp"
	_ "github.com/lockgen/lockgen/runtime/lockotel"
	_ "github.com/lockgen/lockgen/runtime/lockprom"
	"github.com/lockgen/lockgen/runtime/redisstore"
	_ "github.com/lockgen/lockgen/runtime/sqlstore"
)

//go:generate lockgen

type Orders struct{}

//lock:key="order:"+id wait=0 fail="busy"
func (*Orders) Create(ctx context.Context, id string, meanwhile func() error) error {
	return meanwhile()
}

func main() {
	ctx := context.Background()
	rdb := redis.NewClient(&redis.Options{Addr: os.Args[1]})
	one := NewLockedOrders(&Orders{}, lock.NewManager(redisstore.New(rdb)))
	another := NewLockedOrders(&Orders{}, lock.NewManager(redisstore.New(rdb)))
	err := one.Create(ctx, "1001", func() error {
		if len(rdb.Keys(ctx, "*order:1001").Val()) == 1 {
			fmt.Println(runtime.Version(), "order:1001 exists, and another process is told:", another.Create(ctx, "1001", nil))
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
}
