package sqlstore

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"slices"

	"github.com/lockgen/lockgen/runtime/internal/txscope"
)

// A joinedStmt is a statement of the joined handle. Each run goes where its own
// context says, wherever the statement was prepared. On the connection that it was
// prepared on it runs as prepared, and anywhere else by its text.
type joinedStmt struct {
	conn *joinedConn
	text string

	real  *sql.Stmt
	on    runner         // where real was prepared; nil without one
	scope *txscope.Scope // of on
}

func (c *joinedConn) Prepare(text string) (sqldriver.Stmt, error) {
	return c.PrepareContext(context.Background(), text)
}

func (c *joinedConn) PrepareContext(ctx context.Context, text string) (sqldriver.Stmt, error) {
	st := &joinedStmt{conn: c, text: text}
	err := c.route(ctx, (*txscope.Scope).Borrow, func(on runner, scope *txscope.Scope) (err error) {
		if st.real, err = on.PrepareContext(ctx, text); err != nil {
			return err
		}
		st.on, st.scope = on, scope
		if scope != nil {
			transactionOf(scope).prepared[st.real] = true
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	c.prepared = append(slices.DeleteFunc(c.prepared, func(old *joinedStmt) bool { return old.on == nil }), st)
	return st, nil
}

// Close closes the real statement.
func (st *joinedStmt) Close() error {
	statement, scope := st.real, st.scope
	st.real, st.on, st.scope = nil, nil, nil
	switch {
	case statement == nil:
		return nil
	case scope == nil:
		return statement.Close()
	}
	var err error
	t := transactionOf(scope)
	// If the transaction takes no more statements, it closes this one when it ends.
	_ = t.scope.Borrow(context.Background(), func() error {
		delete(t.prepared, statement)
		err = statement.Close()
		return err
	})
	return err
}

// use is the access for running the statement, as opposed to preparing it.
func (st *joinedStmt) use(scope *txscope.Scope, ctx context.Context, run func() error) error {
	return scope.Use(ctx, st.text, run)
}

func (*joinedStmt) NumInput() int { return -1 }

func (st *joinedStmt) ExecContext(ctx context.Context, named []sqldriver.NamedValue) (result sqldriver.Result, err error) {
	err = st.conn.route(ctx, st.use, func(on runner, _ *txscope.Scope) (err error) {
		if on == st.on {
			result, err = st.real.ExecContext(ctx, arguments(named)...)
		} else {
			result, err = on.ExecContext(ctx, st.text, arguments(named)...)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return result, nil
}

func (st *joinedStmt) QueryContext(ctx context.Context, named []sqldriver.NamedValue) (sqldriver.Rows, error) {
	rows := new(joinedRows)
	err := st.conn.route(ctx, st.use, func(on runner, scope *txscope.Scope) (err error) {
		if on == st.on {
			rows.live, err = st.real.QueryContext(ctx, arguments(named)...) //nolint:rowserrcheck // finish does
		} else {
			rows.live, err = on.QueryContext(ctx, st.text, arguments(named)...) //nolint:rowserrcheck // finish does
		}
		if err != nil {
			return err
		}
		rows.scope = scope
		rows.startSet()
		if scope != nil {
			scope.Reading(rows.readAhead)
		}
		return rows.err
	})
	if err != nil {
		return nil, err
	}
	return rows, nil
}

// database/sql calls Exec and Query only on a statement that takes no context.

func (*joinedStmt) Exec([]sqldriver.Value) (sqldriver.Result, error) {
	return nil, errors.ErrUnsupported
}
func (*joinedStmt) Query([]sqldriver.Value) (sqldriver.Rows, error) {
	return nil, errors.ErrUnsupported
}

func arguments(named []sqldriver.NamedValue) []any {
	args := make([]any, len(named))
	for i, arg := range named {
		args[i] = arg.Value
		if arg.Name != "" {
			args[i] = sql.Named(arg.Name, arg.Value)
		}
	}
	return args
}
