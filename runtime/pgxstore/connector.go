package pgxstore

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
)

// openDB returns a *sql.DB that has no connections but those of pool, and knows its limit.
func openDB(pool *pgxpool.Pool) *sql.DB {
	db := sql.OpenDB(connector{stdlib.GetPoolConnector(pool), pool})
	db.SetMaxIdleConns(0)
	db.SetMaxOpenConns(int(pool.Config().MaxConns))
	return db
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
