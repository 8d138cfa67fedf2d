package sqlstore

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// How long a ping waits on a pooled connection, and for a new one. Both are less than
// the monitor's limit, so that it hears the result.
const (
	idlePingTimeout = 600 * time.Millisecond
	dialPingTimeout = 1700 * time.Millisecond
)

var errPoolFull = errors.New("the connection pool is full")

// A pool is the application's *sql.DB, which the store shares with the bodies.
type pool struct {
	db      *sql.DB
	dialect Dialect
	monitor *driver.Monitor
	hangUp  *statement
}

func (p *pool) limit() int { return p.db.Stats().MaxOpenConnections }

func (p *pool) full() bool {
	stats := p.db.Stats()
	return stats.MaxOpenConnections > 0 && stats.InUse >= stats.MaxOpenConnections
}

// within gives limited time to a call that begins by taking a connection. It returns
// errPoolFull if that time went by in a queue, which says nothing about the server.
func (p *pool) within(ctx context.Context, limit time.Duration, call func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	noneIdle := p.db.Stats().Idle == 0
	err := call(limited)
	// pgxpool and PgBouncer have queues that the *sql.DB cannot see. A wait there ends in
	// the context's own error, whereas PostgreSQL's drivers wrap the error of a dial.
	if err == context.DeadlineExceeded && (p.full() || noneIdle && p.dialect == Postgres) { //nolint:errorlint // as said
		return errPoolFull
	}
	return err
}

// connect makes one try at a connection.
func (p *pool) connect(ctx context.Context, limit time.Duration) (conn *sql.Conn, err error) {
	began := time.Now()
	err = p.within(ctx, limit, func(ctx context.Context) (err error) {
		conn, err = p.db.Conn(ctx)
		return err
	})
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("%w: %s", errNoReply, err.Error())
	case err == nil && time.Since(began) > driver.DeadlineGrace/10:
		p.monitor.Answered() // so that a slow handshake does not count against the first statement
	}
	return conn, err
}

// borrow waits for a connection among the bodies, for as long as the pool is full.
func (p *pool) borrow(ctx context.Context) (*sql.Conn, error) {
	for {
		if conn, err := p.connect(ctx, driver.MaxReplyTimeout); !errors.Is(err, errPoolFull) {
			return conn, err
		}
	}
}

// discard closes a connection for good. It has the server end the session, since a
// pool behind the *sql.DB would hand the same session out again.
func (p *pool) discard(ctx context.Context, conn *sql.Conn) {
	if p.dialect == Postgres {
		_, _ = p.hangUp.affect(ctx, conn) // its success is an error
	}
	_ = conn.Raw(func(any) error { return sqldriver.ErrBadConn })
}

// ping serves the store's [driver.Monitor].
func (s *Store) ping(ctx context.Context) error {
	if s.pool.full() {
		return fmt.Errorf("%w: all %d connections are in use", errPoolFull, s.pool.limit())
	}
	// Idle connections may have died in silence, so only a new one can show that the server is
	// down. To get one, pings have to occupy them all. Mostly the first is answered in time.
	answers, pause := s.monitor.Progress(), 50*time.Millisecond
	for range s.db.Stats().Idle {
		go func() {
			if s.pool.within(context.Background(), idlePingTimeout, s.db.PingContext) == nil {
				s.monitor.Answered()
			}
		}()
		time.Sleep(pause)
		if s.monitor.Progress() != answers {
			return nil
		}
		pause = time.Millisecond
	}
	err := s.pool.within(ctx, dialPingTimeout, s.db.PingContext)
	if classify(err) == unreachable {
		return driver.Down(err)
	}
	return s.explain(err)
}
