package sql_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/sqlstore"
	"github.com/lockgen/lockgen/runtime/storetest/referee"
)

// awkward are two clients' settings that must make no difference.
var awkward = map[sqlstore.Dialect][2]string{
	sqlstore.Postgres: {
		"timezone=Pacific/Kiritimati&default_transaction_isolation=serializable",
		"timezone=Pacific/Pago_Pago&default_transaction_isolation=serializable&default_query_exec_mode=simple_protocol",
	},
	sqlstore.MySQL: {
		"time_zone='%2B13:00'&sql_mode='ANSI,NO_BACKSLASH_ESCAPES,TRADITIONAL'&charset=latin1&" + mysqlSerializable(),
		"time_zone='-11:00'&clientFoundRows=true&parseTime=true&" + mysqlSerializable(),
	},
	sqlstore.SQLite: {"_txlock=immediate", "_pragma=busy_timeout(5000)"},
}

func TestCrowdOnASmallPoolWithAwkwardSettings(t *testing.T) {
	on(t, allDialects, func(t *testing.T, d database) {
		judge := referee.New(t)
		var calls sync.WaitGroup
		for _, settings := range awkward[d.dialect] {
			db := d.open(t, client{settings: settings, conns: 4})
			m := newManager(t, sqlstore.New(db, d.dialect))
			for i := range 50 {
				calls.Go(func() {
					key := fmt.Sprint("订单'\\:", i%20)
					err := m.Do(t.Context(), key, func(ctx context.Context) error {
						defer judge.Enter(ctx, key, lock.Write)()
						return occupy(ctx, db, 10*time.Millisecond)
					}, lock.Wait(patience))
					if err != nil {
						t.Error(err)
					}
				})
			}
		}
		calls.Wait()
		if n := d.keyRows(t); n != 0 {
			t.Errorf("%d rows are left", n)
		}
	})
}

func occupy(ctx context.Context, db *sql.DB, length time.Duration) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	time.Sleep(length)
	return conn.Close()
}

func TestExpiryIgnoresTimeZones(t *testing.T) {
	on(t, servers, func(t *testing.T, d database) {
		east, west := d.store(t, client{settings: awkward[d.dialect][0]}), d.store(t, client{settings: awkward[d.dialect][1]})
		for key, pair := range map[string][2]*sqlstore.Store{"eastward": {west, east}, "westward": {east, west}} {
			brief := request(key)
			brief.Lease = time.Second
			_, first := take(t, pair[0], brief)
			take(t, pair[1], request(key))
			if early := time.Until(first.End()); early > 0 {
				t.Errorf("%s, the key was taken over %v before its lease ended", key, early)
			}
		}
	})
}

func TestBodiesThatHogThePoolDoNotStarveRenewals(t *testing.T) {
	on(t, allDialects, func(t *testing.T, d database) {
		hog(t, d.open(t, client{conns: 4}), d.dialect)
	})
}

func TestBodiesThatHogAPgxPoolDoNotStarveRenewals(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, d database) { hog(t, d.onPgxPool(t, 4), d.dialect) })
}

// hog has bodies take every connection that they can get, for two leases.
func hog(t *testing.T, db *sql.DB, dialect sqlstore.Dialect) {
	const lease = 3 * time.Second
	m := newManager(t, sqlstore.New(db, dialect), lock.WithWatchdogLease(lease))
	until := time.Now().Add(2 * lease)
	var calls sync.WaitGroup
	for i := range 100 {
		calls.Go(func() {
			err := m.Do(t.Context(), fmt.Sprint("k", i), func(ctx context.Context) error {
				conn, err := db.Conn(ctx)
				if err != nil {
					return err
				}
				time.Sleep(time.Until(until))
				return conn.Close()
			}, lock.Wait(patience))
			if err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	eventually(t, "every connection is back", func() bool { return db.Stats().InUse == 0 })
}

func TestPgxPoolOfOneLeavesItsConnectionToTheBody(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, d database) {
		db := d.onPgxPool(t, 1)
		m := newManager(t, sqlstore.New(db, d.dialect))
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		for range 20 { // only the first may have to wait
			must(t, m.Do(ctx, "k", db.PingContext))
		}
	})
}

func TestFullPgxPoolRunsNoFallback(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, d database) {
		db := d.onPgxPool(t, 1)
		conn, err := db.Conn(t.Context())
		must(t, err)
		defer conn.Close()
		_, err = newManager(t, sqlstore.New(db, d.dialect)).Acquire(t.Context(), lock.Call{Key: "k", Lease: lock.Watchdog, Fallback: true})
		if !errors.Is(err, lock.ErrUnavailable) || !strings.Contains(err.Error(), "pool is full") {
			t.Errorf("got error %v, want one that names the pool", err)
		}
	})
}

func TestBurstOfIdempotentCallsOpensFewConnections(t *testing.T) {
	on(t, servers, func(t *testing.T, d database) {
		var db *sql.DB
		var most atomic.Int64
		db = d.open(t, client{tap: &tap{before: func(string) {
			if n := int64(db.Stats().InUse); n > most.Load() {
				most.Store(n)
			}
			time.Sleep(time.Millisecond)
		}}})
		m := newManager(t, sqlstore.New(db, d.dialect))
		var calls sync.WaitGroup
		for i := range 200 {
			calls.Go(func() {
				if err := idempotency.Do(t.Context(), m, idempotent(fmt.Sprint("pay:", i)), nothing); err != nil {
					t.Error(err)
				}
			})
		}
		calls.Wait()
		if n := most.Load(); n > 18 {
			t.Errorf("200 calls used %d connections at once, want at most 18", n)
		}
	})
}

// By default a *sql.DB closes all but two of the connections that it gets back.
func TestBurstOfRecordsReusesItsConnections(t *testing.T) {
	on(t, servers, func(t *testing.T, d database) {
		db := d.open(t, client{tap: &tap{before: func(string) { time.Sleep(time.Millisecond) }}})
		db.SetMaxIdleConns(0)
		store := sqlstore.New(db, d.dialect)
		var calls sync.WaitGroup
		for i := range 200 {
			calls.Go(func() {
				if _, err := store.Record(t.Context(), fmt.Sprint("pay:", i)); err != nil {
					t.Error(err)
				}
			})
		}
		calls.Wait()
		eventually(t, "every connection is back", func() bool { return db.Stats().InUse == 0 })
		if n := db.Stats().MaxIdleClosed; n > 100 {
			t.Errorf("200 calls opened %d connections", n)
		}
	})
}

func TestKeysAndRecordAreTakenAfterAWaitForThePool(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, d database) {
		db := d.open(t, client{conns: 1})
		store, swap := sqlstore.New(db, d.dialect), &driver.Swap{Next: succeeded("k")}
		start, empty := time.Now(), fill(t, db)
		time.AfterFunc(time.Second, empty)
		grants, err := store.AcquireAll(t.Context(), []driver.Claim{store.Claim(request("k"))}, swap)
		must(t, err)
		if !swap.Done() {
			t.Fatal("a store's first call did not get a free key")
		}
		if after := grants[0].Start.Sub(start); after < time.Second {
			t.Errorf("the wait for the pool counts against the lease: it began after %v", after)
		}
	})
}

func TestHoldsPinNoConnections(t *testing.T) {
	on(t, allDialects, func(t *testing.T, d database) {
		for limit, keptBack := range map[int]int{1: 0, 4: 1} {
			db := d.open(t, client{conns: limit})
			store := sqlstore.New(db, d.dialect)
			pruneNever(store)
			var claims []driver.Claim
			for i := range 10 {
				claim, _ := take(t, store, request(fmt.Sprint("k", i)))
				claims = append(claims, claim)
			}
			if n := db.Stats().InUse; n != keptBack {
				t.Errorf("with a limit of %d, ten holds use %d connections, want %d", limit, n, keptBack)
			}
			for _, claim := range claims {
				must(t, claim.Release(t.Context()))
			}
			if n := db.Stats().InUse; n != 0 {
				t.Errorf("with a limit of %d, no holds use %d connections", limit, n)
			}
		}
	})
}

func TestKeyThatIsLeftToExpireKeepsNoConnection(t *testing.T) {
	on(t, allDialects, func(t *testing.T, d database) {
		db := d.open(t, client{conns: 4})
		must(t, newManager(t, sqlstore.New(db, d.dialect)).Do(t.Context(), "k", nothing, lock.AtLeast(time.Hour)))
		eventually(t, "every connection is back", func() bool { return db.Stats().InUse == 0 })
	})
}

func TestLongWaitForThePoolIsNoOutage(t *testing.T) {
	on(t, allDialects, func(t *testing.T, d database) {
		db := d.open(t, client{conns: 2})
		store := sqlstore.New(db, d.dialect)
		for range 2 {
			conn, err := db.Conn(t.Context())
			must(t, err)
			time.AfterFunc(driver.MaxReplyTimeout+2*time.Second, func() { _ = conn.Close() })
		}

		once := request("hurried")
		once.Deadline = time.Now()
		_, err := store.Claim(once).Acquire(t.Context())
		if err == nil || errors.Is(err, driver.ErrBusy) || !strings.Contains(err.Error(), "all 2 connections") {
			t.Errorf("a claim that cannot wait got %v, want an error that names the pool", err)
		}

		start := time.Now()
		if _, grant := take(t, store, request("patient")); grant.Start.Sub(start) < driver.MaxReplyTimeout {
			t.Errorf("the wait for the pool counts against the lease: it began after %v", grant.Start.Sub(start))
		}
	})
}

// Each try at a release is short. If each began at the back of the queue, none
// would get through a long one, and the key would stay taken for its whole lease.
func TestReleaseKeepsItsPlaceInTheQueueForAConnection(t *testing.T) {
	on(t, allDialects, func(t *testing.T, d database) {
		db := d.open(t, client{conns: 1})
		lasting := request("k")
		lasting.Lease = time.Hour
		claim, _ := take(t, sqlstore.New(db, d.dialect), lasting)
		conn, err := db.Conn(t.Context())
		must(t, err)

		ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		defer cancel()
		want(t, claim.Release(ctx), context.DeadlineExceeded)
		time.Sleep(2 * time.Second)
		must(t, conn.Close())
		eventually(t, "the key is free", func() bool { return d.keyRows(t) == 0 })
	})
}

func TestCallsThatDoNotWaitReachASlowServerInTheEnd(t *testing.T) {
	on(t, servers, func(t *testing.T, d database) {
		m := newManager(t, d.store(t, client{dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
			time.Sleep(2 * time.Second)
			return new(net.Dialer).DialContext(ctx, network, addr)
		}}))
		eventually(t, "a call succeeds", func() bool { return m.Do(t.Context(), "k", nothing, lock.Wait(0)) == nil })
	})
}
