package bench

import (
	"context"
	"crypto/rand"
	"strconv"
	"testing"
	"time"

	"github.com/bsm/redislock"
	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/test/testserver"
)

// BenchmarkTickets issues a ticket and spends it under a lock, beside SET, and then
// GETDEL under redislock. Run it with -benchtime=1x.
func BenchmarkTickets(b *testing.B) {
	addr := testserver.StartRedis(b, testserver.RedisConfig("appendonly yes")).Addr
	ours := throughput("lockgen", false, func(_ testing.TB, addr string) client {
		rdb := redis.NewClient(&redis.Options{Addr: addr})
		locks := lock.NewManager(redisstore.New(rdb))
		return serviceClient(locks, func(ctx context.Context, s *lockedService, u *user) error {
			ticket, err := idempotency.Issue(ctx, locks, time.Hour)
			if err != nil {
				return err
			}
			return s.submit(ctx, strconv.Itoa(u.number), ticket)
		}, func() { _ = rdb.Close() })
	})
	compare(b, workload{"One", "a ticket, issued and spent under a lock, far", 1, 1, false, 0, far}, addr, 1, ours, ticketByHand(tuned))
	compare(b, workload{"Many", "a ticket, issued and spent under a lock, 256 callers", 1, 256, false, 0, 0}, addr, 1, ours, ticketByHand(pipelined))
}

func ticketByHand(t tuning) contender {
	return throughput("SET, redislock, GETDEL", true, func(tb testing.TB, addr string) client {
		rdb, closeClient := t.client(tb, addr)
		locks := redislock.New(rdb)
		return client{func(ctx context.Context, u *user) error {
			ticket := "ticket:" + rand.Text()
			if err := rdb.Set(ctx, ticket, 1, time.Hour).Err(); err != nil {
				return err
			}
			held, err := locks.Obtain(ctx, "bench:"+strconv.Itoa(u.number), 30*time.Second, nil)
			if err != nil {
				return err
			}
			if err := rdb.GetDel(ctx, ticket).Err(); err != nil {
				return err
			}
			return held.Release(ctx)
		}, closeClient}
	})
}
