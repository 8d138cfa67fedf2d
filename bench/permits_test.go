package bench

import (
	"context"
	"crypto/rand"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/test/testserver"
)

const permits = 8 // as in the directive of service.limit

// BenchmarkPermits times permits= on Redis beside the usual semaphore in a sorted set.
// Run it with -benchtime=1x.
func BenchmarkPermits(b *testing.B) {
	addr := testserver.StartRedis(b, testserver.RedisConfig("appendonly yes")).Addr
	takePermit := func(ctx context.Context, s *lockedService, u *user) error {
		return s.limit(ctx, "pool", func(context.Context) { u.share(permits) })
	}
	for _, w := range []workload{
		{"Free", "a free permit, far", 1, 1, false, 0, far},
		{"Contended", "8 permits, 4 instances of 16 callers, 1 ms body, far", 4, 16, true, time.Millisecond, far},
	} {
		compare(b, w, addr, 1, onLockgen("lockgen", takePermit), semaphoreByHand())
	}
}

// share is a body that checks that at most limit run at once.
func (u *user) share(limit int32) {
	holders := u.inside[0].Add(1)
	if holders > limit {
		u.faults.Add(1)
	}
	u.sleeper.sleep(u.work)
	u.inside[0].Add(-1)
}

var joinSemaphore = redis.NewScript(`
local now = redis.call('TIME')[1]
redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, now - 30)
if redis.call('ZCARD', KEYS[1]) >= tonumber(ARGV[2]) then return 0 end
return redis.call('ZADD', KEYS[1], now, ARGV[1])`)

func semaphoreByHand() contender {
	return throughput("sorted set, retrying", true, func(tb testing.TB, addr string) client {
		rdb, closeClient := tuned.client(tb, addr)
		return client{func(ctx context.Context, u *user) error {
			for owner := rand.Text(); ; time.Sleep(quickRetry{}.NextBackoff()) {
				joined, err := joinSemaphore.Run(ctx, rdb, []string{"pool"}, owner, permits).Bool()
				if err != nil {
					return err
				}
				if joined {
					u.share(permits)
					return rdb.ZRem(ctx, "pool", owner).Err()
				}
			}
		}, closeClient}
	})
}
