// Package workload is what the workers of a fault campaign and of the soak do:
// a service with lock directives, and the calls that are made to it.
package workload

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/etcdstore"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/memstore"
	"github.com/lockgen/lockgen/runtime/pgxstore"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/runtime/sqlstore"
	"github.com/lockgen/lockgen/runtime/zkstore"
)

// Lease is the watchdog's lease, and ZooKeeper's session timeout. It is short so
// that faults outlast it, and yet as long as the place of a dead waiter lasts.
const Lease = 3 * time.Second

// A Target tells a worker where its store is. The zero Target is memstore.
type Target struct {
	Redis      []string
	MasterName string
	Records    string   // the address of a Redis for the records, if the other is not to keep them
	ZooKeeper  []string // the locks; Redis then keeps only the records
	Etcd       []string
	Dialect    sqlstore.Dialect
	DSN        string
	Pgx        bool // pgxstore takes the place of sqlstore
}

// Dial makes a worker's connections.
type Dial = func(ctx context.Context, network, addr string) (net.Conn, error)

// A Client is one process's side of a target.
type Client struct {
	Locks *lock.Manager
	can   driver.Capabilities

	// exec runs a statement in the transaction of ctx, through the joined handle or
	// else through Tx. It is nil where there are no transactions.
	exec func(ctx context.Context, joined bool, statement string) error
}

// Connect returns a client on the target's store, with every default but the lease.
func (t Target) Connect(dial Dial) (*Client, error) {
	options := []lock.Option{lock.WithWatchdogLease(Lease), lock.WithLogger(slog.New(slog.DiscardHandler))}
	var c Client
	var store driver.Store
	switch {
	case t.Pgx:
		pool, err := t.openPool(dial)
		if err != nil {
			return nil, err
		}
		pgxStore := pgxstore.New(pool)
		store, options = pgxStore, append(options, lock.WithTransactions(pgxStore))
		c.exec = func(ctx context.Context, joined bool, statement string) (err error) {
			if joined {
				_, err = pgxStore.DB().Exec(ctx, statement)
			} else {
				_, err = pgxstore.Tx(ctx).Exec(ctx, statement)
			}
			return err
		}
	case t.Dialect != "":
		db, err := t.OpenDB(dial)
		if err != nil {
			return nil, err
		}
		sqlStore := sqlstore.New(db, t.Dialect)
		store, options = sqlStore, append(options, lock.WithTransactions(sqlStore))
		c.exec = func(ctx context.Context, joined bool, statement string) (err error) {
			if joined {
				_, err = sqlStore.DB().ExecContext(ctx, statement)
			} else {
				_, err = sqlstore.Tx(ctx).ExecContext(ctx, statement)
			}
			return err
		}
	case t.ZooKeeper != nil:
		zkStore, err := zkstore.Connect(t.ZooKeeper, zkstore.WithSessionTimeout(Lease), zkstore.WithDialer(dial))
		if err != nil {
			return nil, err
		}
		store, options = zkStore, append(options, lock.WithRecords(t.redisStore(dial)))
	case t.Etcd != nil:
		dialer := grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) { return dial(ctx, "tcp", addr) })
		client, err := clientv3.New(clientv3.Config{Endpoints: t.Etcd, DialOptions: []grpc.DialOption{dialer}, Logger: zap.NewNop()})
		if err != nil {
			return nil, err
		}
		store = etcdstore.New(client)
	case t.Redis != nil:
		store = t.redisStore(dial)
		if t.Records != "" {
			options = append(options, lock.WithRecords(Target{Redis: []string{t.Records}}.redisStore(dial)))
		}
	default:
		store = memstore.New()
	}
	c.Locks, c.can = lock.NewManager(store, options...), store.Capabilities()
	return &c, nil
}

// crowd is how many callers of a process go for keys that are mostly free. Redis
// gets enough to fill its batches.
func (t Target) crowd() int {
	if t.Dialect != "" || t.ZooKeeper != nil || t.Etcd != nil {
		return 12
	}
	return 48
}

func (t Target) redisStore(dial Dial) *redisstore.Store {
	return redisstore.New(redis.NewUniversalClient(&redis.UniversalOptions{Addrs: t.Redis, MasterName: t.MasterName, Dialer: dial}))
}

// connections is the size of a process's pool of SQL connections.
const connections = 12

func (t Target) openPool(dial Dial) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(t.DSN)
	if err != nil {
		return nil, err
	}
	config.ConnConfig.DialFunc, config.MaxConns = dial, connections
	return pgxpool.NewWithConfig(context.Background(), config)
}

// OpenDB opens the target's database.
func (t Target) OpenDB(dial Dial) (*sql.DB, error) {
	var db *sql.DB
	switch t.Dialect {
	case sqlstore.Postgres:
		config, err := pgx.ParseConfig(t.DSN)
		if err != nil {
			return nil, err
		}
		config.DialFunc = dial
		db = stdlib.OpenDB(*config)
	case sqlstore.MySQL:
		config, err := mysql.ParseDSN(t.DSN)
		if err != nil {
			return nil, err
		}
		config.DialFunc, config.Logger = dial, new(mysql.NopLogger)
		connector, err := mysql.NewConnector(config)
		if err != nil {
			return nil, err
		}
		db = sql.OpenDB(connector)
	default:
		return nil, fmt.Errorf("no driver for the dialect %q", t.Dialect)
	}
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return db, nil
}
