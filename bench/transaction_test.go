package bench

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/pgxstore"
	"github.com/lockgen/lockgen/runtime/sqlstore"
	"github.com/lockgen/lockgen/test/testserver"
)

const (
	shopTables = `CREATE TABLE accounts AS SELECT n::text AS id, 0::bigint AS cents FROM generate_series(0, 9999) AS n;
		ALTER TABLE accounts ADD PRIMARY KEY (id); ANALYZE accounts;
		CREATE TABLE requests (id text PRIMARY KEY, result bytea)`
	balance       = "SELECT cents FROM accounts WHERE id = $1"
	insertRequest = "INSERT INTO requests (id) VALUES ($1) ON CONFLICT DO NOTHING"
	storeResult   = "UPDATE requests SET result = $2 WHERE id = $1"
)

// BenchmarkTransactions times idempotent tx=true beside the same transaction by hand,
// and the joined handle beside its pool. Locks, records and data are on one PostgreSQL
// that syncs each commit, behind a pool of 20. Run it with -benchtime=1x.
func BenchmarkTransactions(b *testing.B) {
	server := testserver.StartPostgres(b, "fsync=on")
	db := openPoolOf20(b, server.DSN("postgres"))
	_, err := db.ExecContext(b.Context(), shopTables)
	check(b, errors.Join(err, sqlstore.New(db, sqlstore.Postgres).Migrate(b.Context()), db.Close()))

	for name, open := range map[string]func(testing.TB, string) dataLayer{"sqlstore": openSQLLayer, "pgxstore": openPgxLayer} {
		on := func(name string, baseline bool, newClient func(dataLayer) client) contender {
			return throughput(name, baseline, func(tb testing.TB, addr string) client {
				return newClient(open(tb, strings.Replace(server.DSN("postgres"), server.Addr, addr, 1)))
			})
		}
		b.Run(name, func(b *testing.B) {
			for _, w := range []workload{
				{"Tx1", "idempotent tx=true with a key on " + name + ", far", 1, 1, false, 0, far},
				{"Tx64", "idempotent tx=true with a key on " + name + ", 64 callers, far", 1, 64, false, 0, far},
			} {
				compare(b, w, server.Addr, 0.7, on("lockgen", false, dataLayer.wrapped), on("by hand", true, dataLayer.byHand))
			}
			compare(b, workload{"Joined", "a query outside tx=true on " + name + ", 8 callers", 1, 8, false, 0, 0}, server.Addr, 0.9,
				on("joined handle", false, func(l dataLayer) client { return l.reading(l.queryJoined) }),
				on("plain pool", true, func(l dataLayer) client { return l.reading(l.queryPool) }))
		})
	}
}

// A dataLayer is database/sql or pgx.
type dataLayer struct {
	store interface {
		driver.Store
		driver.Transactor
	}
	bank                   *bank
	queryJoined, queryPool queryFunc
	begin                  func(context.Context) (_ execFunc, commit func() error, _ error)
	close                  func()
}

type queryFunc func(ctx context.Context, id string) interface{ Scan(...any) error }

func queryOn[R interface{ Scan(...any) error }](query func(context.Context, string, ...any) R) queryFunc {
	return func(ctx context.Context, id string) interface{ Scan(...any) error } { return query(ctx, balance, id) }
}

func openSQLLayer(tb testing.TB, dsn string) dataLayer {
	pool := openPoolOf20(tb, dsn)
	store := sqlstore.New(pool, sqlstore.Postgres)
	begin := func(ctx context.Context) (execFunc, func() error, error) {
		tx, err := pool.BeginTx(ctx, nil)
		return execOn(tx.ExecContext), tx.Commit, err
	}
	db := store.DB()
	return dataLayer{store, newSQLBank(store), queryOn(db.QueryRowContext), queryOn(pool.QueryRowContext), begin, func() { _ = db.Close() }}
}

func openPgxLayer(tb testing.TB, dsn string) dataLayer {
	config, err := pgxpool.ParseConfig(dsn)
	check(tb, err)
	config.MaxConns, config.MinConns = 20, 20
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	check(tb, err)
	store := pgxstore.New(pool)
	begin := func(ctx context.Context) (execFunc, func() error, error) {
		tx, err := pool.Begin(ctx)
		if err != nil {
			return nil, nil, err
		}
		return execOn(tx.Exec), func() error { return tx.Commit(ctx) }, nil
	}
	db := store.DB()
	return dataLayer{store, newPgxBank(store), queryOn(db.QueryRow), queryOn(pool.QueryRow), begin, func() { _ = store.Close(); pool.Close() }}
}

func (l dataLayer) wrapped() client {
	locks := lock.NewManager(l.store, lock.WithTransactions(l.store))
	s := newLockedBank(l.bank, locks)
	return client{func(ctx context.Context, u *user) error {
		_, err := s.deposit(ctx, strconv.Itoa(u.number), newRequestID(), 1250)
		return err
	}, func() {
		_ = locks.Shutdown(context.Background())
		l.close()
	}}
}

// byHand takes no lock.
func (l dataLayer) byHand() client {
	return client{func(ctx context.Context, u *user) error {
		exec, commit, err := l.begin(ctx)
		if err != nil {
			return err
		}
		id := newRequestID()
		result, _ := json.Marshal(receipt{ID: id, Cents: 1250})
		return errors.Join(exec(ctx, insertRequest, id), exec(ctx, credit, strconv.Itoa(u.number)), exec(ctx, storeResult, id, result), commit())
	}, l.close}
}

func (l dataLayer) reading(query queryFunc) client {
	return client{func(ctx context.Context, u *user) error { return query(ctx, strconv.Itoa(u.number)).Scan(new(int64)) }, l.close}
}
