package sqlstore

import (
	"context"
	"database/sql"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

const (
	// recordConns is the most connections that records and inspection use at once.
	recordConns = 8

	// passOnFor is how long such calls may pass a connection on, before the bodies get a chance at it.
	passOnFor = 250 * time.Millisecond
)

// A conn runs statements that each commit by themselves, and tells the monitor of the answers.
type conn struct {
	*sql.Conn // nil once it has been given up
	store     *Store
	borrowed  time.Time
}

func (c *conn) ExecContext(ctx context.Context, text string, args ...any) (sql.Result, error) {
	result, err := c.Conn.ExecContext(ctx, text, args...)
	c.note(err)
	return result, err
}

func (c *conn) QueryContext(ctx context.Context, text string, args ...any) (*sql.Rows, error) {
	rows, err := c.Conn.QueryContext(ctx, text, args...)
	c.note(err)
	return rows, err
}

// note counts the errors after which run goes on as answers too. Otherwise a call that does
// not wait could give up while run is still replacing a pool's read-only connections.
func (c *conn) note(err error) {
	if class := classify(err); err == nil || class == conflict || class == readOnly {
		c.store.monitor.Answered()
	}
}

// run calls work, which must be safe to run again from its start.
//
// After a failover, the pool's connections may lead to a primary that has been demoted.
// So run reports a read-only server only when it has dropped enough to have met a new one.
func (c *conn) run(ctx context.Context, work func(context.Context, querier) error) error {
	s := c.store
	ctx, cancel := context.WithTimeout(ctx, driver.MaxReplyTimeout)
	defer cancel()
	try := func() error {
		return retryConflicts(ctx, func() error {
			if err := s.checkSchemaOnce(ctx, c); err != nil {
				return err
			}
			return work(ctx, c)
		})
	}
	err := try()
	for old := s.db.Stats().OpenConnections; classify(err) == readOnly; old-- {
		s.discard(ctx, c.Conn)
		c.Conn = nil
		if old <= 0 {
			break
		}
		c.Conn, err = s.connect(ctx, driver.MaxReplyTimeout)
		if err != nil {
			break
		}
		err = try()
	}
	if err == nil {
		s.pruneIfDue()
	}
	if !inDoubt(err) {
		return s.explain(err)
	}
	if c.Conn != nil {
		_ = c.Close() // the driver knows whether it is broken
		c.Conn = nil
	}
	if ctx.Err() != nil {
		return errNoReply
	}
	return s.explain(err)
}

// retryConflicts repeats try while the database undoes it in favour of another
// transaction. That is contention, which must not fail even a call that does not wait.
func retryConflicts(ctx context.Context, try func() error) error {
	for failures := 0; ; failures++ {
		err := try()
		if classify(err) != conflict {
			return err
		}
		if ended := driver.Sleep(ctx, driver.Backoff(min(failures, 6))); ended != nil {
			return err
		}
	}
}

// withConn runs work that may have to wait for somebody's transaction, and so must not
// use the connections of the locks. The deadline is that of the call's wait, or zero.
func withConn[T any](ctx context.Context, s *Store, deadline time.Time, work func(context.Context, querier) (T, error)) (none T, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var value T
	place := &driver.Place{Replies: &queueProgress{pool: s.pool, deadline: deadline}}
	run := func() error {
		c, err := s.takeRecordConn(ctx)
		if err != nil {
			return s.explain(err)
		}
		defer s.leaveRecordConn(c)
		if ctx.Err() != nil {
			return ctx.Err() // a driver may close a connection that is given an ended context
		}
		return c.run(ctx, func(ctx context.Context, q querier) (err error) {
			place.Sent(0) // answers on other connections say nothing of a statement that waits for a row
			value, err = work(ctx, q)
			return err
		})
	}
	done := make(chan error, 1)
	go func() { done <- run() }()
	failure, err := await(ctx, s.pool, deadline, place, done)
	switch {
	case err != nil:
		return none, err
	case failure != nil && ctx.Err() != nil:
		return none, ctx.Err()
	default:
		return value, failure
	}
}

func (s *Store) takeRecordConn(ctx context.Context) (*conn, error) {
	select {
	case c := <-s.passedOn:
		c.store = s // it may come from another store on the pool, which has other tables
		return c, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case s.recordSlots <- struct{}{}:
	}
	// The login goes on if the call gives up, and keeps its slot until then. Otherwise each
	// later call would dial again, and a slow server would get more logins than it can take.
	borrowed, err := s.borrow(ctx, context.WithoutCancel(ctx))
	if err != nil {
		s.recordSlots.Release()
		return nil, err
	}
	return &conn{Conn: borrowed, store: s, borrowed: time.Now()}, nil
}

// leaveRecordConn passes c to a call that waits for a slot. A *sql.DB that got it back
// would by default keep only two, and a burst would dial for most of its statements.
func (s *Store) leaveRecordConn(c *conn) {
	if c.Conn != nil && time.Since(c.borrowed) < passOnFor && !s.poolFull() {
		select {
		case s.passedOn <- c:
			return
		default:
		}
	}
	s.dispatcher.offer(c.Conn)
	s.recordSlots.Release()
}
