package sqlstore

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"sync"

	"github.com/lockgen/lockgen/runtime/internal/txscope"
)

// DB returns the joined handle, which a service gives to its data layer in place
// of the *sql.DB that it gave to [New].
//
// A statement that runs with the context of a tx=true body goes into that call's
// transaction, and a transaction begun with that context is a savepoint in it.
// Once the call has ended, both fail. With any other context the handle is the
// plain pool. A savepoint that asks for a higher isolation level than the store's is refused.
//
// The handle has no connections of its own: tune and watch the pool on the original
// *sql.DB. Of the handle's settings, only SetMaxOpenConns and Close are passed on to it.
func (s *Store) DB() *sql.DB {
	s.joinOnce.Do(func() {
		joined := sql.OpenDB(joinedConnector{s})
		joined.SetMaxIdleConns(idleJoinedConns)
		realPools.Store(joined, s.db)
		s.joined.Store(joined)
	})
	return s.joined.Load()
}

// realPools maps each open joined handle to the *sql.DB behind it.
var realPools sync.Map

// realPool keeps a store that is given a joined handle from sending its own
// statements, such as those that take locks, into a body's transaction.
func realPool(db *sql.DB) *sql.DB {
	if behind, ok := realPools.Load(db); ok {
		return behind.(*sql.DB)
	}
	return db
}

// moveLimit gives the real pool a limit that the service has set on the joined
// handle. Left there, it would let statements that wait for a connection shut out
// the transactions that have them all.
func (s *Store) moveLimit() {
	joined := s.joined.Load()
	if joined == nil {
		return
	}
	if limit := joined.Stats().MaxOpenConnections; limit > 0 {
		s.db.SetMaxOpenConns(limit)
		joined.SetMaxOpenConns(0)
	}
}

// idleJoinedConns is generous, since an idle joinedConn holds no real connection.
const idleJoinedConns = 256

var errForeignTx = errors.New("sqlstore: this statement has the context of a tx=true body, but its transaction was begun " +
	"without it and would commit apart from the call: begin that transaction with the body's context")

type joinedConnector struct{ store *Store }

func (c joinedConnector) Connect(context.Context) (sqldriver.Conn, error) {
	return &joinedConn{store: c.store}, nil
}

func (c joinedConnector) Driver() sqldriver.Driver { return c.store.db.Driver() }

func (c joinedConnector) Close() error {
	realPools.Delete(c.store.DB())
	return c.store.db.Close()
}

// A joinedConn is what database/sql takes for a connection of the joined handle.
// It sends each statement to a transaction of tx=true or to the real pool.
type joinedConn struct {
	store *Store

	// These last until database/sql is done with the connection.
	scope    *txscope.Scope // the transaction that is open on it, if that is part of a call's
	plainTx  *sql.Tx        // or else if it is not
	session  *sql.Conn      // kept so that a sql.Conn stays on one real connection
	prepared []*joinedStmt
}

// A runner is a real connection or transaction.
type runner interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	PrepareContext(context.Context, string) (*sql.Stmt, error)
}

// An access is a method of a scope that lends out the transaction's connection.
type access func(*txscope.Scope, context.Context, func() error) error

// route runs a statement where it belongs. Outside tx=true its scope is nil.
func (c *joinedConn) route(ctx context.Context, use access, statement func(runner, *txscope.Scope) error) error {
	scope := c.scope
	if scope == nil {
		scope = txscope.Joined(ctx, c.store.db)
	}
	switch {
	case c.plainTx != nil && scope != nil:
		return errForeignTx
	case c.plainTx != nil:
		return statement(c.plainTx, nil)
	case scope != nil:
		return asTxDone(use(scope, ctx, func() error { return statement(transactionOf(scope).conn, scope) }))
	}
	return c.onSession(ctx, func() error { return statement(c.session, nil) })
}

func asTxDone(err error) error {
	if errors.Is(err, txscope.ErrEnded) {
		return fmt.Errorf("%w: %w", sql.ErrTxDone, err)
	}
	return err
}

// onSession runs work once c has a real connection.
func (c *joinedConn) onSession(ctx context.Context, work func() error) (err error) {
	if c.session != nil {
		return work()
	}
	c.store.moveLimit()
	// database/sql gets past any number of stale connections by opening a new one,
	// which on this handle would not reach past the real pool's idle ones.
	for idle := c.store.db.Stats().Idle; ; idle-- {
		if c.session, err = c.store.db.Conn(ctx); err != nil {
			return err
		}
		err = work()
		if idle == 0 || !errors.Is(err, sqldriver.ErrBadConn) {
			return err
		}
		_ = c.session.Close() // the driver's error has closed it
	}
}

func (c *joinedConn) ExecContext(ctx context.Context, text string, args []sqldriver.NamedValue) (sqldriver.Result, error) {
	return (&joinedStmt{conn: c, text: text}).ExecContext(ctx, args)
}

func (c *joinedConn) QueryContext(ctx context.Context, text string, args []sqldriver.NamedValue) (sqldriver.Rows, error) {
	return (&joinedStmt{conn: c, text: text}).QueryContext(ctx, args)
}

// CheckNamedValue leaves every argument for the real driver to convert.
func (*joinedConn) CheckNamedValue(*sqldriver.NamedValue) error { return nil }

func (c *joinedConn) Ping(ctx context.Context) error {
	return c.onSession(ctx, func() error { return c.session.PingContext(ctx) })
}

// IsValid is how database/sql says that it has put the connection back.
func (c *joinedConn) IsValid() bool {
	for _, statement := range c.prepared {
		_ = statement.Close() // it goes on working, by its text
	}
	c.prepared = nil
	if c.session != nil {
		_ = c.session.Close() // fails only if it is closed already
		c.session = nil
	}
	return true
}

// ResetSession has nothing to do. Without it, database/sql would close the
// connection of a transaction whose context has ended.
func (*joinedConn) ResetSession(context.Context) error { return nil }

func (c *joinedConn) Close() error {
	c.IsValid()
	return nil
}
