package zookeeper_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/zkstore"
	"github.com/lockgen/lockgen/test/testserver"
)

// The steps share one server, which the last of them restarts.
func TestLimitsOfTheServer(t *testing.T) {
	t.Parallel()
	server := testserver.StartAgedZooKeeper(t,
		testserver.AgedNode{Path: "/aged"},
		testserver.AgedNode{Path: "/aged/old", NextSequence: 2_000_000_000 - 3},
		testserver.AgedNode{Path: "/aged/ending", NextSequence: math.MaxInt32 - 1},
		testserver.AgedNode{Path: "/aged/shared", NextSequence: math.MaxInt32 - 1},
		testserver.AgedNode{Path: "/aged/kept", NextSequence: math.MaxInt32 - 1, Data: "precious"})
	aged := func(t *testing.T) *site {
		s := siteAt(t, server.Addr)
		s.root = "/aged"
		return s
	}
	t.Run("a busy key passes the last sequence number", func(t *testing.T) { contend(aged(t), "old") })
	t.Run("a key's counter is about to stop", func(t *testing.T) { contend(aged(t), "ending") })
	t.Run("another client has the last numbers", func(t *testing.T) { shareStoppedCounter(aged(t), "shared") })
	t.Run("a used-up node with data is refused", func(t *testing.T) {
		s := aged(t)
		wantRefusal(t, s.try(s.store(), "kept", driver.Write), "delete the node")
	})
	t.Run("a process with many keys dies", func(t *testing.T) { dieWithManyKeys(siteAt(t, server.Addr), server) })
}

// contend has four processes keep a key's queue from ever being empty.
func contend(s *site, key string) {
	var inside, lastToken atomic.Int64
	body := func(ctx context.Context) error {
		defer inside.Add(-1)
		token, _ := lock.FencingToken(ctx)
		if inside.Add(1) > 1 || lastToken.Swap(token) >= token {
			return errors.New("a writer was not alone, or its token did not rise")
		}
		time.Sleep(10 * time.Millisecond)
		return nil
	}
	var stores []*zkstore.Store
	for range 4 {
		stores = append(stores, s.store())
	}
	var all sync.WaitGroup
	for _, store := range stores {
		all.Go(func() {
			locks := lock.NewManager(store)
			defer locks.Close()
			for range 10 {
				if err := locks.Do(s.Context(), key, body, lock.Wait(long)); err != nil {
					s.Error(err)
				}
			}
		})
	}
	all.Wait()
}

// shareStoppedCounter plays a client that goes by the numbers alone, as Curator does.
func shareStoppedCounter(s *site, key string) {
	store := s.store()
	join := func(name string) string {
		created, err := s.raw.Create(s.root+"/"+key+"/"+name+"-lock-", nil, zk.FlagEphemeralSequential, zk.WorldACL(zk.PermAll))
		must(s, err)
		return created
	}
	first, holder := join("y"), join("z")
	must(s, s.raw.Delete(first, -1))
	if !strings.HasSuffix(holder, fmt.Sprint(math.MaxInt32)) {
		s.Fatalf("the counter has not stopped at %s", holder)
	}
	wantErr(s, s.try(store, key, driver.Write), driver.ErrBusy)

	time.AfterFunc(200*time.Millisecond, func() { _ = s.raw.Delete(holder, -1) }) // or the hold fails
	s.hold(store, key)
	if next := path.Base(join("a")); next != "a-lock-0000000001" {
		s.Errorf("the other client's next node is %s, want the second of a new queue", next)
	}
}

// A server cannot read back the transaction that ends a session with over 2 MB of paths.
func dieWithManyKeys(s *site, server *testserver.ZooKeeper) {
	store, wire := s.tapped(zkstore.WithSessionTimeout(shortSession))
	claims, renewals := make([]driver.Claim, 750), make([]driver.Renewal, 750)
	for i := range claims {
		claims[i] = store.Claim(request(fmt.Sprint(i, strings.Repeat("%", 1000)), driver.Write, long))
		renewals[i] = driver.Renewal{Claim: claims[i], Lease: long}
	}
	s.acquireAll(store, claims)
	store.Renew(s.Context(), renewals)
	for _, r := range renewals {
		must(s, r.Err)
	}

	dump, err := server.Command("dump") // lists the paths of each session
	must(s, err)
	for paths := range strings.SplitSeq(dump, "\n0x") {
		if len(paths) > 650<<10 {
			s.Errorf("one session has %d bytes of paths", len(paths))
		}
	}

	wire.cut()
	eventually(s, "the sessions have ended", func() bool {
		dump, err := server.Command("dump")
		return err == nil && !strings.Contains(dump, s.root)
	})
	server.Kill(s)
	server.Restart(s)
	wire.restore()
	for _, err := range store.ReleaseAll(s.Context(), claims, nil) {
		if !driver.Retryable(err) {
			wantErr(s, err, driver.ErrLost)
		}
	}
}

// The counter of ZooKeeper 3.5 does not stop. It wraps, and then looks young again.
func TestWrappedCounterIsRefused(t *testing.T) {
	s := newSite(t)
	store := s.store()
	s.create("", "", zk.FlagPersistent)
	s.create("/k", "", zk.FlagPersistent)
	s.create(fmt.Sprint("/k/holder-lock-", math.MinInt32), "", zk.FlagEphemeral)
	_, err := s.claim(store, request("k", driver.Write, long)).Acquire(t.Context())
	wantRefusal(t, err, "delete the node")
}
