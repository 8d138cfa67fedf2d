package datalayers

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/pgxstore"
	"github.com/lockgen/lockgen/runtime/sqlstore"
	"github.com/lockgen/lockgen/runtime/storetest"
	"github.com/lockgen/lockgen/runtime/storetest/faultnet"
)

// dbtx is the most that sqlc's generated code asks of its database.
type dbtx interface {
	Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
	Query(context.Context, string, ...any) (pgx.Rows, error)
	QueryRow(context.Context, string, ...any) pgx.Row
	CopyFrom(context.Context, pgx.Identifier, []string, pgx.CopyFromSource) (int64, error)
	SendBatch(context.Context, *pgx.Batch) pgx.BatchResults
}

const insertEntry = "INSERT INTO entries (id) VALUES ($1)"

func insert(ctx context.Context, on dbtx, id int) error {
	_, err := on.Exec(ctx, insertEntry, id)
	return err
}

func openPgx(t *testing.T, source string, conns int32, adjust func(*pgxpool.Config)) (*pgxstore.Store, *pgxpool.Pool) {
	config, err := pgxpool.ParseConfig(source)
	if err != nil {
		t.Fatal(err)
	}
	config.MaxConns = conns
	if adjust != nil {
		adjust(config)
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		t.Fatal(err)
	}
	store := pgxstore.New(pool)
	t.Cleanup(func() {
		_ = store.Close()
		go pool.Close() // would wait for a connection whose link a test has stalled
	})
	return store, pool
}

func newPgxShop(t *testing.T, options ...lock.Option) (shop, *pgxstore.DB) {
	t.Parallel()
	s, source := newShop(t, sqlstore.Postgres)
	s.exec("CREATE TYPE mood AS ENUM ('sad', 'glad')")
	store, _ := openPgx(t, source, 4, func(config *pgxpool.Config) {
		config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
			types, err := conn.LoadTypes(ctx, []string{"mood", "_mood"})
			conn.TypeMap().RegisterTypes(types)
			return err
		}
	})
	s.must(store.Migrate(t.Context()))
	s.manage(store, store, options...)
	return s, store.DB()
}

func TestPgxJoinsTheTransaction(t *testing.T) {
	s, db := newPgxShop(t)
	checkRepository(s, repository{
		add: func(ctx context.Context, id int) error { return insert(ctx, db, id) },
		count: func(ctx context.Context) (n int, err error) {
			err = db.QueryRow(ctx, "SELECT count(*) FROM entries").Scan(&n)
			return n, err
		},
		inTx: func(ctx context.Context, work func(func(int) error) error) error {
			return pgx.BeginTxFunc(ctx, db, pgx.TxOptions{}, func(tx pgx.Tx) error {
				return work(func(id int) error { return insert(ctx, tx, id) })
			})
		},
	})
}

func TestPgxBatchesCopiesAndPreparedStatements(t *testing.T) {
	s, db := newPgxShop(t)
	s.wantAtomic(1+2+4+8+16+32, func(ctx context.Context) error {
		_, err := db.CopyFrom(ctx, pgx.Identifier{"entries"}, []string{"id"}, pgx.CopyFromRows([][]any{{1}, {2}}))
		s.must(err)

		batch := new(pgx.Batch)
		batch.Queue(insertEntry, 4)
		batch.Queue("SELECT sum(id) FROM entries")
		results := db.SendBatch(ctx, batch)
		s.wantText(insert(ctx, db, 64), "close its results first")
		var sum int
		_, err = results.Exec()
		s.must(errors.Join(err, results.QueryRow().Scan(&sum), results.Close()))
		if sum != 7 {
			t.Errorf("the batch saw entries %b", sum)
		}

		batch = new(pgx.Batch)
		batch.BeginTx(pgx.TxOptions{})
		batch.Queue(insertEntry, 8)
		results = db.SendBatch(ctx, batch)
		s.must(errors.Join(results.Close(), results.Tx().Commit(ctx)))

		tx := pgxstore.Tx(ctx)
		_, err = tx.Prepare(ctx, "insert", insertEntry)
		s.must(err)
		_, err = tx.Exec(ctx, "insert", 16)
		s.must(err)
		s.want(db.QueryRow(ctx, "SELECT 1 WHERE false").Scan(new(int)), pgx.ErrNoRows)
		return add(ctx, sqlstore.Tx(ctx), 32)
	})

	s.wantText(s.call(func(ctx context.Context) error {
		batch := new(pgx.Batch)
		batch.Queue(insertEntry, 1)
		db.SendBatch(ctx, batch)
		return nil
	}), "close its results first")
	s.wantText(s.call(func(ctx context.Context) error {
		_, err := db.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.Serializable})
		return err
	}), "WithIsolation")

	var late pgx.Tx
	s.must(s.call(func(ctx context.Context) error {
		late = pgxstore.Tx(ctx)
		objects := late.LargeObjects()
		_, err := objects.Create(ctx, 0)
		return err
	}))
	objects := late.LargeObjects()
	_, err := objects.Create(t.Context(), 0)
	s.want(err, pgx.ErrTxClosed)
	s.want(insert(t.Context(), late, 1), pgx.ErrTxClosed)
	s.want(late.QueryRow(t.Context(), insertEntry, 1).Scan(), pgx.ErrTxClosed)
	s.want(late.SendBatch(t.Context(), new(pgx.Batch)).Close(), pgx.ErrTxClosed)
	s.wantSum(0)
	if pgxstore.Tx(t.Context()) != nil {
		t.Error("there is a transaction outside the call")
	}
}

func TestPgxStatementsRunWhileRowsAreOpen(t *testing.T) {
	s, db := newPgxShop(t)
	type row struct {
		N     int
		Moods []string
		Note  *string
	}
	read := func(ctx context.Context, meanwhile func(n int)) []any {
		rows, _ := db.Query(ctx, "SELECT 1 << n AS n, ARRAY['glad'::mood] AS moods, NULL::text AS note FROM generate_series(0, 3) AS n")
		n := 1
		all, err := pgx.CollectRows(rows, func(r pgx.CollectableRow) (any, error) {
			meanwhile(n) // between Next and Scan
			n <<= 1
			byName, errScan := pgx.RowToStructByName[row](r)
			asMap, errValues := pgx.RowToMap(r)
			return []any{byName, asMap}, errors.Join(errScan, errValues)
		})
		s.must(err)
		return append(all, rows.CommandTag().String())
	}
	want := read(t.Context(), func(int) {})
	s.wantAtomic(1+2+4+8, func(ctx context.Context) error {
		for _, meanwhile := range []func(int){func(int) {}, func(n int) { s.must(insert(ctx, db, n)) }} {
			if got := read(ctx, meanwhile); !reflect.DeepEqual(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		}
		return nil
	})

	s.wantText(s.call(func(ctx context.Context) error {
		rows, _ := db.Query(ctx, "SELECT 1 / n FROM generate_series(1, 0, -1) AS n")
		_ = insert(ctx, db, 1)
		_, err := pgx.CollectRows(rows, pgx.RowTo[int])
		return err
	}), "division by zero")
}

func TestPgxBodiesThatFillThePoolKeepTheirLocks(t *testing.T) {
	const lease = 1500 * time.Millisecond
	s, db := newPgxShop(t, lock.WithWatchdogLease(lease))
	var callers sync.WaitGroup
	for i := range 4 {
		callers.Go(func() {
			err := s.locks.Do(t.Context(), fmt.Sprint(i), func(ctx context.Context) error {
				_, err := db.Exec(ctx, "SELECT pg_sleep($1)", 1.2*lease.Seconds())
				return err
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
}

func TestPgxTellsASilentServerFromAFullPool(t *testing.T) {
	t.Parallel()
	s, source := newShop(t, sqlstore.Postgres)
	link := faultnet.NewLink()
	t.Cleanup(link.Cut)
	store, pool := openPgx(t, source, 2, func(config *pgxpool.Config) { config.ConnConfig.DialFunc = link.Dial })
	first, errFirst := pool.Acquire(t.Context())
	second, errSecond := pool.Acquire(t.Context())
	s.must(errors.Join(errFirst, errSecond))
	if err := store.Monitor("k").Check(t.Context()); errors.Is(err, driver.ErrDown) {
		t.Errorf("a full pool passed for an outage: %v", err)
	}
	s.must(errors.Join(first.Hijack().Close(t.Context()), second.Hijack().Close(t.Context())))
	link.Stall()
	s.want(store.Monitor("k").Check(t.Context()), driver.ErrDown)
}

func TestPgxRecords(t *testing.T) {
	t.Parallel()
	_, source := newShop(t, sqlstore.Postgres)
	store, _ := openPgx(t, source, 8, nil)
	storetest.RunRecords(t, func(*testing.T) (driver.Store, driver.Records) { return store, store })
}

// pgx reports a failed query only through its rows.
func TestPgxRetryRunsAfterAHangUpInMidQueryButNotAfterAGateway(t *testing.T) {
	s, db := newPgxShop(t)
	pay := func(key, query string, end error) error {
		ctx, hangUp := context.WithCancel(t.Context())
		defer hangUp()
		call := idempotency.Call{Key: key, Keep: time.Hour, Lock: lock.Call{Name: "Pay", Wait: time.Minute, Lease: lock.Watchdog, Tx: true}}
		return idempotency.Do(ctx, s.locks, call, func(ctx context.Context) error {
			rows, _ := db.Query(ctx, query)
			if strings.Contains(query, "pg_sleep") {
				hangUp()
			}
			rows.Close()
			return errors.Join(rows.Err(), end)
		})
	}
	s.want(pay("query", "SELECT repeat('x', 100000), pg_sleep(n) FROM unnest(ARRAY[0, 0, 1]) AS n", nil), context.Canceled)
	s.must(pay("query", "SELECT 1", nil))

	s.want(pay("gateway", "SELECT 1", context.DeadlineExceeded), context.DeadlineExceeded)
	s.want(pay("gateway", "SELECT 1", nil), lock.ErrOutcomeUnknown)
}
