package pgxstore

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/lockgen/lockgen/runtime/internal/txscope"
)

// A tx is a call's part of a transaction, or a savepoint that its body has begun.
type tx struct {
	pgx.Tx // nil; pgx adds methods to its interfaces, which must not stop this package from compiling

	scope     *txscope.Scope
	savepoint bool // the body has begun it, and may end it
}

// use runs a statement on the transaction's connection.
func (t *tx) use(ctx context.Context, text string, statement func(*pgx.Conn) error) error {
	return asTxClosed(t.scope.Use(ctx, text, func() error {
		return t.scope.Conn().Raw(func(driverConn any) error {
			conn, ok := driverConn.(*stdlib.Conn)
			if !ok {
				return fmt.Errorf("pgxstore: this transaction is on a %T: give lock.WithTransactions a store from pgxstore.New", driverConn)
			}
			return statement(conn.Conn())
		})
	}))
}

func asTxClosed(err error) error {
	if errors.Is(err, txscope.ErrEnded) {
		return fmt.Errorf("%w: %w", pgx.ErrTxClosed, err)
	}
	return err
}

func (t *tx) Begin(ctx context.Context) (pgx.Tx, error) {
	scope, err := t.scope.Begin(ctx)
	if err != nil {
		return nil, asTxClosed(err)
	}
	return &tx{scope: scope, savepoint: true}, nil
}

func (t *tx) Commit(ctx context.Context) error {
	if t.savepoint && ctx.Err() != nil && !t.scope.Ended() {
		_ = t.scope.Rollback() // a failure aborts the transaction
		return ctx.Err()
	}
	return t.end(t.scope.Commit)
}

func (t *tx) Rollback(context.Context) error { return t.end(t.scope.Rollback) }

func (t *tx) end(endSavepoint func() error) error {
	switch {
	case t.scope.Ended():
		return pgx.ErrTxClosed // as it is, since code compares with == after a deferred Rollback
	case !t.savepoint:
		t.scope.Abort(txscope.ErrNotYours)
		return txscope.ErrNotYours
	}
	return asTxClosed(endSavepoint())
}

func (t *tx) Exec(ctx context.Context, text string, args ...any) (tag pgconn.CommandTag, err error) {
	err = t.use(ctx, text, func(conn *pgx.Conn) (err error) {
		tag, err = conn.Exec(ctx, text, args...)
		return err
	})
	return tag, err
}

func (t *tx) Prepare(ctx context.Context, name, text string) (statement *pgconn.StatementDescription, err error) {
	err = t.use(ctx, text, func(conn *pgx.Conn) (err error) {
		statement, err = conn.Prepare(ctx, name, text)
		return err
	})
	return statement, err
}

func (t *tx) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, source pgx.CopyFromSource) (copied int64, err error) {
	err = t.use(ctx, "", func(conn *pgx.Conn) (err error) {
		copied, err = conn.CopyFrom(ctx, table, columns, source)
		return err
	})
	return copied, err
}

func (t *tx) Query(ctx context.Context, text string, args ...any) (pgx.Rows, error) {
	r := &rows{scope: t.scope}
	err := t.use(ctx, text, func(conn *pgx.Conn) error {
		live, err := conn.Query(ctx, text, args...)
		if err != nil {
			return err
		}
		r.Rows = live
		t.scope.Reading(r.readAhead)
		return nil
	})
	if err != nil {
		return failedRows(err), err
	}
	return r, nil
}

func (t *tx) QueryRow(ctx context.Context, text string, args ...any) pgx.Row {
	r, _ := t.Query(ctx, text, args...) // the rows have the error too
	return row{r}
}

// LargeObjects has its statements go through t. pgx has no constructor for the
// type, which is nothing but a transaction.
func (t *tx) LargeObjects() (objects pgx.LargeObjects) {
	field := reflect.ValueOf(&objects).Elem().FieldByName("tx")
	reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem().Set(reflect.ValueOf(t))
	return objects
}

// Conn returns the bare connection, or nil once t has ended. The caller must keep other
// statements of the call from running while it uses that connection.
func (t *tx) Conn() (bare *pgx.Conn) {
	_ = t.use(context.Background(), "", func(conn *pgx.Conn) error { // a failure leaves nil
		bare = conn
		return nil
	})
	return bare
}
