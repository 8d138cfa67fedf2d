package zookeeper_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/zkstore"
)

// spyOn calls see before each frame that a store sends.
func spyOn(wire *tap, see func(frame []byte)) zkstore.Option {
	return zkstore.WithDialer(func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := wire.dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return spiedConn{conn, see}, nil
	})
}

type spiedConn struct {
	net.Conn
	see func(frame []byte)
}

func (c spiedConn) Write(frame []byte) (int, error) {
	c.see(frame)
	return c.Conn.Write(frame)
}

func isGet(frame []byte) bool {
	return len(frame) >= 12 && binary.BigEndian.Uint32(frame[8:]) == opGet && !isKeepAlive(frame)
}

func TestQueueOfCallsThatDoNotWaitIsNoOutage(t *testing.T) {
	s := newSite(t)
	store := s.store(spyOn(new(tap), func([]byte) { time.Sleep(10 * time.Millisecond) }))
	s.hold(store, "warm-up")

	failures := make(chan error, 100)
	var calls sync.WaitGroup
	for i := range cap(failures) {
		calls.Go(func() {
			if _, err := s.claim(store, request(fmt.Sprint("k", i), driver.Write, 0)).Acquire(t.Context()); err != nil {
				failures <- err
			}
		})
	}
	calls.Wait()
	if n := len(failures); n > 0 {
		t.Errorf("%d of %d calls failed, the first with: %v", n, cap(failures), <-failures)
	}
}

func TestReleaseOvertakesABurst(t *testing.T) {
	s := newSite(t)
	const calls = 3000
	var sent atomic.Int32
	var paused sync.RWMutex
	store := s.store(spyOn(new(tap), func([]byte) {
		paused.RLock()
		defer paused.RUnlock()
		sent.Add(1)
	}))
	holder := s.hold(store, "held")
	s.hold(s.store(), "busy")

	paused.Lock()
	var burst sync.WaitGroup
	defer burst.Wait()
	for range calls {
		burst.Go(func() { wantErr(t, s.try(store, "busy", driver.Write), driver.ErrBusy) })
	}
	time.Sleep(300 * time.Millisecond) // lets the calls queue up
	before := sent.Load()
	paused.Unlock()
	s.release(holder)
	if ahead := sent.Load() - before; ahead > calls/2 {
		t.Errorf("%d requests were sent before the release was answered", ahead)
	}
}

func TestFailureOfAResumedWaitIsAnInterruption(t *testing.T) {
	s := newSite(t)
	s.hold(s.store(), "k")
	first, stop := context.WithCancel(t.Context())
	defer stop()
	wire := new(tap)
	claim := s.claim(s.store(spyOn(wire, func(frame []byte) {
		if isGet(frame) {
			stop()
		}
	})), request("k", driver.Write, long))
	wantErr(t, retry(func() error {
		_, err := claim.Acquire(first)
		return err
	}), context.Canceled)

	wire.cutAfter(opSet) // the first heartbeat of the resumed wait
	_, err := claim.Acquire(t.Context())
	wantErr(t, err, driver.ErrInterrupted)
	wire.restore()
}

func TestWaitEndsThoughEveryHolderLeavesBeforeItIsRead(t *testing.T) {
	s := newSite(t)
	s.create("", "", zk.FlagPersistent)
	s.create("/k", "", zk.FlagPersistent)
	s.create("/k/lock-", "", zk.FlagEphemeralSequential)
	store := s.store(spyOn(new(tap), func(frame []byte) {
		if isGet(frame) && bytes.Contains(frame, []byte("/k/")) {
			holder := s.children("k")[0]
			s.create("/k/lock-", "", zk.FlagEphemeralSequential)
			must(t, s.raw.Delete(s.root+"/k/"+holder, -1))
		}
	}))
	ctx, cancel := context.WithTimeout(t.Context(), long/3)
	defer cancel()
	claim := s.claim(store, request("k", driver.Write, 0))
	wantErr(t, driver.Retry(ctx, time.Time{}, long, func() error {
		_, err := claim.Acquire(ctx)
		return err
	}), driver.ErrBusy)
}

// The client library keeps every watch until its node changes, which for a long
// hold may be days.
func TestWaitersThatGiveUpLeaveOneWatchBetweenThem(t *testing.T) {
	s := newSite(t)
	holder := s.hold(s.store(), "k")
	var watches atomic.Int32
	store := s.store(spyOn(new(tap), func(frame []byte) {
		if isGet(frame) && frame[len(frame)-1] == 1 {
			watches.Add(1)
		}
	}))
	for range 5 {
		claim := s.claim(store, request("k", driver.Write, 300*time.Millisecond))
		wantErr(t, retry(func() error {
			_, err := claim.Acquire(t.Context())
			return err
		}), driver.ErrBusy)
	}
	if n := watches.Load(); n > 1 {
		t.Errorf("%d watches are set on one holder", n)
	}

	_, granted := s.enqueue(store, "k", driver.Write)
	time.Sleep(300 * time.Millisecond) // lets it fall asleep
	s.release(holder)
	select {
	case err := <-granted:
		must(t, err)
	case <-time.After(long / 3):
		t.Error("the shared watch did not wake the waiter")
	}
}

// One server's host is gone. The others may well serve, and other processes hold keys there.
func TestOneDeadServerIsNoOutage(t *testing.T) {
	t.Parallel()
	type dialer func(context.Context) (net.Conn, error)
	hangsUp := func(context.Context) (net.Conn, error) { // as a server does over maxClientCnxns
		client, server := net.Pipe()
		return client, server.Close()
	}
	silent := func(ctx context.Context) (net.Conn, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	badTLS := func(context.Context) (net.Conn, error) { return nil, errors.New("remote error: tls: bad certificate") }
	noPorts := func(context.Context) (net.Conn, error) { return nil, syscall.EADDRNOTAVAIL }
	noFiles := func(context.Context) (net.Conn, error) { return nil, syscall.EMFILE }
	refuses := func(context.Context) (net.Conn, error) {
		time.Sleep(50 * time.Millisecond)
		return nil, syscall.ECONNREFUSED
	}
	for name, servers := range map[string]map[string]dialer{
		"too many connections": {"live:1": hangsUp, "dead:1": silent},
		"a TLS error":          {"live:1": badTLS, "dead:1": silent},
		"no file descriptors":  {"live:1": noFiles, "dead:1": silent},
		"no local ports":       {"live:1": noPorts, "dead:1": refuses},
	} {
		store, err := zkstore.Connect([]string{"live:1", "dead:1"}, zkstore.WithDialer(
			func(ctx context.Context, _, addr string) (net.Conn, error) { return servers[addr](ctx) }))
		must(t, err)
		if err := store.Monitor("k").Check(t.Context()); errors.Is(err, driver.ErrDown) {
			t.Errorf("%s: the ensemble counts as down: %v", name, err)
		}
		must(t, store.Close())
	}
}
