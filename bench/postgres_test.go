package bench

import (
	"context"
	"database/sql"
	"errors"
	"hash/fnv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lockgen/lockgen/runtime/pgxstore"
	"github.com/lockgen/lockgen/runtime/sqlstore"
	"github.com/lockgen/lockgen/test/testserver"
)

var workloadPostgresKeys = workload{
	name: "P", about: "256 callers, distinct keys, 1 ms body, 1 ms RTT",
	instances: 1, callers: 256, body: time.Millisecond, rtt: time.Millisecond,
}

// BenchmarkPostgres races the SQL store against PostgreSQL's own advisory locks,
// on a server that syncs each commit. Each instance has a pool of 20.
func BenchmarkPostgres(b *testing.B) {
	server := testserver.StartPostgres(b, "fsync=on")
	advisory := inGo("pg_advisory_lock", true, openAdvisoryLock)
	for _, c := range []struct {
		workload
		ratio float64
	}{{workloadPostgresKeys, 3}, {workloadD, 0.7}} {
		b.Run(c.name, func(b *testing.B) {
			dsn := strings.Replace(server.DSN("postgres"), server.Addr, delayed(b, server.Addr, c.rtt), 1)
			for _, ours := range []contender{inGo("lockgen on pgxstore", false, openPgxStore), inGo("lockgen on sqlstore", false, openPostgresStore)} {
				standings := race(b, c.workload, dsn, []contender{ours, advisory})
				printTable(c.workload, standings, perSecond, waitP99, leastShare)
				printVerdict(target{perSecond, c.ratio, true}, standings)
			}
		})
	}
}

func openPoolOf20(tb testing.TB, dsn string) *sql.DB {
	db, err := sql.Open("pgx", dsn)
	check(tb, err)
	db.SetMaxOpenConns(20)
	db.SetMaxIdleConns(20)
	return db
}

func openPostgresStore(tb testing.TB, dsn string) instance {
	db := openPoolOf20(tb, dsn)
	store := sqlstore.New(db, sqlstore.Postgres)
	check(tb, store.Migrate(tb.Context()))
	return onStore(store, func() { _ = db.Close() })
}

func openPgxStore(tb testing.TB, dsn string) instance {
	pool, err := pgxpool.New(tb.Context(), dsn+"&pool_max_conns=20")
	check(tb, err)
	store := pgxstore.New(pool)
	check(tb, store.Migrate(tb.Context()))
	return onStore(store, func() {
		_ = store.Close()
		pool.Close()
	})
}

func openAdvisoryLock(tb testing.TB, dsn string) instance {
	db := openPoolOf20(tb, dsn)
	return instance{run: func(ctx context.Context, id string, body func(context.Context)) error {
		hash := fnv.New64a()
		_, _ = hash.Write([]byte("bench:" + id))
		key := int64(hash.Sum64())
		conn, err := db.Conn(ctx)
		if err != nil {
			return err
		}
		if _, err = conn.ExecContext(ctx, "SELECT pg_advisory_lock($1)", key); err == nil {
			body(ctx)
			_, err = conn.ExecContext(ctx, "SELECT pg_advisory_unlock($1)", key)
		}
		return errors.Join(err, conn.Close())
	}, close: func() { _ = db.Close() }}
}
