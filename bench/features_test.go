package bench

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bsm/redislock"
	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/test/testserver"
)

// far is the round trip that the proxy adds.
const far = time.Millisecond

// BenchmarkFeatures times lists, records, readers and a cluster on Redis, each
// beside what a user would write instead. Run it with -benchtime=1x.
func BenchmarkFeatures(b *testing.B) {
	addr := testserver.StartRedis(b).Addr
	lists := func(w workload, ratio float64, pick func(*user) []int) {
		compare(b, w, addr, ratio, onLockgen("lockgen", lockKeys(pick)), redislockKeys(pick))
	}
	lists(workload{"List10", "a list of 10 free keys, far", 1, 1, false, 0, far}, 0.9, firstKeys(10))
	lists(workload{"List100", "a list of 100 free keys, far", 1, 1, false, 0, far}, 0.8, firstKeys(100))
	lists(workload{"Transfers", "2 of 100 keys, 4 instances of 16 callers, 1 ms body, far", 4, 16, false, time.Millisecond, far}, 1.2, twoOf(100))
	lists(workload{"Zipf", "Zipf over 10,000 keys, 4 instances of 32 callers, 1 ms body, far", 4, 32, false, time.Millisecond, far}, 2, zipf)

	readOneKey := func(ctx context.Context, s *lockedService, _ *user) error { return s.read(ctx, "hot") }
	ownKey := lockKeys(func(u *user) []int { return []int{u.number} })
	writers := onLockgen("lockgen, writers on distinct keys", ownKey)
	writers.peer = true
	compare(b, workload{"Readers", "256 readers of one key", 1, 256, false, 0, 0}, addr, 2, onLockgen("lockgen", readOneKey), writers)

	durable := testserver.StartRedis(b, testserver.RedisConfig("appendonly yes")).Addr
	compare(b, workload{"FirstRun", "an idempotent first run with a key, far", 1, 1, false, 0, far}, durable, 0.85,
		onLockgen("lockgen", payOnce), recordByHand(tuned))
	compare(b, workload{"FirstRuns", "an idempotent first run with a key, 256 callers", 1, 256, false, 0, 0}, durable, 0.6,
		onLockgen("lockgen", payOnce), recordByHand(pipelined))

	cluster := testserver.StartCluster(b).Addrs()
	compare(b, workload{"Cluster", "256 distinct keys on a cluster of three", 1, 256, false, 0, 0}, "", 1,
		throughput("lockgen", false, func(testing.TB, string) client {
			return lockgenClient(redis.NewClusterClient(&redis.ClusterOptions{Addrs: cluster}), ownKey)
		}),
		throughput("redislock, pipelined", true, func(tb testing.TB, _ string) client {
			rdb := redis.NewClusterClient(&redis.ClusterOptions{Addrs: cluster, PoolSize: 256})
			pipeline, err := rdb.AutoPipeline()
			check(tb, err)
			return client{obtain(pipeline, func(u *user) []int { return []int{u.number} }), func() { _ = rdb.Close() }}
		}))
}

func firstKeys(n int) func(*user) []int {
	keys := make([]int, n)
	for i := range keys {
		keys[i] = i
	}
	return func(*user) []int { return keys }
}

func twoOf(n int) func(*user) []int {
	return func(u *user) []int {
		from := u.random.IntN(n)
		return []int{from, (from + 1 + u.random.IntN(n-1)) % n}
	}
}

func zipf(u *user) []int { return []int{int(rand.NewZipf(u.random, 1.1, 1, maxKeys-1).Uint64())} }

func keyNames(prefix string, keys []int) []string {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = prefix + strconv.Itoa(key)
	}
	return names
}

// A serviceCall goes through the generated wrapper.
type serviceCall func(context.Context, *lockedService, *user) error

func onLockgen(name string, call serviceCall) contender {
	return throughput(name, false, func(_ testing.TB, addr string) client {
		return lockgenClient(redis.NewClient(&redis.Options{Addr: addr}), call)
	})
}

func lockgenClient(rdb redis.UniversalClient, call serviceCall) client {
	return serviceClient(lock.NewManager(redisstore.New(rdb)), call, func() { _ = rdb.Close() })
}

func serviceClient(locks *lock.Manager, call serviceCall, closeStore func()) client {
	s := newLockedService(&service{}, locks)
	return client{func(ctx context.Context, u *user) error { return call(ctx, s, u) }, func() {
		_ = locks.Shutdown(context.Background())
		closeStore()
	}}
}

func lockKeys(pick func(*user) []int) serviceCall {
	return func(ctx context.Context, s *lockedService, u *user) error {
		keys := pick(u)
		body := func(context.Context) { u.hold(keys...) }
		if len(keys) == 1 {
			return s.run(ctx, strconv.Itoa(keys[0]), body)
		}
		return s.runAll(ctx, keyNames("", keys), body)
	}
}

func redislockKeys(pick func(*user) []int) contender {
	return throughput("redislock, tuned", true, func(tb testing.TB, addr string) client {
		rdb, closeClient := tuned.client(tb, addr)
		return client{obtain(rdb, pick), closeClient}
	})
}

func obtain(rdb redislock.RedisClient, pick func(*user) []int) func(context.Context, *user) error {
	locks, opts := redislock.New(rdb), &redislock.Options{RetryStrategy: quickRetry{}}
	return func(ctx context.Context, u *user) error {
		keys := pick(u)
		held, err := locks.ObtainMulti(ctx, keyNames("bench:", keys), 30*time.Second, opts)
		if err != nil {
			return err
		}
		u.hold(keys...)
		return held.Release(ctx)
	}
}

var requests atomic.Int64

func newRequestID() string { return strconv.FormatInt(requests.Add(1), 10) }

func payOnce(ctx context.Context, s *lockedService, u *user) error {
	_, err := s.pay(ctx, strconv.Itoa(u.number), newRequestID(), 1250)
	return err
}

// recordByHand marks a request, and then stores its result. It takes no lock.
func recordByHand(t tuning) contender {
	return throughput("SET NX GET, SET", true, func(tb testing.TB, addr string) client {
		rdb, closeClient := t.client(tb, addr)
		return client{func(ctx context.Context, _ *user) error {
			id := newRequestID()
			err := rdb.SetArgs(ctx, "pay:"+id, "running", redis.SetArgs{Mode: "NX", Get: true, TTL: time.Hour}).Err()
			if !errors.Is(err, redis.Nil) {
				return errors.Join(errors.New("the request is not new"), err)
			}
			result, _ := json.Marshal(receipt{ID: id, Cents: 1250})
			return rdb.Set(ctx, "pay:"+id, result, time.Hour).Err()
		}, closeClient}
	})
}
