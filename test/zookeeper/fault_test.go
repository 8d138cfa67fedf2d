package zookeeper_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/zkstore"
	"github.com/lockgen/lockgen/test/testserver"
)

// shortSession expires within a test, and is long enough for a busy machine.
const shortSession = 5 * time.Second

// eachWayIn runs a test for the two requests that create a claim's node. The
// second is for a key whose own node exists.
func eachWayIn(t *testing.T, test func(s *site, store *zkstore.Store, wire *tap, op int)) {
	t.Parallel()
	for name, op := range map[string]int{"free key": opMulti, "queue": opCreate} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			store, wire := s.tapped()
			if op == opCreate {
				s.create("/k", "", zk.FlagPersistent)
			}
			test(s, store, wire, op)
		})
	}
}

// failedClaim returns a claim whose create took effect and was not answered.
func failedClaim(s *site, store *zkstore.Store, wire *tap, op int) driver.Claim {
	s.Helper()
	wire.cutAfter(op)
	claim := s.claim(store, request("k", driver.Write, 2*time.Second))
	if _, err := claim.Acquire(s.Context()); err == nil || errors.Is(err, driver.ErrBusy) {
		s.Fatalf("got %v, want a failure", err)
	}
	eventually(s, "the node exists", func() bool { return len(s.children("k")) == 1 })
	return claim
}

func TestLostReplyToCreateThenRetry(t *testing.T) {
	eachWayIn(t, func(s *site, store *zkstore.Store, wire *tap, op int) {
		claim := failedClaim(s, store, wire, op)
		node := s.children("k")[0]
		wire.restore()
		s.acquire(claim)
		if now := s.children("k"); len(now) != 1 || now[0] != node {
			s.Errorf("the queue is %q, want just %s", now, node)
		}
		s.release(claim)
		s.wantEmpty()
	})
}

func TestLostReplyToCreateThenGivenUp(t *testing.T) {
	eachWayIn(t, func(s *site, store *zkstore.Store, wire *tap, op int) {
		claim := failedClaim(s, store, wire, op)
		ctx, cancel := context.WithTimeout(s.Context(), 50*time.Millisecond)
		defer cancel()
		wantErr(s, claim.Release(ctx), context.DeadlineExceeded)
		wire.restore() // and nobody calls Release again
		s.awaitEmpty()
	})
}

func TestWithdrawalWaitsForACreateInFlight(t *testing.T) {
	eachWayIn(t, func(s *site, store *zkstore.Store, wire *tap, op int) {
		ctx, cancel := context.WithCancel(s.Context())
		defer cancel()
		proceed := make(chan struct{})
		wire.before(op, func(*tappedConn) {
			cancel()
			<-proceed
		})
		claim := store.Claim(request("k", driver.Write, long))
		_, err := claim.Acquire(ctx)
		wantErr(s, err, context.Canceled)
		wantErr(s, claim.Release(ctx), context.Canceled)
		close(proceed)
		s.release(claim)
		s.wantEmpty()
	})
}

// A server may read a create from a connection just before the session leaves that
// connection, and carry it out only after the store has looked for the node.
func TestCreateThatTakesEffectAfterTheWithdrawalIsRemoved(t *testing.T) {
	eachWayIn(t, func(s *site, _ *zkstore.Store, _ *tap, op int) {
		store, wire := s.tapped(zkstore.WithSessionTimeout(shortSession))
		witness, create := s.hold(store, "witness"), wire.swallow(op)
		claim, failed := store.Claim(request("k", driver.Write, long)), make(chan error)
		go func() {
			_, err := claim.Acquire(s.Context())
			failed <- err
		}()
		frame := <-create
		wire.cut()
		if err := <-failed; !driver.Retryable(err) {
			s.Fatalf("got %v, want a failure", err)
		}
		wire.restore()
		s.release(claim)

		must(s, wire.inject(frame))
		eventually(s, "the late node exists", func() bool { return len(s.children("k")) == 1 })
		eventually(s, "the late node is gone", func() bool { return len(s.children("k")) == 0 })
		s.release(witness) // fails if the node went only because the session expired
	})
}

// acquireAmidReplies tries for the key while other requests of the store's first session are answered.
func acquireAmidReplies(s *site, store *zkstore.Store, claim driver.Claim) {
	s.Helper()
	eventually(s, "the claim gets its key", func() bool {
		for range 5 {
			_, _ = store.Lock(s.Context(), "other")
		}
		_, err := claim.Acquire(s.Context())
		return err == nil
	})
}

func TestRequestThatIsNeverAnsweredDoesNotBlockItsClaim(t *testing.T) {
	eachWayIn(t, func(s *site, store *zkstore.Store, wire *tap, op int) {
		wire.swallow(op)
		claim := s.claim(store, request("k", driver.Write, 0))
		acquireAmidReplies(s, store, claim)
		s.release(claim)
		s.wantEmpty()
	})
}

func TestUnansweredRequestDoesNotBlockItsClaimInAnotherSession(t *testing.T) {
	s := newSite(t)
	store, wire := s.tapped()
	s.create("/k", "", zk.FlagPersistent)
	swallowed := wire.swallow(opList)
	claim := s.claim(store, request("k", driver.Write, 0))
	eventually(s, "the request is lost", func() bool {
		_, _ = claim.Acquire(t.Context())
		return len(swallowed) > 0
	})
	for i := range 140 { // these fill the first session
		filler := request(fmt.Sprint(i, strings.Repeat("%", 1000)), driver.Write, long)
		filler.Lease = time.Hour
		s.acquire(s.claim(store, filler))
	}
	acquireAmidReplies(s, store, claim)
}

func TestUnansweredHeartbeatDoesNotProlongAWait(t *testing.T) {
	s := newSite(t)
	s.hold(s.store(), "k")
	store, wire := s.tapped()
	ctx, cancel := context.WithTimeout(t.Context(), driver.MaxReplyTimeout)
	defer cancel()
	swallowed := wire.swallow(opSet)
	go func() {
		for driver.Sleep(ctx, 10*time.Millisecond) == nil {
			_, _ = store.Lock(ctx, "other") // replies that overtake the lost one
		}
	}()
	_, err := s.claim(store, request("k", driver.Write, time.Second)).Acquire(ctx)
	wantErr(t, err, driver.ErrNoReply)
	if len(swallowed) == 0 {
		t.Error("no heartbeat was sent")
	}
}

func TestConnectionThatBreaksDuringTheLoginIsReplaced(t *testing.T) {
	s := newSite(t)
	store, wire := s.tapped(zkstore.WithDigest("orders", "secret"))
	broken := make(chan error)
	wire.before(opLogin, func(c *tappedConn) { broken <- c.Close() })
	wire.cut()
	wire.restore()
	must(t, <-broken)
	must(t, s.try(store, "k", driver.Write))
}

func TestLostReplyToConfirmation(t *testing.T) {
	s := newSite(t)
	store, wire := s.tapped()
	s.create("/k", "", zk.FlagPersistent)
	claim := failedClaim(s, store, wire, opSet)
	wire.restore()
	s.acquire(claim)
	s.release(claim)
	s.wantEmpty()
}

func TestLostReplyToReleaseIsNoLoss(t *testing.T) {
	eachWayIn(t, func(s *site, store *zkstore.Store, wire *tap, _ int) {
		claim := s.hold(store, "k")
		wire.cutAfter(opMulti)
		if err := claim.Release(s.Context()); err == nil || errors.Is(err, driver.ErrLost) {
			s.Fatalf("got %v, want a failure", err)
		}
		s.awaitEmpty()
		wire.restore()
		s.release(claim)
		s.release(claim)
	})
}

func TestWaiterKeepsItsPlaceAcrossAReconnection(t *testing.T) {
	s := newSite(t)
	store, wire := s.tapped()
	holder := s.hold(s.store(), "k")
	_, granted := s.enqueue(store, "k", driver.Write)
	wire.cut()
	s.release(holder)
	node := s.children("k")[0]
	wire.restore()
	must(t, <-granted)
	if now := s.children("k"); len(now) != 1 || now[0] != node {
		t.Errorf("the queue is %q, want just %s", now, node)
	}
}

func TestSilencedHolderIsCancelledBeforeTheNextStarts(t *testing.T) {
	s := newSite(t)
	store, wire := s.tapped(zkstore.WithSessionTimeout(shortSession))
	first, second := lock.NewManager(store), lock.NewManager(s.store())
	defer first.Close()
	defer second.Close()
	err := first.Do(t.Context(), "k", func(held context.Context) error {
		wire.silent.Store(true)
		must(t, second.Do(t.Context(), "k", func(context.Context) error {
			wantErr(t, context.Cause(held), lock.ErrLost)
			return nil
		}, lock.Wait(long)))
		return nil
	})
	wantErr(t, err, lock.ErrLost)
	wire.silent.Store(false)
	s.awaitEmpty()
}

func TestExpiredSession(t *testing.T) {
	s := newSite(t)
	store, wire := s.tapped(zkstore.WithSessionTimeout(shortSession))
	renewed, released := s.hold(store, "renewed"), s.hold(store, "released")
	oldToken := s.acquire(renewed).Token
	blocker := s.hold(s.store(), "awaited")
	waiter, granted := s.enqueue(store, "awaited", driver.Write)

	wire.cut()
	eventually(t, "the server has swept up after the session", func() bool { return len(s.children("")) == 1 })
	wire.restore()

	successor := s.hold(store, "renewed")
	if token := s.acquire(successor).Token; token <= oldToken {
		t.Errorf("token %d follows %d", token, oldToken)
	}
	_, err := s.renew(store, renewed, long)
	wantErr(t, err, driver.ErrLost)
	wantErr(t, renewed.Release(t.Context()), driver.ErrLost)
	wantErr(t, released.Release(t.Context()), driver.ErrLost)
	s.release(successor)

	s.release(blocker)
	must(t, <-granted)
	s.release(waiter)
	s.awaitEmpty()
}

func TestLongOutageOfTheServer(t *testing.T) {
	t.Parallel()
	server := testserver.StartZooKeeper(t)
	s := siteAt(t, server.Addr)
	store := s.store(zkstore.WithSessionTimeout(shortSession))
	old := s.hold(store, "k")

	// The server revives the session, with its nodes, after the store has given it up.
	server.Kill(t)
	time.Sleep(shortSession + time.Second)
	server.Restart(t)
	_, err := s.renew(store, old, long)
	wantErr(t, err, driver.ErrLost)
	next := s.hold(store, "k")
	_, err = s.renew(store, next, long)
	must(t, err)

	// Now it comes back empty, and behind the zxid that the store has seen.
	server.Kill(t)
	must(t, os.RemoveAll(filepath.Join(server.Dir, "version-2")))
	server.Restart(t)
	_, err = s.renew(store, next, long)
	wantErr(t, err, driver.ErrLost)
	must(t, s.try(store, "k", driver.Write))
}

func TestDeadWaitersArePassedButHoldersNever(t *testing.T) {
	s := newSite(t)
	outlasting := zkstore.WithSessionTimeout(2 * long)
	doomed, wire := s.tapped(outlasting)
	store := s.store()

	first := s.hold(store, "held")
	_, granted := s.enqueue(doomed, "held", driver.Write)
	s.release(first)
	must(t, <-granted)
	s.hold(doomed, "held at once")

	holder := s.hold(store, "k")
	var dead []<-chan error
	for range 3 {
		_, result := s.enqueue(doomed, "k", driver.Write)
		dead = append(dead, result)
	}
	wire.cut()
	s.release(holder)
	eventually(t, "a call that tries once gets past the dead", func() bool { return s.try(store, "k", driver.Write) == nil })
	wantErr(t, s.try(store, "held", driver.Write), driver.ErrBusy)
	wantErr(t, s.try(store, "held at once", driver.Write), driver.ErrBusy)

	// They were only cut off, and must not think that it is their turn.
	s.hold(store, "k")
	wire.restore()
	eventually(t, "they have queued again", func() bool { return len(s.children("k")) == 1+len(dead) })
	for _, result := range dead {
		if len(result) > 0 {
			t.Errorf("a removed waiter returned %v", <-result)
		}
	}
}

func TestLiveWaitersKeepTheirPlaces(t *testing.T) {
	s := newSite(t)
	s.hold(s.store(), "k")
	s.enqueue(s.store(), "k", driver.Write)
	crowd, wire := s.tapped()
	for range 30 {
		s.enqueue(crowd, "k", driver.Read)
	}
	before := s.children("k")

	// Long enough for a silent waiter to be taken for dead.
	var requests []int
	for heartbeats := 0; heartbeats < 5; time.Sleep(100 * time.Millisecond) {
		sent := wire.take()
		if heartbeats > 0 { // by then they have all joined
			requests = append(requests, sent...)
		}
		if slices.Contains(sent, opSet) {
			heartbeats++
		}
	}
	if len(requests) > 20 {
		t.Errorf("30 readers behind a waiter sent %d requests in four heartbeats", len(requests))
	}
	after := s.children("k")
	slices.Sort(before)
	slices.Sort(after)
	if !slices.Equal(before, after) {
		t.Errorf("the queue was %q and is %q", before, after)
	}
}

func TestWaiterThatConfirmsAtTheLastMomentKeepsItsKey(t *testing.T) {
	s := newSite(t)
	slow, slowWire := s.tapped()
	eager, eagerWire := s.tapped()
	holder := s.hold(eager, "k")
	claim, granted := s.enqueue(slow, "k", driver.Write)
	slowWire.cut()
	s.release(holder)

	decided, proceed := make(chan struct{}), make(chan struct{})
	eagerWire.before(opDelete, func(*tappedConn) {
		close(decided)
		<-proceed
	})
	s.enqueue(eager, "k", driver.Write)
	<-decided
	slowWire.restore()
	must(t, <-granted)
	close(proceed)

	_, err := eager.Lock(t.Context(), "k") // answered after the delete
	must(t, err)
	_, err = s.renew(slow, claim, long)
	must(t, err)
}

// A key's node that is made anew numbers its children, and their versions, from zero again.
func TestLateRemovalOfAWaiterSparesItsNextNode(t *testing.T) {
	s := newSite(t)
	slow, slowWire := s.tapped()
	eager, eagerWire := s.tapped()
	s.create("/k", "", zk.FlagPersistent)
	claim := failedClaim(s, slow, slowWire, opCreate)

	decided, proceed := make(chan struct{}), make(chan struct{})
	eagerWire.before(opDelete, func(*tappedConn) {
		close(decided)
		<-proceed
	})
	s.enqueue(eager, "k", driver.Write)
	<-decided
	for _, name := range s.children("k") {
		must(t, s.raw.Delete(s.root+"/k/"+name, -1))
	}
	must(t, s.raw.Delete(s.root+"/k", -1))
	slowWire.restore()
	s.acquire(claim)
	close(proceed)

	_, err := eager.Lock(t.Context(), "k") // answered after the delete
	must(t, err)
	_, err = s.renew(slow, claim, long)
	must(t, err)
}
