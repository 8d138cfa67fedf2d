package redisstore_test

import (
	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/redisstore"
)

// This example has no output to check, since a lock would need a running Redis.
func ExampleNew() {
	rdb := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	defer rdb.Close()

	locks := lock.NewManager(redisstore.New(rdb))
	defer locks.Close()
}
