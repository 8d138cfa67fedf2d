// Package redis holds the code of docs/redis.md and docs/redisson.md.
package redis

import (
	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/redisstore"
)

// WithSentinel keeps locks on whichever server the sentinels name.
func WithSentinel() *lock.Manager {
	rdb := redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName:    "locks",
		SentinelAddrs: []string{"s1:26379", "s2:26379", "s3:26379"},
	})
	locks := lock.NewManager(redisstore.New(rdb))
	return locks
}

// BesideJava shares keys with services that use Redisson.
func BesideJava(rdb redis.UniversalClient) *lock.Manager {
	locks := lock.NewManager(redisstore.New(rdb, redisstore.WithRedisson()))
	return locks
}
