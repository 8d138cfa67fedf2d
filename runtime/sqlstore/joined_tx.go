package sqlstore

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"fmt"

	"github.com/lockgen/lockgen/runtime/internal/txscope"
)

func (c *joinedConn) Begin() (sqldriver.Tx, error) {
	return c.BeginTx(context.Background(), sqldriver.TxOptions{})
}

func (c *joinedConn) BeginTx(ctx context.Context, options sqldriver.TxOptions) (_ sqldriver.Tx, err error) {
	if scope, ok := ctx.Value(callScopeKey{}).(*txscope.Scope); ok {
		c.scope = scope
		return callTx{c}, nil
	}
	level := sql.IsolationLevel(options.Isolation)
	scope := txscope.Joined(ctx, c.store.db)
	if scope == nil {
		return joinedTx{c}, c.onSession(ctx, func() (err error) {
			c.plainTx, err = c.session.BeginTx(ctx, &sql.TxOptions{Isolation: level, ReadOnly: options.ReadOnly})
			return err
		})
	}
	if err := transactionOf(scope).CheckIsolation(level); err != nil {
		return nil, err
	}
	c.scope, err = scope.Begin(ctx)
	return joinedTx{c}, asTxDone(err)
}

// CheckIsolation implements [txscope.Conn].
func (t *transaction) CheckIsolation(asked sql.IsolationLevel) error {
	if t.store.dialect == SQLite || asked <= max(t.isolation, sql.LevelReadCommitted) {
		return nil
	}
	return fmt.Errorf("sqlstore: a transaction inside tx=true is a savepoint, and cannot have the isolation level %v "+
		"unless the store has it: see sqlstore.WithIsolation", asked)
}

// A joinedTx is a transaction that the data layer has begun.
type joinedTx struct{ conn *joinedConn }

func (tx joinedTx) Commit() error   { return tx.end((*txscope.Scope).Commit, (*sql.Tx).Commit) }
func (tx joinedTx) Rollback() error { return tx.end((*txscope.Scope).Rollback, (*sql.Tx).Rollback) }

func (tx joinedTx) end(endSavepoint func(*txscope.Scope) error, endPlain func(*sql.Tx) error) error {
	scope, plain := tx.conn.scope, tx.conn.plainTx
	tx.conn.scope, tx.conn.plainTx = nil, nil
	if scope != nil {
		return asTxDone(endSavepoint(scope))
	}
	return endPlain(plain)
}

// callScopeKey has BeginTx join the scope that is its value, and set no savepoint.
type callScopeKey struct{}

// openCallTx returns the *sql.Tx that stands for a call's own scope. It belongs to
// the joined handle, so that it takes the statements that were prepared there.
func openCallTx(scope *txscope.Scope) (tx *sql.Tx, closeTx func()) {
	s := transactionOf(scope).store
	ctx, cancel := context.WithCancel(context.WithValue(context.Background(), callScopeKey{}, scope))
	db := s.DB()
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		// The service has closed its handle, which lets open transactions go on.
		db = sql.OpenDB(joinedConnector{s})
		defer db.Close()
		tx, _ = db.BeginTx(ctx, nil) // does no I/O
	}
	return tx, cancel
}

// A callTx is the transaction of a call, which is not the body's to end.
type callTx struct{ conn *joinedConn }

func (tx callTx) Commit() error { return tx.Rollback() }

func (tx callTx) Rollback() error {
	tx.conn.scope.Abort(txscope.ErrNotYours)
	tx.conn.scope = nil
	return txscope.ErrNotYours
}
