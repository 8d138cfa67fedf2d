package sqlstore

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/txscope"
)

var errPoolFull = errors.New("the connection pool is full")

// A pool is the application's *sql.DB, with all that limits the use of its connections.
// The stores on one *sql.DB share one pool. If each kept to the limits by itself,
// together they could leave no connection for the bodies.
type pool struct {
	db      *sql.DB
	dialect Dialect
	monitor *driver.Monitor

	pipeliner pipeliner // the driver of db, or nil if it is none

	dispatcher  dispatcher
	txLimit     txLimit
	recordSlots txscope.Semaphore // limits the connections of withConn
	passedOn    chan *conn        // from one call of withConn to the next, together with its slot

	// fileWriter lines up this process's transactions and record writes on
	// SQLite, which would otherwise poll for the file. It is nil elsewhere.
	fileWriter txscope.Semaphore
}

type poolKey struct {
	db      *sql.DB
	dialect Dialect
}

var (
	poolsMu sync.Mutex
	pools   = make(map[poolKey]*pool)
	sweepAt int // the size of pools at which the closed ones are next removed
)

// poolOf returns the pool of db.
func poolOf(db *sql.DB, dialect Dialect) *pool {
	poolsMu.Lock()
	defer poolsMu.Unlock()
	if p := pools[poolKey{db, dialect}]; p != nil {
		return p
	}
	if len(pools) >= sweepAt {
		maps.DeleteFunc(pools, func(_ poolKey, p *pool) bool { return p.closed() })
		sweepAt = 2 * len(pools)
	}

	p := &pool{db: db, dialect: dialect, recordSlots: make(txscope.Semaphore, recordConns), passedOn: make(chan *conn)}
	p.pipeliner, _ = db.Driver().(pipeliner)
	p.monitor = driver.NewMonitor(p.ping)
	p.dispatcher = dispatcher{pool: p, open: make(map[shape]*batch), underWay: make(map[shape]int)}
	if dialect == SQLite {
		p.fileWriter = make(txscope.Semaphore, 1)
	}
	pools[poolKey{db, dialect}] = p
	return p
}

// closed reports whether the *sql.DB has been closed. It does no I/O.
func (p *pool) closed() bool {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	return isClosedPool(p.db.PingContext(ended))
}

// isClosedPool knows the errors of database/sql and of pgxpool by their text, since
// the first is not exported and this package does not import the second.
func isClosedPool(err error) bool {
	return err != nil && (strings.HasSuffix(err.Error(), "database is closed") || strings.HasSuffix(err.Error(), "closed pool"))
}

func (p *pool) connLimit() int { return p.db.Stats().MaxOpenConnections }

func (p *pool) poolFull() bool {
	stats := p.db.Stats()
	return stats.MaxOpenConnections > 0 && stats.InUse >= stats.MaxOpenConnections
}

// connect makes one try at a connection. It returns errPoolFull if the time went by
// in a queue, which says nothing about the server.
func (p *pool) connect(ctx context.Context, timeout time.Duration) (*sql.Conn, error) {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	began, hadIdle := time.Now(), p.db.Stats().Idle > 0
	conn, err := p.db.Conn(limited)
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, ctx.Err()
	case p.waitedInQueue(err) && (!hadIdle || p.poolFull()):
		return nil, errPoolFull
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("%w: %s", errNoReply, err.Error())
	case err == nil && time.Since(began) > driver.DeadlineGrace/10:
		p.monitor.Answered() // so that a slow handshake does not count against the first statement
	}
	return conn, err
}

// borrow waits for a connection among the bodies, for as long as the pool is full and
// ctx lasts. Each try is made with tryCtx, which may outlast ctx.
func (p *pool) borrow(ctx, tryCtx context.Context) (*sql.Conn, error) {
	for ctx.Err() == nil {
		conn, err := p.connect(tryCtx, driver.MaxReplyTimeout)
		if !errors.Is(err, errPoolFull) {
			return conn, err
		}
	}
	return nil, ctx.Err()
}

// discard closes a connection for good. It has the server end the session, since a
// pool behind the *sql.DB would hand the same session out again.
func (s *Store) discard(ctx context.Context, conn *sql.Conn) {
	if s.dialect == Postgres {
		_, _ = s.sql["hang_up"].affect(ctx, conn) // its success is an error
	}
	_ = conn.Raw(func(any) error { return sqldriver.ErrBadConn })
}
