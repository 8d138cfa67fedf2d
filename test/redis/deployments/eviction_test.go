package deployments

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/test/redis/redistest"
	"github.com/lockgen/lockgen/test/testserver"
)

var volatileLRU = testserver.RedisConfig("maxmemory 100mb", "maxmemory-policy volatile-lru")

// evictAll has the servers evict every key that they may.
func evictAll(t *testing.T, d redistest.Deployment) {
	t.Helper()
	for _, node := range d.Nodes {
		do(t, node, "CONFIG", "SET", "maxmemory", 1)
		eventually(t, func() error {
			if keys := field(do(t, node, "INFO", "keyspace"), "db0"); keys != "" && !strings.Contains(keys, "expires=0,") {
				return fmt.Errorf("the server has %s", keys)
			}
			return nil
		})
		do(t, node, "CONFIG", "SET", "maxmemory", "100mb")
	}
}

// pay returns whether the request had its effect in this call.
func (p *process) pay(id string) (charged bool, err error) {
	call := idempotency.Call{Lock: lock.Call{Name: "Pay", Key: "pay:" + id, Wait: slack, Lease: lock.Watchdog}, Key: id, Keep: time.Hour}
	err = idempotency.Do(p.t.Context(), p.Manager, call, func(context.Context) error { charged = true; return nil })
	return charged, err
}

func (p *process) wantCharged(id string, want bool) {
	p.t.Helper()
	if charged, err := p.pay(id); err != nil || charged != want {
		p.t.Errorf("request %s: charged = %v with error %v, want %v", id, charged, err, want)
	}
}

func wantPaidOnce(t *testing.T, a, b *process) {
	t.Helper()
	a.wantCharged("1", true)
	b.wantCharged("1", false)
}

func TestEvictedKeysKeepTheirHolders(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) redistest.Deployment{
		"cluster": func(t *testing.T) redistest.Deployment {
			return redistest.Cluster(testserver.StartCluster(t, volatileLRU))
		},
		"lone, with the documented permissions": func(t *testing.T) redistest.Deployment {
			d := asUser(t, redistest.Lone(testserver.StartRedis(t, volatileLRU)), documentedRules(t, "Locks", "Idempotency", "A server that evicts", "lockctl")...)
			t.Cleanup(func() { wantNoDenials(t, d) })
			return d
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := start(t)
			a, b := newProcess(t, d), newProcess(t, d)
			read := func(p *process, key string) *lock.Hold {
				hold, err := p.acquire(key, lock.Read)
				must(t, err)
				return hold
			}
			writer, reader, forced := a.hold("written"), read(a, "read"), a.hold("forced")
			permit := func(p *process) *lock.Hold {
				hold, err := p.acquire("limited", lock.Permit)
				must(t, err)
				return hold
			}
			first := permit(a)
			a.wantCharged("1", true)
			evictAll(t, d)

			permit(b)
			want(t, b.Do(t.Context(), "limited", nil, lock.Permits(permits), lock.Wait(0)), lock.ErrBusy)
			must(t, release(first))
			permit(b)

			b.wantCharged("1", false)
			want(t, b.Do(t.Context(), "written", nil, lock.Shared(), lock.Wait(0)), lock.ErrBusy)
			must(t, release(read(b, "read"))) // which deletes the key again
			for _, key := range []string{"written", "read"} {
				want(t, b.Do(t.Context(), key, nil, lock.Wait(0)), lock.ErrBusy)
			}
			entered := b.queue("written")
			must(t, release(writer))
			must(t, release(entered()))
			must(t, release(reader))
			must(t, b.try("read"))

			state, err := b.store.Lock(t.Context(), "forced")
			if err != nil || len(state.Holders) != 1 {
				t.Fatalf("an operator sees %+v (%v)", state, err)
			}
			if freed, err := b.store.Evict(t.Context(), "forced", state.Holders[0].Owner); !freed {
				t.Fatalf("an operator cannot free the key: %v", err)
			}
			must(t, b.try("forced"))
			want(t, release(forced), lock.ErrLost)
			wantRecordsSwept(t, d)
		})
	}
}

func TestEvictedKeyIsRenewedOrExpires(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t, volatileLRU)
	d := redistest.Lone(server)
	p := newProcess(t, d)
	for _, mode := range []driver.Mode{driver.Write, driver.Read, driver.Permit} {
		claim := p.store.Claim(driver.Request{Key: key, Mode: mode, Permits: 1, Lease: time.Minute})
		_, err := claim.Acquire(t.Context())
		must(t, err)
		evictAll(t, d)
		renewal := []driver.Renewal{{Claim: claim, Lease: slack}}
		p.store.Renew(t.Context(), renewal)
		must(t, renewal[0].Err)
		if do(t, server, "EXISTS", "lock:"+key) != int64(1) {
			t.Error("the renewal did not put the key back")
		}

		evictAll(t, d)
		hold := p.hold(key)
		if early := time.Until(renewal[0].Term.End()); early > 0 {
			t.Errorf("safety violation: the key was granted %v before its silent holder's term ended", early)
		}
		must(t, release(hold))
		p.store.Renew(t.Context(), renewal)
		want(t, renewal[0].Err, driver.ErrLost)
	}
	wantNothingLeft(t, d)
}

// wantRecordsSwept checks that records without a TTL still end, and leave the server.
func wantRecordsSwept(t *testing.T, d redistest.Deployment) {
	t.Helper()
	store := newProcess(t, d).store
	for i := range 3 {
		next := driver.Record{Key: "{brief}" + strconv.Itoa(i), Revision: driver.Revision{Attempt: "a", State: driver.Issued}}
		_, err := store.SwapRecord(t.Context(), driver.Revision{}, next, 200*time.Millisecond)
		must(t, err)
	}
	time.Sleep(250 * time.Millisecond)
	for record, err := range store.AllRecords(t.Context()) {
		if err != nil || strings.HasPrefix(record.Key, "{brief}") {
			t.Errorf("the list has %+v (%v)", record, err)
		}
	}
	eventually(t, func() error {
		if record, err := store.Record(t.Context(), "{brief}0"); err != nil || record.State != driver.Absent {
			t.Fatalf("an expired record reads as %+v (%v)", record, err)
		}
		for _, node := range d.Nodes {
			if left := do(t, node, "KEYS", "*{brief}*").([]any); len(left) > 0 {
				return fmt.Errorf("left in Redis: %v", left)
			}
		}
		return nil
	})
}

func TestMemoryPressureUnderLoad(t *testing.T) {
	t.Parallel()
	// This policy takes the keys that expire first, which are the locks.
	server := testserver.StartRedis(t, testserver.RedisConfig("maxmemory 8mb", "maxmemory-policy volatile-ttl", "maxmemory-samples 64"))
	d, cache := redistest.Lone(server), server.Client(t)
	tr := startTraffic(t, d, hotKeys) // no call may fail
	page := strings.Repeat("x", 100_000)
	for i := range 400 {
		must(t, cache.Set(t.Context(), fmt.Sprint("page:", i), page, time.Hour).Err())
		time.Sleep(5 * time.Millisecond)
	}
	tr.awaitProgress()
	if field(do(t, server, "INFO", "stats"), "evicted_keys") == "0" {
		t.Error("nothing was evicted")
	}
}

func TestServerThatKeepsItsKeysPaysNothing(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t, testserver.RedisConfig("maxmemory 100mb"))
	p := newProcess(t, redistest.Lone(server))
	must(t, p.try(key))
	wantPaidOnce(t, p, p)
	if stats := do(t, server, "INFO", "commandstats"); strings.Contains(fmt.Sprint(stats), "cmdstat_z") {
		t.Errorf("sorted sets were used:\n%v", stats)
	}
}

func TestServerThatEvictsAnyKeyIsRefused(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t, testserver.RedisConfig("maxmemory-policy allkeys-lru"))
	d := redistest.Lone(server)
	must(t, newProcess(t, d).try(key)) // it has no limit
	do(t, server, "CONFIG", "SET", "maxmemory", "100mb")
	want(t, newProcess(t, d).try(key), lock.ErrRefused, "maxmemory-policy", "allkeys-lru", "WithEvictionRisk")
	wantNothingLeft(t, d)
	must(t, newProcess(t, d, redisstore.WithEvictionRisk()).try(key))
}

func TestFullServerTakesOutcomesButNoNewRecords(t *testing.T) {
	t.Parallel()
	for _, policy := range []string{"noeviction", "volatile-lru"} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			server := testserver.StartRedis(t, testserver.RedisConfig("maxmemory 100mb", "maxmemory-policy "+policy))
			p := newProcess(t, redistest.Lone(server))
			call := idempotency.Call{Lock: lock.Call{Name: "Pay", Key: "pay:1", Wait: slack, Lease: lock.Watchdog}, Key: "1", Keep: time.Hour}
			must(t, idempotency.Do(t.Context(), p.Manager, call, func(context.Context) error {
				do(t, server, "CONFIG", "SET", "maxmemory", 1)
				return nil
			}))
			p.wantCharged("1", false)
			_, err := idempotency.Issue(t.Context(), p.Manager, time.Hour)
			want(t, err, lock.ErrUnavailable, "OOM")
			_, err = p.pay("2")
			want(t, err, lock.ErrUnavailable, "OOM")
		})
	}
}
