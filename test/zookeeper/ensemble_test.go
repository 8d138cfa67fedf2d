package zookeeper_test

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/zkstore"
	"github.com/lockgen/lockgen/test/testserver"
)

// The steps share one ensemble, and each leaves less of it.
func TestEnsemble(t *testing.T) {
	t.Parallel()
	ensemble := testserver.StartEnsemble(t)
	t.Run("a frozen server is left in time", func(t *testing.T) { freezeFollower(t, ensemble) })
	leader := ensemble.Leader(t)
	t.Run("the leader dies", func(t *testing.T) { killLeader(t, ensemble, leader) })
	t.Run("a server without a quorum renews nothing", func(t *testing.T) { loseQuorum(t, ensemble, leader) })
}

func otherThan(e *testserver.Ensemble, not ...*testserver.ZooKeeper) *testserver.ZooKeeper {
	return e.Servers[slices.IndexFunc(e.Servers, func(z *testserver.ZooKeeper) bool { return !slices.Contains(not, z) })]
}

func freezeFollower(t *testing.T, e *testserver.Ensemble) {
	leader := e.Leader(t)
	follower := otherThan(e, leader)
	var mayMove atomic.Bool
	s := siteAt(t, leader.Addr)
	s.addrs = e.Addrs()
	store := s.store(zkstore.WithSessionTimeout(12*time.Second), zkstore.WithDialer(
		func(ctx context.Context, network, addr string) (net.Conn, error) {
			if addr != follower.Addr && !mayMove.Load() {
				return nil, errors.New("not yet")
			}
			return new(net.Dialer).DialContext(ctx, network, addr)
		}))
	claim := s.hold(store, "k")
	before := s.acquire(claim)
	mayMove.Store(true)
	follower.Pause(t)
	defer follower.Resume(t)
	must(t, store.Monitor("k").Check(t.Context())) // the others serve, so no fallback may run

	_, err := s.renew(store, claim, long)
	must(t, err)
	if late := time.Since(before.End()); late > 0 {
		t.Errorf("renewed %v after the term's end", late)
	}
	s.release(claim)
}

func killLeader(t *testing.T, e *testserver.Ensemble, leader *testserver.ZooKeeper) {
	s := siteAt(t, e.Addrs()...)
	patient := zkstore.WithSessionTimeout(2 * long)
	store := s.store(patient)
	holder := s.hold(store, "held")
	oldToken := s.acquire(holder).Token
	waiter, granted := s.enqueue(s.store(patient), "held", driver.Write)

	// Meanwhile three processes fight over another key.
	var inside, runs, lastToken atomic.Int64
	body := func(ctx context.Context) error {
		defer inside.Add(-1)
		token, _ := lock.FencingToken(ctx)
		if inside.Add(1) > 1 || lastToken.Swap(token) >= token {
			t.Error("a writer was not alone, or its token did not rise")
		}
		time.Sleep(5 * time.Millisecond)
		runs.Add(1)
		return nil
	}
	ctx, stop := context.WithCancel(t.Context())
	var fighters sync.WaitGroup
	defer fighters.Wait()
	defer stop()
	for range 3 {
		locks := lock.NewManager(s.store(patient), lock.WithWatchdogLease(long))
		fighters.Go(func() {
			defer locks.Close()
			for ctx.Err() == nil {
				if err := locks.Do(ctx, "hot", body, lock.Wait(long)); errors.Is(err, lock.ErrLost) {
					t.Error(err)
				}
			}
		})
	}
	eventually(t, "the fight is on", func() bool { return runs.Load() > 10 })
	leader.Kill(t)
	e.Leader(t)
	goal := runs.Load() + 10
	eventually(t, "the fight goes on", func() bool { return runs.Load() > goal })
	stop()
	fighters.Wait()
	if lastToken.Load()>>32 <= oldToken>>32 {
		t.Errorf("token %x is of no later epoch than %x", lastToken.Load(), oldToken)
	}

	_, err := s.renew(store, holder, long)
	must(t, err)
	if len(granted) > 0 {
		t.Fatalf("the waiter returned %v while the key was held", <-granted)
	}
	s.release(holder)
	must(t, <-granted)
	s.release(waiter)
	s.awaitEmpty()
}

func loseQuorum(t *testing.T, e *testserver.Ensemble, dead *testserver.ZooKeeper) {
	leader := e.Leader(t)
	s := siteAt(t, otherThan(e, dead, leader).Addr)
	store := s.store()
	renewals := []driver.Renewal{{Claim: s.hold(store, "k"), Lease: long}}
	leader.Pause(t) // the follower goes on answering reads for some seconds
	defer leader.Resume(t)

	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	store.Renew(ctx, renewals)
	if renewals[0].Err == nil || errors.Is(renewals[0].Err, driver.ErrLost) {
		t.Errorf("got %v, want a failure", renewals[0].Err)
	}
	eventually(t, "it counts as down", func() bool { return errors.Is(store.Monitor("k").Check(t.Context()), driver.ErrDown) })
}
