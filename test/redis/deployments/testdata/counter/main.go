// Counter adds to a number in Redis under a lock, and checks under a read lock that
// the number stands still. It goes on until its input ends, and prints what it added.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/redisstore"
)

func main() {
	client := redis.NewClient(&redis.Options{Addr: os.Args[1]})
	locks := lock.NewManager(redisstore.New(client, redisstore.WithEvictionRisk()))
	var ended atomic.Bool
	go func() {
		_, _ = io.ReadAll(os.Stdin)
		ended.Store(true)
	}()
	added := 0
	for ctx := context.Background(); !ended.Load(); added++ {
		err := errors.Join(locks.Do(ctx, "counter", func(ctx context.Context) error {
			n, _ := client.Get(ctx, "n").Int()
			time.Sleep(time.Millisecond)
			return errors.Join(client.Set(ctx, "n", n+1, 0).Err(), client.Incr(ctx, "released").Err())
		}, lock.Wait(time.Minute)), locks.Do(ctx, "counter", func(ctx context.Context) error {
			before := client.Get(ctx, "n").Val()
			time.Sleep(time.Millisecond)
			if client.Get(ctx, "n").Val() != before {
				return errors.New("a writer ran beside a reader")
			}
			return nil
		}, lock.Shared(), lock.Wait(time.Minute)))
		if err != nil {
			log.Fatal(err)
		}
	}
	fmt.Print(added)
}
