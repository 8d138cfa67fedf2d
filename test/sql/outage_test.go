package sql_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/sqlstore"
	"github.com/lockgen/lockgen/runtime/storetest/faultnet"
)

// An outage runs fallbacks without the lock, so a database that answers must
// never pass for one.

func TestQueueOfCallsThatDoNotWaitIsNoOutage(t *testing.T) {
	on(t, servers, func(t *testing.T, d database) {
		store := d.store(t, client{conns: 2, tap: &tap{before: func(string) { time.Sleep(20 * time.Millisecond) }}})
		take(t, store, request("warm-up"))

		failures := make(chan error, 100)
		var calls sync.WaitGroup
		for i := range cap(failures) {
			calls.Go(func() {
				once := request(fmt.Sprint("k", i))
				once.Deadline = time.Now()
				if _, err := store.Claim(once).Acquire(t.Context()); err != nil {
					failures <- err
				}
			})
		}
		calls.Wait()
		if n := len(failures); n > 0 {
			t.Errorf("%d of %d calls failed, the first with: %v", n, cap(failures), <-failures)
		}
	})
}

func TestWaiterThatKeepsLosingTheRowToRivalsIsBusy(t *testing.T) {
	on(t, servers, func(t *testing.T, d database) {
		rival := d.patient(t)
		must(t, rival.PingContext(t.Context()))
		take(t, d.store(t, client{}), request("k"))

		waiting := request("k")
		store := d.store(t, client{tap: &tap{before: func(text string) {
			if late := time.Since(waiting.Deadline); strings.HasPrefix(text, updateLock) && late > 0 && late < 2*driver.DeadlineGrace {
				// This may outlive a failed test, so it must not report. Its effect is checked below.
				_, _ = rival.ExecContext(t.Context(), "UPDATE lockgen_locks SET revision = revision + 1")
			}
		}}})
		inspect(t, store, "warm-up")
		waiting.Deadline = time.Now().Add(time.Second)
		_, err := store.Claim(waiting).Acquire(t.Context())
		want(t, err, driver.ErrBusy)
		if late := time.Since(waiting.Deadline); late < 2*driver.DeadlineGrace {
			t.Errorf("the rival did not hold the waiter up: it left %v after its deadline", late)
		}
	})
}

func TestKeptConnectionThatTheServerClosedIsNoOutage(t *testing.T) {
	on(t, servers, func(t *testing.T, d database) {
		link := faultnet.NewLink()
		defer link.Cut()
		store := d.store(t, client{conns: 4, dial: link.Dial})
		take(t, store, request("keeps a connection back"))
		link.Cut()
		link.Heal()
		must(t, newManager(t, store).Do(t.Context(), "k", nothing, lock.Wait(0)))
	})
}

func TestRecordThatWaitsForARowGivesUpWhileOthersAreAnswered(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, d database) {
		store := d.store(t, client{})
		create := func(ctx context.Context) error {
			_, err := store.SwapRecord(ctx, driver.Revision{}, succeeded("pay"), 0)
			return err
		}
		defer keepOpen(t, store, keys(patience, "k"), create)(nil) //nolint:errcheck // only frees the row
		result := make(chan error, 1)
		go func() { result <- driver.WithDeadline(t.Context(), time.Now(), create) }()
		for len(result) == 0 {
			inspect(t, store, "other")
			time.Sleep(20 * time.Millisecond)
		}
		// The statement's own timeout, which is ten times as long, says "in time".
		if err := <-result; !errors.Is(err, driver.ErrNoReply) || !strings.Contains(err.Error(), "within") {
			t.Errorf("got error %v, want one for a wait that has run out", err)
		}
	})
}

func TestPingNamesAPgxPoolThatTheApplicationHasFilled(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, d database) {
		pool := d.pgxPool(t, client{conns: 1})
		conn, err := pool.Acquire(t.Context())
		must(t, err)
		defer conn.Release()
		err = newPgxStore(t, pool).Monitor("k").Check(t.Context())
		if err == nil || errors.Is(err, driver.ErrDown) || !strings.Contains(err.Error(), "pool is full") {
			t.Errorf("got error %v, want one that names the full pool", err)
		}
	})
}

// A muteConn sends nothing once it is muted, like a connection that a firewall has forgotten.
type muteConn struct {
	net.Conn
	muted *atomic.Bool
}

func (c muteConn) Write(data []byte) (int, error) {
	if c.muted.Load() {
		return len(data), nil
	}
	return c.Conn.Write(data)
}

func TestIdleConnectionsThatDiedInSilenceAreNoOutage(t *testing.T) {
	on(t, servers, func(t *testing.T, d database) {
		var muted atomic.Bool
		db := d.open(t, client{conns: 8, dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, addr)
			if err != nil || muted.Load() {
				return conn, err
			}
			return muteConn{conn, &muted}, nil
		}})
		fill(t, db)()
		muted.Store(true)
		if err := sqlstore.New(db, d.dialect).Monitor("k").Check(t.Context()); errors.Is(err, driver.ErrDown) {
			t.Errorf("a server that takes new connections counts as down: %v", err)
		}
	})
}
