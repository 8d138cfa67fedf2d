package sql_test

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"strings"
	"sync"
	"testing"
)

var errTapped = errors.New("connection reset")

// A tap counts a client's statements, and can lose one of them or its reply.
type tap struct {
	before func(text string) // runs ahead of each statement

	mu     sync.Mutex
	count  int
	prefix string // of the statement to lose
	after  bool   // let it run first
	text   string // what was lost
	args   []any
}

func (t *tap) loseRequest(prefix string) { t.arm(prefix, false) }
func (t *tap) loseReply(prefix string)   { t.arm(prefix, true) }

func (t *tap) arm(prefix string, after bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.prefix, t.after = prefix, after
}

func (t *tap) statements() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.count
}

// deliver runs the lost statement after all.
func (t *tap) deliver(tb testing.TB, db *sql.DB) {
	tb.Helper()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.text == "" {
		tb.Fatal("no statement was lost")
	}
	_, err := db.ExecContext(tb.Context(), t.text, t.args...)
	must(tb, err)
}

// strike returns an error if the statement is the one to lose.
func (t *tap) strike(text string, args []sqldriver.NamedValue, run func() error) error {
	if t.before != nil {
		t.before(text)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.count++
	if t.prefix == "" || !strings.HasPrefix(strings.TrimPrefix(text, "WITH taken AS ("), t.prefix) {
		return nil
	}
	t.prefix, t.text, t.args = "", text, nil
	for _, arg := range args {
		t.args = append(t.args, arg.Value)
	}
	if t.after {
		return errors.Join(errTapped, run())
	}
	return errTapped
}

type tappedConnector struct {
	sqldriver.Connector
	tap *tap
}

type fullConn interface {
	sqldriver.Conn
	sqldriver.ConnBeginTx
	sqldriver.ExecerContext
	sqldriver.QueryerContext
}

type tappedConn struct {
	fullConn
	tap *tap
}

type tappedTx struct {
	sqldriver.Tx
	tap *tap
}

func (c tappedConnector) Connect(ctx context.Context) (sqldriver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return tappedConn{conn.(fullConn), c.tap}, nil
}

func (c tappedConn) strike(ctx context.Context, text string, args []sqldriver.NamedValue) error {
	return c.tap.strike(text, args, func() error {
		_, err := c.fullConn.ExecContext(ctx, text, args)
		return err
	})
}

func (c tappedConn) ExecContext(ctx context.Context, text string, args []sqldriver.NamedValue) (sqldriver.Result, error) {
	if err := c.strike(ctx, text, args); err != nil {
		return nil, err
	}
	return c.fullConn.ExecContext(ctx, text, args)
}

func (c tappedConn) QueryContext(ctx context.Context, text string, args []sqldriver.NamedValue) (sqldriver.Rows, error) {
	if err := c.strike(ctx, text, args); err != nil {
		return nil, err
	}
	return c.fullConn.QueryContext(ctx, text, args)
}

func (c tappedConn) BeginTx(ctx context.Context, options sqldriver.TxOptions) (sqldriver.Tx, error) {
	tx, err := c.fullConn.BeginTx(ctx, options)
	return tappedTx{tx, c.tap}, err
}

func (tx tappedTx) Commit() error {
	if err := tx.tap.strike("COMMIT", nil, tx.Tx.Commit); err != nil {
		return err
	}
	return tx.Tx.Commit()
}
