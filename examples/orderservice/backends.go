package main

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
	"github.com/redis/go-redis/v9"
	_ "modernc.org/sqlite" // the driver "sqlite"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/memstore"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/runtime/sqlstore"
)

// backends are all that differs between a laptop and production.
type backends struct {
	db           *sql.DB
	transactions *sqlstore.Store
	locks        driver.Store
	cache        Cache
	deposits     Queue
	closers      []func() error
}

func openBackends(ctx context.Context, c config) (*backends, error) {
	b := &backends{locks: memstore.New(), cache: &memoryCache{}, deposits: newMemoryQueue()}
	if err := b.openDatabase(ctx, c.db); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	if c.redis != "" {
		client := redis.NewClient(&redis.Options{Addr: c.redis})
		b.closers = append(b.closers, client.Close)
		b.locks, b.cache, b.deposits = redisstore.New(client), redisCache{client}, newRedisQueue(client)
	}
	return b, nil
}

func (b *backends) openDatabase(ctx context.Context, source string) error {
	if source == "" {
		dir, err := os.MkdirTemp("", "orderservice-")
		if err != nil {
			return err
		}
		b.closers = append(b.closers, func() error { return os.RemoveAll(dir) })
		source = filepath.Join(dir, "shop.db")
	}
	name, dialect := "pgx", sqlstore.Postgres
	if !strings.HasPrefix(source, "postgres://") && !strings.HasPrefix(source, "postgresql://") {
		name, dialect = "sqlite", sqlstore.SQLite
		source += "?_pragma=journal_mode(WAL)&_pragma=busy_timeout(5000)"
	}
	pool, err := sql.Open(name, source)
	if err != nil {
		return err
	}
	pool.SetMaxOpenConns(16)
	pool.SetMaxIdleConns(16)

	b.transactions = sqlstore.New(pool, dialect)
	b.db = b.transactions.DB() // what the shop uses in place of pool
	b.closers = append(b.closers, b.db.Close)
	if dialect == sqlstore.Postgres {
		b.locks = b.transactions // several instances may share the database, and memstore would not exclude them
	}
	return b.transactions.Migrate(ctx)
}

func (b *backends) Close() (err error) {
	for _, closeOne := range slices.Backward(b.closers) {
		err = errors.Join(err, closeOne())
	}
	return err
}
