package sql_test

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/pgxstore"
	"github.com/lockgen/lockgen/runtime/sqlstore"
	"github.com/lockgen/lockgen/runtime/storetest/referee"
)

// A queryCount is a tracer of pgx.
type queryCount struct{ atomic.Int64 }

func (c *queryCount) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	c.Add(1)
	return ctx
}

func (*queryCount) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func (d database) pgxStore(t testing.TB, configure func(*pgx.ConnConfig)) *pgxstore.Store {
	return newPgxStore(t, d.pgxPool(t, client{configure: configure}))
}

// awaitHandOff has a claim wait for its key, and returns once it has asked for a hand-off.
func (d database) awaitHandOff(t *testing.T, claim driver.Claim) (granted func() driver.Grant) {
	if pgbouncer != "" {
		t.Skip("nobody listens behind a pooler")
	}
	var grant driver.Grant
	var err error
	var waiting sync.WaitGroup
	waiting.Go(func() { grant, err = claim.Acquire(t.Context()) })
	t.Cleanup(func() {
		waiting.Wait()
		_ = claim.Release(context.Background()) // or its pool would not close
	})
	eventually(t, "the waiter listens", func() bool {
		return d.number(t, `SELECT count(*) FROM lockgen_locks WHERE others LIKE '%handOff%'`) == 1
	})
	return func() driver.Grant {
		waiting.Wait()
		must(t, err)
		return grant
	}
}

func TestKeyIsHandedToAWaiterThatListens(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, d database) {
		plain, listening := d.store(t, client{}), d.pgxStore(t, nil)
		req := request("订单 '\\\x00")
		req.Name, req.ReservedTokens = "\"Pay\\\x00é", 1000
		// A poll that meets the hand-off half-way takes the key itself, for its whole lease.
		eventually(t, "a waiter starts on the term of its place", func() bool {
			var log tokenLog
			holder, grant := take(t, plain, req)
			log.note(t, grant)
			waiter := listening.Claim(req)
			granted := d.awaitHandOff(t, waiter)
			must(t, holder.Release(t.Context()))
			grant = granted()
			log.note(t, grant)

			state := inspect(t, plain, req.Key)
			if len(state.Holders) != 1 || state.Holders[0].Name != req.Name || state.Waiters != 0 {
				t.Fatalf("after the hand-off, the key is %+v", state)
			}
			if promised, left := time.Until(grant.End()), state.Holders[0].LeaseLeft; promised > left+2*time.Millisecond {
				t.Errorf("the grant promises %v, and the database only %v", promised, left)
			}
			wantBusy(t, plain, req)
			renewals := []driver.Renewal{{Claim: waiter, Lease: time.Minute}}
			listening.Renew(t.Context(), renewals)
			must(t, errors.Join(renewals[0].Err, waiter.Release(t.Context()), log.pass(t, plain, req)))
			if n := d.keyRows(t); n != 0 {
				t.Errorf("%d rows are left", n)
			}
			return grant.Length < req.Lease
		})
	})
}

func TestWaiterThatMissesItsHandOffFindsItByPolling(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, d database) {
		var missed atomic.Bool
		deaf := d.pgxStore(t, func(c *pgx.ConnConfig) {
			c.OnNotification = func(*pgconn.PgConn, *pgconn.Notification) { missed.Store(true) }
		})
		holder, _ := take(t, d.store(t, client{}), request("k"))
		granted := d.awaitHandOff(t, deaf.Claim(request("k")))
		must(t, holder.Release(t.Context()))
		if grant := granted(); grant.Length != time.Minute {
			t.Errorf("the poll got a term of %v, want the whole lease", grant.Length)
		}
		eventually(t, "the notification has gone astray", missed.Load)
	})
}

// A process that was paused can hear of a hand-off that ended long ago.
func TestHandOffOfAnEarlierPlaceGrantsNothing(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, d database) {
		plain := d.store(t, client{})
		holder, _ := take(t, plain, request("k"))
		granted := d.awaitHandOff(t, d.pgxStore(t, nil).Claim(request("k")))
		d.exec(t, `SELECT pg_notify(split_part(w->>'owner', ':', 1), concat_ws(' ', '6b', w->>'owner', (w->>'until')::bigint - 4000000, 7))
			FROM (SELECT convert_from(others, 'UTF8')::json->'waiters'->0 AS w FROM lockgen_locks) AS first`)
		time.Sleep(100 * time.Millisecond)
		must(t, holder.Release(t.Context()))
		if granted().Token == 7 {
			t.Error("the waiter took a stale notification for its grant")
		}
	})
}

func TestLastReaderWakesAWriterThatListens(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, d database) {
		var woken atomic.Bool
		store := d.pgxStore(t, func(c *pgx.ConnConfig) {
			c.OnNotification = func(_ *pgconn.PgConn, n *pgconn.Notification) { woken.Store(strings.HasPrefix(n.Payload, "6b ")) }
		})
		reading := request("k")
		reading.Mode = driver.Read
		reader, _ := take(t, d.store(t, client{}), reading)
		granted := d.awaitHandOff(t, store.Claim(request("k")))
		must(t, reader.Release(t.Context()))
		granted()
		eventually(t, "the writer is notified", woken.Load)
	})
}

// A deafConnector passes for one that listens, and hears nothing.
type deafConnector struct{ sqldriver.Connector }

type deafDriver struct{ sqldriver.Driver }

func (c deafConnector) Driver() sqldriver.Driver { return deafDriver{c.Connector.Driver()} }

func (deafDriver) Listen(ctx context.Context, _ string, ready func(), _ func(string)) error {
	ready()
	<-ctx.Done()
	return ctx.Err()
}

func TestJoinThatLandsAfterItsWithdrawalQueuesNobody(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, d database) {
		plain, tap := d.store(t, client{}), new(tap)
		db := sql.OpenDB(deafConnector{tappedConnector{d.connector(t, client{}), tap}})
		t.Cleanup(func() { _ = db.Close() })
		store := sqlstore.New(db, d.dialect)
		takeAll(t, plain, "k", "keeps the listener going")
		d.awaitHandOff(t, store.Claim(request("keeps the listener going")))

		tap.loseRequest(updateLock + " SET revision = revision + 1, others_until")
		claim := store.Claim(request("k"))
		_, err := claim.Acquire(t.Context())
		want(t, err, errTapped)
		must(t, claim.Release(t.Context()))
		tap.deliver(t, d.patient(t))
		if n := inspect(t, plain, "k").Waiters; n != 0 {
			t.Errorf("%d claims wait", n)
		}
	})
}

// Behind a pooler this shows that polling is enough, and that no session is left listening.
func TestHotKeyPassesBetweenProcessesThatListenAndThatPoll(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, d database) {
		judge := referee.New(t)
		var calls sync.WaitGroup
		for i, store := range []driver.Store{d.pgxStore(t, nil), d.pgxStore(t, nil), d.pgxStore(t, nil), d.store(t, client{})} {
			m := newManager(t, store)
			for caller := range 1 + i%2 {
				calls.Go(func() {
					for round := range 30 {
						mode, options := lock.Write, []lock.CallOption{lock.Wait(patience)}
						if (round+caller)%7 == 0 {
							mode, options = lock.Read, append(options, lock.Shared())
						}
						err := m.Do(t.Context(), "k", func(ctx context.Context) error {
							defer judge.Enter(ctx, "k", mode)()
							return driver.Sleep(ctx, time.Millisecond)
						}, options...)
						if err != nil {
							t.Error(err)
						}
					}
				})
			}
		}
		calls.Wait()
		for range 8 {
			if d.number(t, "SELECT count(*) FROM pg_listening_channels()") > 0 {
				t.Fatal("a shared session listens")
			}
		}
	})
}

// BenchmarkHotKey counts the statements that it takes to pass one key between eight processes.
func BenchmarkHotKey(b *testing.B) {
	d, count := newDatabase(b, sqlstore.Postgres), new(queryCount)
	var left atomic.Int64
	left.Store(int64(b.N))
	var calls sync.WaitGroup
	for range 8 {
		m := newManager(b, d.pgxStore(b, func(c *pgx.ConnConfig) { c.Tracer = count }))
		calls.Go(func() {
			for left.Add(-1) >= 0 {
				err := m.Do(b.Context(), "k", func(ctx context.Context) error { return driver.Sleep(ctx, time.Millisecond) }, lock.Wait(patience))
				if err != nil {
					b.Error(err)
				}
			}
		})
	}
	calls.Wait()
	b.ReportMetric(float64(count.Load())/float64(b.N), "statements/op")
}
