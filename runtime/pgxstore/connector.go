package pgxstore

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"sync"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
)

// A sharedDB is a *sql.DB that has no connections but those of a pgxpool, and knows its
// limit. The stores on one pgxpool share it, so that sqlstore counts their connections together.
type sharedDB struct {
	*sql.DB
	stores int
}

var (
	sharedMu  sync.Mutex
	sharedDBs = make(map[*pgxpool.Pool]*sharedDB)
)

// openDB returns the *sql.DB of pool, which stays open until every caller has called closeDB.
func openDB(pool *pgxpool.Pool) (_ *sql.DB, closeDB func() error) {
	sharedMu.Lock()
	defer sharedMu.Unlock()
	db := sharedDBs[pool]
	if db == nil {
		db = &sharedDB{DB: sql.OpenDB(connector{stdlib.GetPoolConnector(pool), pool})}
		db.SetMaxIdleConns(0)
		db.SetMaxOpenConns(int(pool.Config().MaxConns))
		sharedDBs[pool] = db
	}
	db.stores++
	return db.DB, sync.OnceValue(func() error {
		sharedMu.Lock()
		defer sharedMu.Unlock()
		db.stores--
		if db.stores > 0 {
			return nil
		}
		delete(sharedDBs, pool)
		return db.Close()
	})
}

type connector struct {
	sqldriver.Connector
	pool *pgxpool.Pool
}

// Connect tells a silent server from a busy pool. pgxpool answers both with the
// context's bare error, which sqlstore takes for a wait in a queue, and not for an outage.
func (c connector) Connect(ctx context.Context) (sqldriver.Conn, error) {
	served := c.pool.Stat().EmptyAcquireCount()
	conn, err := c.Connector.Connect(ctx)
	if !errors.Is(err, context.DeadlineExceeded) {
		return conn, err
	}
	stat := c.pool.Stat()
	hadRoom, othersGotOne := stat.AcquiredConns()+stat.IdleConns() < stat.MaxConns(), stat.EmptyAcquireCount() > served
	if hadRoom && !othersGotOne {
		err = fmt.Errorf("pgxstore: connect: %w", err)
	}
	return nil, err
}
