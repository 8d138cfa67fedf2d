package redis_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/runtime/storetest/faultnet"
	"github.com/lockgen/lockgen/test/testserver"
)

func idle(context.Context) error { return nil }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestFreeKeyTakesTwoRoundTripsAndReentryNone(t *testing.T) {
	t.Parallel()
	link := faultnet.NewLink()
	client := redis.NewClient(&redis.Options{Addr: loneRedis(t).Addr, Dialer: link.Dial})
	defer client.Close()
	locks := lock.NewManager(redisstore.New(client, redisstore.WithPrefix(t.Name())))
	fewest := 100 // a call may also have to connect, or load a script
	for range 10 {
		before := link.Requests()
		must(t, locks.Do(t.Context(), "k", func(ctx context.Context) error { return locks.Do(ctx, "k", idle) }))
		fewest = min(fewest, link.Requests()-before)
	}
	if fewest != 2 {
		t.Errorf("%d round trips, want 2", fewest)
	}
}

func TestKeyThatLooksLikeAHelperIsALockOfItsOwn(t *testing.T) {
	t.Parallel()
	store := redisstore.New(loneRedis(t).Client(t), redisstore.WithPrefix("helper[*]:"))
	const key = "~lockgen1:fence"
	locks := lock.NewManager(store)
	must(t, locks.Do(t.Context(), key, func(ctx context.Context) error {
		var listed []string
		for held, err := range store.AllLocks(ctx) {
			must(t, err)
			listed = append(listed, held.Key)
		}
		if len(listed) != 1 || listed[0] != key {
			t.Errorf("listed %q", listed)
		}
		return locks.Do(ctx, "other", idle)
	}))
}

func TestHashThatNeverExpiresIsAClash(t *testing.T) {
	t.Parallel()
	client := loneRedis(t).Client(t)
	must(t, client.HSet(t.Context(), "clash:k", "mode", "read").Err())
	locks := lock.NewManager(redisstore.New(client, redisstore.WithPrefix("clash:")))
	if err := locks.Do(t.Context(), "k", idle, lock.Shared()); !errors.Is(err, lock.ErrRefused) || !strings.Contains(err.Error(), `"clash:k"`) {
		t.Errorf("got %v", err)
	}
	if n := client.HLen(t.Context(), "clash:k").Val(); n != 1 {
		t.Errorf("the hash now has %d fields", n)
	}
}

// A backup leaves a replication backlog behind, as a lost replica does.
func TestBackupIsNoReplica(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t, testserver.RedisConfig("repl-diskless-sync-delay 0"))
	client := server.Client(t)
	backup, err := net.Dial("tcp", server.Addr)
	must(t, err)
	_, err = backup.Write([]byte("SYNC\r\n")) // what redis-cli --rdb sends
	must(t, err)
	_, err = backup.Read(make([]byte, 1))
	must(t, err)
	must(t, backup.Close())
	if backlog := client.InfoMap(t.Context(), "replication").Item("Replication", "repl_backlog_active"); backlog != "1" {
		t.Fatalf("repl_backlog_active is %q", backlog)
	}
	must(t, lock.NewManager(redisstore.New(client)).Do(t.Context(), "k", idle, lock.Wait(0)))
}

func TestFullServerRenewsReaders(t *testing.T) {
	t.Parallel()
	client := testserver.StartRedis(t).Client(t)
	store := redisstore.New(client)
	claim := store.Claim(driver.Request{Key: "k", Mode: driver.Read, Lease: time.Minute})
	_, err := claim.Acquire(t.Context())
	must(t, err)
	must(t, client.ConfigSet(t.Context(), "maxmemory", "1").Err())
	renewal := []driver.Renewal{{Claim: claim, Lease: time.Minute}}
	store.Renew(t.Context(), renewal)
	must(t, renewal[0].Err)
	must(t, claim.Release(t.Context()))
}

func TestFailoverBehindOneAddress(t *testing.T) {
	t.Parallel()
	servers := testserver.StartReplicated(t, 1)
	former, next := servers.Primary, servers.Replicas[0]
	var primary atomic.Pointer[testserver.Redis]
	primary.Store(former)
	client := redis.NewClient(&redis.Options{Addr: former.Addr, Dialer: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, primary.Load().Addr)
	}})
	defer client.Close()
	locks := lock.NewManager(redisstore.New(client))
	var calls sync.WaitGroup
	for key := range strings.SplitSeq("abcdefgh", "") { // opens several connections
		calls.Go(func() { _ = locks.Do(t.Context(), key, idle) })
	}
	calls.Wait()

	host, port, _ := net.SplitHostPort(next.Addr)
	must(t, next.Client(t).Do(t.Context(), "replicaof", "no", "one").Err())
	must(t, former.Client(t).Do(t.Context(), "replicaof", host, port).Err())
	next.AwaitReplicas(t, 1)
	primary.Store(next)
	must(t, locks.Do(t.Context(), "k", idle))
}
