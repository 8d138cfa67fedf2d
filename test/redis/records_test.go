package redis_test

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/runtime/storetest"
	"github.com/lockgen/lockgen/runtime/storetest/faultnet"
	"github.com/lockgen/lockgen/test/testserver"
)

var recordsRedis = testserver.Share(func(tb testing.TB) *testserver.Redis {
	return testserver.StartRedis(tb, testserver.RedisConfig("appendonly yes"))
})

func runRecords(t *testing.T, client redis.UniversalClient) {
	storetest.RunRecords(t, func(*testing.T) (driver.Store, driver.Records) {
		store := redisstore.New(client, redisstore.WithPrefix(rand.Text()+":"))
		return store, store
	})
}

func TestRecords(t *testing.T) {
	t.Parallel()
	runRecords(t, recordsRedis(t).Client(t))
}

func TestRecordsOnAServerThatEvicts(t *testing.T) {
	t.Parallel()
	runRecords(t, testserver.StartRedis(t, testserver.RedisConfig("maxmemory 500mb", "maxmemory-policy volatile-lru")).Client(t))
}

func TestRecordsOnACluster(t *testing.T) {
	t.Parallel()
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: testserver.StartCluster(t).Addrs()})
	t.Cleanup(func() { _ = client.Close() })
	runRecords(t, client)
}

// A payer makes idempotent calls through a link that counts and drops requests.
type payer struct {
	*faultnet.Link
	locks *lock.Manager
	runs  int
}

func newPayer(tb testing.TB, server *testserver.Redis) *payer {
	p := &payer{Link: faultnet.NewLink()}
	client := redis.NewClient(&redis.Options{Addr: server.Addr, Dialer: p.Dial})
	tb.Cleanup(func() { _ = client.Close() })
	store := redisstore.New(client, redisstore.WithPrefix(rand.Text()+":"))
	p.locks = lock.NewManager(store, lock.WithLogger(slog.New(slog.DiscardHandler)))
	if err := p.pay(tb.Context(), "warm-up", orderLock); err != nil { // connects and loads the scripts
		tb.Fatal(err)
	}
	p.runs = 0
	return p
}

var orderLock = lock.Call{Name: "Pay", Key: "order:1", Wait: 10 * time.Second, Lease: lock.Watchdog}

func (p *payer) pay(ctx context.Context, id string, l lock.Call) error {
	var receipt string
	call := idempotency.Call{Lock: l, Key: "pay:" + id, Keep: time.Hour, Same: []any{id}, Results: []any{&receipt}}
	return idempotency.Do(ctx, p.locks, call, func(context.Context) error {
		p.runs++
		receipt = "receipt for " + id
		return nil
	})
}

func TestRecordsRoundTrips(t *testing.T) {
	t.Parallel()
	p := newPayer(t, recordsRedis(t))
	// The least of a few, since the store checks its server now and then.
	trips := func(l lock.Call, kind string) int {
		least := 100
		for i := range 3 {
			before := p.Requests()
			if err := p.pay(t.Context(), kind+strconv.Itoa(i), l); err != nil {
				t.Fatal(err)
			}
			least = min(least, p.Requests()-before)
		}
		return least
	}
	keyless, reading, fixed := orderLock, orderLock, orderLock
	keyless.Key, reading.Mode, fixed.Lease = "", lock.Read, time.Minute
	for _, c := range []struct {
		kind  string
		call  lock.Call
		first int
	}{
		{"keyed", orderLock, 2}, // look, lock and mark; store and unlock
		{"keyless", keyless, 2},
		{"reading", reading, 7}, // and a lock on the record
		{"fixed", fixed, 7},     // and one on the attempt
	} {
		first, replay := trips(c.call, c.kind), trips(c.call, c.kind)
		if first != c.first || replay != 1 {
			t.Errorf("a %s call took %d round trips and its replay %d, want %d and 1", c.kind, first, replay, c.first)
		}
	}
}

func TestRecordsSurviveAnyLostReply(t *testing.T) {
	t.Parallel()
	for reply := 1; reply <= 2; reply++ {
		p := newPayer(t, recordsRedis(t))
		p.DropReply(reply)
		err := errors.Join(p.pay(t.Context(), "1", orderLock), p.pay(t.Context(), "1", orderLock))
		if err != nil || p.runs != 1 || p.Armed() {
			t.Errorf("without reply %d: %d runs and error %v", reply, p.runs, err)
		}
	}
}

func TestRecordsCountOnlyOnceReplicated(t *testing.T) {
	t.Parallel()
	servers := testserver.StartReplicated(t, 1)
	records := redisstore.New(servers.Primary.Client(t))
	mark := driver.Record{Key: "pay:1", Revision: driver.Revision{Attempt: "a", State: driver.Processing}}

	servers.Replicas[0].Pause(t)
	for try := range 2 { // the second finds its record there already
		if _, err := records.SwapRecord(t.Context(), driver.Revision{}, mark, 0); err == nil {
			t.Errorf("try %d counted, though a failover would lose it", try)
		}
	}
	servers.Replicas[0].Resume(t)
}

func BenchmarkRecords(b *testing.B) {
	for _, c := range []struct {
		name string
		call func(ctx context.Context, p *payer, i int) error
	}{
		{"PlainLock", func(ctx context.Context, p *payer, _ int) error {
			return p.locks.Do(ctx, orderLock.Key, func(context.Context) error { return nil })
		}},
		{"FirstRun", func(ctx context.Context, p *payer, i int) error { return p.pay(ctx, strconv.Itoa(i), orderLock) }},
		{"Replay", func(ctx context.Context, p *payer, _ int) error { return p.pay(ctx, "warm-up", orderLock) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			p := newPayer(b, recordsRedis(b))
			before := p.Requests()
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if err := c.call(b.Context(), p, i); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(p.Requests()-before)/float64(b.N), "trips/op")
		})
	}
}

// Calls that arrive together share a script call, and each must get its own answer.
func TestRecordsInOneBatch(t *testing.T) {
	t.Parallel()
	const each = 20
	link := faultnet.NewLink()
	client := redis.NewClient(&redis.Options{Addr: recordsRedis(t).Addr, Dialer: link.Dial})
	t.Cleanup(func() { _ = client.Close() })
	store, ctx := redisstore.New(client, redisstore.WithPrefix(rand.Text()+":")), t.Context()
	begin := func(record, attempt string, keys ...string) (claims []driver.Claim, swap *driver.Swap) {
		for _, key := range keys {
			claims = append(claims, store.Claim(driver.Request{Key: key, Lease: time.Minute}))
		}
		swap = &driver.Swap{Next: driver.Record{Key: record, Revision: driver.Revision{Attempt: attempt, State: driver.Processing}}}
		var grants []driver.Grant
		err := driver.Retry(ctx, time.Time{}, driver.RetryLimit, func() (err error) { // as the manager does
			grants, err = store.AcquireAll(ctx, claims, swap)
			return err
		})
		if err != nil || (grants[len(keys)-1].Length > 0) != swap.Done() {
			t.Errorf("%s: grants %v beside the record %+v (%v)", attempt, grants, swap.Current, err)
		}
		return claims, swap
	}
	begin("old", "first", "held")
	link.SetRoundTrip(20 * time.Millisecond)

	var calls sync.WaitGroup
	var winners [each]atomic.Int32
	for i := range each {
		id := strconv.Itoa(i)
		calls.Go(func() {
			_, repeat := begin("old", "repeat"+id, "repeat"+id)
			if repeat.Current.Attempt != "first" {
				t.Errorf("a repeat finds %+v", repeat.Current)
			}
		})
		calls.Go(func() {
			_, blocked := begin("blocked"+id, "blocked"+id, "held")
			if blocked.Current.State != driver.Absent {
				t.Errorf("a call whose key is busy leaves %+v", blocked.Current)
			}
		})
		for _, twin := range []string{"a" + id, "b" + id} {
			calls.Go(func() {
				claims, swap := begin("new"+id, twin, twin+":1", twin+":2")
				if !swap.Done() {
					return
				}
				winners[i].Add(1)
				end := &driver.Swap{From: swap.Next.Revision, Next: swap.Next}
				end.Next.State, end.Next.Result = driver.Succeeded, []byte(twin)
				err := errors.Join(store.ReleaseAll(ctx, claims, end)...)
				if stored, _ := store.Record(ctx, "new"+id); err != nil || !end.Done() || string(stored.Result) != twin {
					t.Errorf("%s has stored %+v (%v)", twin, stored, err)
				}
			})
		}
	}
	calls.Wait()
	for i := range winners {
		if n := winners[i].Load(); n > 1 {
			t.Errorf("safety violation: request %d ran %d times", i, n)
		} else if n == 0 {
			t.Errorf("request %d never ran", i)
		}
	}
	for held, err := range store.AllLocks(ctx) {
		if err != nil || held.Key != "held" {
			t.Errorf("%q is still held (%v)", held.Key, err)
		}
	}
}
