package bench

import (
	"database/sql"
	"path/filepath"
	"strings"
	"testing"

	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"
	_ "modernc.org/sqlite"

	"github.com/lockgen/lockgen/runtime/memstore"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/runtime/sqlstore"
	"github.com/lockgen/lockgen/runtime/zkstore"
	"github.com/lockgen/lockgen/test/testserver"
)

// BenchmarkStores runs workloads A and C1 on every store, each as durable as
// its server is by default.
func BenchmarkStores(b *testing.B) {
	lone, replicated := testserver.StartRedis(b), testserver.StartReplicated(b, 2)
	evicting := testserver.StartRedis(b, testserver.RedisConfig("maxmemory 500mb", "maxmemory-policy volatile-lru"))
	postgres := testserver.StartPostgres(b, "fsync=on")
	mariadb := testserver.StartMariaDB(b, "--innodb-flush-log-at-trx-commit=1")
	zookeeper := testserver.StartZooKeeper(b, "forceSync=yes")
	mariadbDSN, file := mariadb.NewDatabase(b), filepath.Join(b.TempDir(), "locks.db")

	for _, w := range []workload{workloadA, workloadC1} {
		memory := memstore.New()
		via := func(server *testserver.Server) string { return delayed(b, server.Addr, w.rtt) }
		standings := race(b, w, "", []contender{
			inGo("memstore", false, func(testing.TB, string) instance { return onStore(memory, func() {}) }),
			at("Redis", via(lone.Server), lockgen.open),
			at("Redis that evicts", via(evicting.Server), lockgen.open),
			at("Redis, two replicas", via(replicated.Primary.Server), lockgen.open),
			at("PostgreSQL", strings.Replace(postgres.DSN("postgres"), postgres.Addr, via(postgres.Server), 1), openSQL("pgx", sqlstore.Postgres)),
			at("MariaDB", strings.Replace(mariadbDSN, mariadb.Addr, via(mariadb.Server), 1), openSQL("mysql", sqlstore.MySQL)),
			at("SQLite", file+"?_pragma=journal_mode(wal)", openSQL("sqlite", sqlstore.SQLite)),
			at("ZooKeeper", via(zookeeper.Server), openZooKeeper),
		})
		if w.hot {
			printTable(w, standings, perSecond, waitP99, leastShare)
		} else {
			printTable(w, standings, callP50)
		}
	}
}

// BenchmarkCluster shows what a cluster costs, beside a lone server.
func BenchmarkCluster(b *testing.B) {
	lone, cluster := testserver.StartRedis(b), testserver.StartCluster(b)
	contenders := []contender{
		at("one server", lone.Addr, lockgen.open),
		inGo("cluster of three", false, func(testing.TB, string) instance {
			client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: cluster.Addrs()})
			return onStore(redisstore.New(client), func() { _ = client.Close() })
		}),
	}
	printTable(workloadA, race(b, workloadA, "", contenders), callP50, allocs)
	printTable(workloadB, race(b, workloadB, "", contenders), perSecond)
	printTable(workloadC0, race(b, workloadC0, "", contenders), perSecond)
}

// at is a contender with a server of its own.
func at(name, addr string, open opener) contender {
	return inGo(name, false, func(tb testing.TB, _ string) instance { return open(tb, addr) })
}

func openSQL(driverName string, dialect sqlstore.Dialect) opener {
	return func(tb testing.TB, dsn string) instance {
		db, err := sql.Open(driverName, dsn)
		check(tb, err)
		store := sqlstore.New(db, dialect)
		check(tb, store.Migrate(tb.Context()))
		return onStore(store, func() { _ = db.Close() })
	}
}

func openZooKeeper(tb testing.TB, addr string) instance {
	store, err := zkstore.Connect([]string{addr})
	check(tb, err)
	return onStore(store, func() { _ = store.Close() })
}
