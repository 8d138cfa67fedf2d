package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lockgen/lockgen/cmd/lockctl/internal/storeurl"
	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/etcdstore"
	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/runtime/sqlstore"
	"github.com/lockgen/lockgen/runtime/zkstore"
	"github.com/lockgen/lockgen/test/testserver"
)

// A deployment starts a store, and returns it as a service would open it, with
// the URL by which an operator should find the same.
type deployment func(*testing.T) (storeurl.Locks, string)

var deployments = map[string]deployment{
	"redis": onRedis,
	"redisson": func(t *testing.T) (storeurl.Locks, string) {
		server := testserver.StartRedis(t)
		return redisstore.New(server.Client(t), redisstore.WithPrefix(""), redisstore.WithRedisson()),
			"redis://" + server.Addr + "?prefix=&redisson=true"
	},
	"mutual tls and a password": func(t *testing.T) (storeurl.Locks, string) {
		server := testserver.StartRedis(t, testserver.RedisTLS(),
			testserver.RedisConfig("requirepass p@ss/word", "tls-auth-clients yes", "tls-ca-cert-file cert.pem"))
		return redisStore(t, redis.NewClient(&redis.Options{Addr: server.Addr, Password: "p@ss/word", DB: 3})),
			"rediss://:p%40ss%2Fword@" + server.TLSAddr + fmt.Sprintf("/3?tls_ca=%[1]s/cert.pem&tls_cert=%[1]s/cert.pem&tls_key=%[1]s/key.pem", server.Dir)
	},
	"sentinel": func(t *testing.T) (storeurl.Locks, string) {
		s := testserver.StartSentinel(t, 1, testTimeout)
		return redisstore.New(s.Primary.Client(t)),
			fmt.Sprintf("redis+sentinel://%s?master_name=%s&addr=%s", s.Addrs()[0], s.MasterName, s.Addrs()[1])
	},
	"cluster": func(t *testing.T) (storeurl.Locks, string) {
		addrs := testserver.StartCluster(t).Addrs()
		return redisStore(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs})), "redis+cluster://" + addrs[0]
	},
	"postgres": func(t *testing.T) (storeurl.Locks, string) {
		url := testserver.StartPostgres(t).NewDatabase(t)
		return sqlStore(t, "pgx", url, sqlstore.Postgres), url
	},
	"mysql": func(t *testing.T) (storeurl.Locks, string) {
		server := testserver.StartMariaDB(t)
		dsn := server.NewDatabase(t)
		return sqlStore(t, "mysql", dsn, sqlstore.MySQL), "mysql://root@" + server.Addr + "/" + path.Base(dsn) + "?timeout=1m"
	},
	"sqlite": onSQLite,
	"zookeeper": func(t *testing.T) (storeurl.Locks, string) {
		addr := testserver.StartZooKeeper(t).Addr
		store, err := zkstore.Connect([]string{addr}, zkstore.WithRoot("/shop/locks"), zkstore.WithDigest("ops", "secret"))
		check(t, err)
		t.Cleanup(func() { _ = store.Close() })
		return store, "zk://ops:secret@" + addr + "," + addr + "/shop/locks?session_timeout=20s"
	},
	"etcd": func(t *testing.T) (storeurl.Locks, string) {
		server := testserver.StartEtcd(t)
		client, err := clientv3.NewFromURL(server.Addr)
		check(t, err)
		t.Cleanup(func() { _ = client.Close() })
		return etcdstore.New(client, etcdstore.WithPrefix("/shop/")),
			fmt.Sprintf("etcds://ops:secret@%[1]s,%[1]s?prefix=/shop/&tls_ca=%s/cert.pem", server.TLSAddr, server.Dir)
	},
}

func onRedis(t *testing.T) (storeurl.Locks, string) {
	server, prefix := sharedRedis(t), fmt.Sprintf("%s-%d:", t.Name(), time.Now().UnixNano())
	return redisstore.New(server.Client(t), redisstore.WithPrefix(prefix)), "redis://" + server.Addr + "?prefix=" + prefix
}

func onSQLite(t *testing.T) (storeurl.Locks, string) {
	file := filepath.Join(t.TempDir(), "shop 100%.db")
	return sqlStore(t, "sqlite", file, sqlstore.SQLite), "sqlite:" + file
}

func redisStore(t *testing.T, client redis.UniversalClient) *redisstore.Store {
	t.Cleanup(func() { _ = client.Close() })
	return redisstore.New(client)
}

func sqlStore(t *testing.T, driverName, dsn string, dialect sqlstore.Dialect) *sqlstore.Store {
	db, err := sql.Open(driverName, dsn)
	check(t, err)
	t.Cleanup(func() { _ = db.Close() })
	store := sqlstore.New(db, dialect)
	check(t, store.Migrate(t.Context()))
	return store
}

func TestEveryStore(t *testing.T) {
	t.Parallel()
	for name, deploy := range deployments {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store, url := deploy(t)
			findAndReleaseAStuckHolder(t, store, url)
			lockctl(t, 7, url, "run", "-wait=1m", "job", "--", "sh", "-c", `"$0" show job && exit 7`, os.Args[0]).says(" sh ")
			if store.Capabilities().Permits {
				runUnderPermits(t, store, url)
			}
			if _, ok := store.(driver.Records); ok {
				resolveAnUnknownOutcome(t, newManager(t, store), url)
			} else {
				lockctl(t, exitUsage, url, "records").says("-records-url")
			}
		})
	}
}

func findAndReleaseAStuckHolder(t *testing.T, store storeurl.Locks, url string) {
	const key, shown = "order:\x1b[2J\x00\xff", `"order:\x1b[2J\x00\xff"`
	stuck := hold(t, newManager(t, store), key, lock.Write)
	next, other := make(chan error, 1), newManager(t, store)
	go func() {
		next <- other.Do(t.Context(), key, func(context.Context) error { return nil }, lock.Wait(lock.Forever))
	}()
	awaitWaiter(t, store, key)

	lockctl(t, 0, url, "list").says(shown, "Orders.Pay").omits("\x1b", "\x00", "\xff")
	holders := lockctl(t, 0, url, "show", shown, "-json").result().Holders
	if len(holders) != 1 {
		t.Fatalf("holders: %+v", holders)
	}
	_, session := store.(*zkstore.Store)
	h, me := holders[0], driver.ThisProcess()
	if h.Key != shown || h.Mode != "write" || h.Host != me.Host || h.PID != me.PID || h.Name != "Orders.Pay" ||
		h.Age <= 0 || h.LeaseLeft > 31 || (h.LeaseLeft == 0) != session || h.Waiters != 1 {
		t.Errorf("holder: %+v", h)
	}

	start(t, url, "release", shown).answer("y\n").exits(0).says(h.Owner, "released "+shown)
	check(t, <-next)
	var err error
	stuck.Release(&err)
	if !errors.Is(err, lock.ErrLost) {
		t.Errorf("the released holder got %v", err)
	}
}

func runUnderPermits(t *testing.T, store storeurl.Locks, url string) {
	first, err := newManager(t, store).Acquire(t.Context(), lock.Call{Key: "export", Mode: lock.Permit, Permits: 2, Wait: testTimeout, Lease: lock.Watchdog})
	check(t, err)
	defer first.Release(nil)
	const showAndTryAThird = `"$0" show -json export && exec "$0" run -permits=2 -wait=0 export -- true`
	holders := lockctl(t, exitBusy, url, "run", "-permits=2", "export", "--", "sh", "-c", showAndTryAThird, os.Args[0]).result().Holders
	if len(holders) != 2 || holders[0].Mode != "permit" || holders[1].Mode != "permit" {
		t.Errorf("holders: %+v", holders)
	}
}

func awaitWaiter(t *testing.T, store driver.Inspector, key string) {
	t.Helper()
	eventually(t, "a waiter queues", func() bool {
		l, err := store.Lock(t.Context(), key)
		return err == nil && l.Waiters > 0
	})
}

func pay(t *testing.T, m *lock.Manager, key string, body func(context.Context) error) error {
	call := idempotency.Call{Lock: lock.Call{Name: "Orders.Pay", Wait: testTimeout, Lease: lock.Watchdog}, Key: key, Keep: time.Hour}
	return idempotency.Do(t.Context(), m, call, body)
}

func timeOut(context.Context) error { return lock.Unknown(errors.New("the gateway timed out")) }

func resolveAnUnknownOutcome(t *testing.T, m *lock.Manager, url string, flags ...string) {
	_ = pay(t, m, "pay:1", timeOut)
	records := lockctl(t, 0, url, append(flags, "records", "-json")...).result().Records
	if len(records) != 1 || records[0].Key != "pay:1" || records[0].State != "unknown" || records[0].Name != "Orders.Pay" {
		t.Errorf("records: %+v", records)
	}
	lockctl(t, 0, url, append(flags, "resolve", "-yes", "pay:1", "not-done")...).says("resolved pay:1")
	ran := false
	if err := pay(t, m, "pay:1", func(context.Context) error { ran = true; return nil }); err != nil || !ran {
		t.Errorf("the retry ran: %t, and returned %v", ran, err)
	}
}

func TestStoresThatAreDown(t *testing.T) {
	t.Parallel()
	// The silent server accepts connections and never answers.
	silent := testserver.StartRedis(t)
	silent.Pause(t)
	var processes []*process
	for _, addr := range []string{fmt.Sprint("127.0.0.1:", testserver.FreePort(t)), silent.Addr} {
		for _, url := range []string{
			"redis://ops:hunter2@%s", "redis+cluster://ops:hunter2@%s", "redis+sentinel://%s?master_name=m&password=hunter2",
			"postgres://ops:hunter2@%s/shop", "mysql://ops:hunter2@%s/shop", "zk://ops:hunter2@%s", "etcd://%s",
		} {
			processes = append(processes, start(t, fmt.Sprintf(url, addr), "list"))
		}
	}
	lockctl(t, exitUnavailable, "etcd://ops:hunter2@"+silent.Addr, "list").says("cannot log in").omits("hunter2")
	for _, p := range processes {
		p.exits(exitUnavailable).says("lockctl: cannot list the locks: ").omits("hunter2", "KEY")
	}
}

func TestStoresThatAreSetUpWrongly(t *testing.T) {
	t.Parallel()
	empty := filepath.Join(t.TempDir(), "empty.db")
	check(t, os.WriteFile(empty, nil, 0o600))
	lockctl(t, exitRefused, "sqlite://"+empty, "list").says("a table is missing")

	evicting := testserver.StartRedis(t, testserver.RedisConfig("maxmemory 50mb", "maxmemory-policy allkeys-lru", "requirepass right"))
	lockctl(t, exitRefused, "redis://:hunter2@"+evicting.Addr, "list").says("WRONGPASS").omits("hunter2")
	url := "redis://:right@" + evicting.Addr
	lockctl(t, exitRefused, url, "run", "k", "--", "echo", "it ran").says("noeviction").omits("it ran")
	lockctl(t, 0, url+"?eviction_risk=true", "run", "k", "--", "echo", "it ran").says("it ran")
}

func TestAnUntrustedCertificateIsRefused(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t, testserver.RedisTLS())
	lockctl(t, exitRefused, "rediss://"+server.TLSAddr, "list").says("certificate")
}
