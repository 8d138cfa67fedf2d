package bench

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidislock"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/test/testserver"
)

// heldLease is rueidislock's default, the one Go peer with a watchdog.
const heldLease = 5 * time.Second

// A holder takes a key and keeps it after it returns. A wrapper cannot, as its
// caller's goroutine stays in the body, and would hide the lock's own cost.
type holder func(ctx context.Context, key string) (release func() error, err error)

// BenchmarkHeld is workload E, at its size and at ten times that.
func BenchmarkHeld(b *testing.B) {
	server := testserver.StartRedis(b, testserver.RedisConfig("slowlog-log-slower-than 100", "slowlog-max-len 100000"))
	admin := server.Client(b)

	locks := lock.NewManager(redisstore.New(server.Client(b)), lock.WithWatchdogLease(heldLease))
	ours := func(ctx context.Context, key string) (func() error, error) {
		hold, err := locks.Acquire(ctx, lock.Call{Name: "service.run", Key: key, Wait: lock.Forever, Lease: lock.Watchdog})
		return func() (err error) { hold.Release(&err); return err }, err
	}
	locker, err := rueidislock.NewLocker(rueidislock.LockerOption{
		ClientOption: rueidis.ClientOption{InitAddress: []string{server.Addr}},
		KeyMajority:  1, NoLoopTracking: true, KeyValidity: heldLease,
	})
	check(b, err)
	defer locker.Close()
	theirs := func(ctx context.Context, key string) (func() error, error) {
		_, release, err := locker.WithContext(ctx, key)
		return func() error { release(); return nil }, err
	}

	fmt.Print("\nE: locks held under a 5 s lease\n\n| | locks | goroutines | commands/s | bytes a lock | to take all, ms | p99 script, ms | longest, ms |\n|---|--:|--:|--:|--:|--:|--:|--:|\n")
	holdMany(b, admin, "lockgen", ours, 10_000)
	holdMany(b, admin, "lockgen", ours, 100_000)
	holdMany(b, admin, "rueidislock, tuned", theirs, 10_000)
	fmt.Print("\ntargets at 10000: no goroutine a lock, 100 commands/s, 1024 bytes a lock\n\n")
}

func holdMany(b *testing.B, admin *redis.Client, name string, hold holder, n int) {
	// Connections and their buffers are no cost of a lock.
	sideBySide(1000, func(i int) {
		if release, err := hold(context.Background(), "warm:"+strconv.Itoa(i)); err != nil || release() != nil {
			b.Error("warming up:", err)
		}
	})
	check(b, admin.SlowLogReset(b.Context()).Err())
	releases := make([]func() error, n)
	goroutines, bytes, began := runtime.NumGoroutine(), memoryInUse(), time.Now()
	sideBySide(n, func(i int) {
		var err error
		if releases[i], err = hold(context.Background(), "bench:"+strconv.Itoa(i)); err != nil {
			b.Error(err)
		}
	})
	took := time.Since(began)

	before := scriptCalls(b, admin)
	time.Sleep(2 * heldLease)
	rate := (scriptCalls(b, admin) - before) / (2 * heldLease).Seconds()
	time.Sleep(heldLease / 6) // between two rounds of renewals
	goroutines, bytes = runtime.NumGoroutine()-goroutines, memoryInUse()-bytes

	sideBySide(n, func(i int) {
		if err := releases[i](); err != nil {
			b.Error(err)
		}
	})
	p99, longest := slowScripts(b, admin)
	fmt.Printf("| %s | %d | %d | %s | %d | %d | %s | %s |\n", name, n, max(goroutines, 0), number(rate), bytes/n, took.Milliseconds(), number(p99), number(longest))
}

// BenchmarkWaiters has many callers wait for one key, and then lets them through.
func BenchmarkWaiters(b *testing.B) {
	server := testserver.StartRedis(b, testserver.RedisConfig("slowlog-log-slower-than 10", "slowlog-max-len 100000"))
	admin := server.Client(b)
	fmt.Print("\nWaiters on one key\n\n| waiters | where they queue | commands/s | bytes a waiter | to serve all, ms | p99 script, ms | longest, ms |\n|--:|---|--:|--:|--:|--:|--:|\n")
	for _, n := range []int{1000, 10_000} {
		waitMany(b, admin, "in 10 processes", n, 10)
	}
	for _, n := range []int{1000, 10_000} {
		waitMany(b, admin, "each in Redis", n, n)
	}
	fmt.Println()
}

func waitMany(b *testing.B, admin *redis.Client, where string, n, managers int) {
	// A manager has one place in Redis per key, whichever store it shares.
	var stores []*redisstore.Store
	for range 10 {
		client := redis.NewClient(&redis.Options{Addr: admin.Options().Addr})
		defer client.Close()
		stores = append(stores, redisstore.New(client))
	}
	var services []*lockedService
	for i := range managers {
		services = append(services, newLockedService(&service{}, lock.NewManager(stores[i%len(stores)])))
	}

	check(b, admin.SlowLogReset(b.Context()).Err())
	var waiting sync.WaitGroup
	var rate float64
	var freed time.Time
	bytes, served := memoryInUse(), 0
	check(b, services[0].run(b.Context(), "hot", func(context.Context) {
		for i := range n {
			waiting.Go(func() {
				if err := services[i%managers].run(b.Context(), "hot", func(context.Context) { served++ }); err != nil {
					b.Error(err)
				}
			})
		}
		time.Sleep(time.Second)
		before := scriptCalls(b, admin)
		time.Sleep(2 * time.Second)
		rate, bytes, freed = (scriptCalls(b, admin)-before)/2, memoryInUse()-bytes, time.Now()
	}))
	waiting.Wait()
	took := time.Since(freed)
	if served != n {
		b.Errorf("%d bodies of %d counted", served, n)
	}
	p99, longest := slowScripts(b, admin)
	fmt.Printf("| %d | %s | %s | %d | %d | %s | %s |\n", n, where, number(rate), bytes/n, took.Milliseconds(), number(p99), number(longest))
}

func sideBySide(n int, do func(i int)) {
	const workers = 256
	var running sync.WaitGroup
	for w := range workers {
		running.Go(func() {
			for i := w; i < n; i += workers {
				do(i)
			}
		})
	}
	running.Wait()
}

// memoryInUse counts live objects and goroutines' stacks.
func memoryInUse() int {
	runtime.GC()
	runtime.GC() // empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc + stats.StackInuse)
}

func scriptCalls(tb testing.TB, admin *redis.Client) float64 {
	stats := admin.InfoMap(tb.Context(), "commandstats").Item("Commandstats", "cmdstat_evalsha")
	calls, _, _ := strings.Cut(strings.TrimPrefix(stats, "calls="), ",")
	n, err := strconv.ParseFloat(calls, 64)
	check(tb, err)
	return n
}

// slowScripts reads the slow log, in ms. It is wall time, so the longest
// includes any time for which Redis was off the CPU.
func slowScripts(tb testing.TB, admin *redis.Client) (p99, longest float64) {
	entries, err := admin.SlowLogGet(tb.Context(), -1).Result()
	check(tb, err)
	var times []time.Duration
	for _, entry := range entries {
		if strings.HasPrefix(strings.ToLower(entry.Args[0]), "eval") {
			times = append(times, entry.Duration)
		}
	}
	return percentile(times, 99) / 1000, percentile(times, 100) / 1000
}
