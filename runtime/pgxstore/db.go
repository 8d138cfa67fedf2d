package pgxstore

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lockgen/lockgen/runtime/internal/txscope"
)

// A DB is the joined handle. It has the query methods of a *pgxpool.Pool, and so
// satisfies sqlc's DBTX.
//
// A statement that runs with the context of a tx=true body goes into that call's
// transaction, and a transaction begun with that context is a savepoint in it.
// Once the call has ended, both fail. With any other context it is the plain pool.
type DB struct {
	pool    *pgxpool.Pool
	storeDB *sql.DB // the store's view of pool, by which its transactions are known
}

// A target is the pool, or a part of a call's transaction.
type target interface {
	Begin(context.Context) (pgx.Tx, error)
	Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
	Query(context.Context, string, ...any) (pgx.Rows, error)
	QueryRow(context.Context, string, ...any) pgx.Row
	SendBatch(context.Context, *pgx.Batch) pgx.BatchResults
	CopyFrom(context.Context, pgx.Identifier, []string, pgx.CopyFromSource) (int64, error)
}

func (db *DB) target(ctx context.Context) target {
	if scope := txscope.Joined(ctx, db.storeDB); scope != nil {
		return &tx{scope: scope}
	}
	return db.pool
}

// Exec runs a statement.
func (db *DB) Exec(ctx context.Context, text string, args ...any) (pgconn.CommandTag, error) {
	return db.target(ctx).Exec(ctx, text, args...)
}

// Query runs a statement that returns rows.
func (db *DB) Query(ctx context.Context, text string, args ...any) (pgx.Rows, error) {
	return db.target(ctx).Query(ctx, text, args...)
}

// QueryRow runs a statement that returns at most one row.
func (db *DB) QueryRow(ctx context.Context, text string, args ...any) pgx.Row {
	return db.target(ctx).QueryRow(ctx, text, args...)
}

// SendBatch sends the queued statements at once. In a call's transaction, other
// statements fail until the results are closed.
func (db *DB) SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults {
	return db.target(ctx).SendBatch(ctx, batch)
}

// CopyFrom inserts rows with the COPY protocol. In a call's transaction, source
// must not run statements of its own.
func (db *DB) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, source pgx.CopyFromSource) (int64, error) {
	return db.target(ctx).CopyFrom(ctx, table, columns, source)
}

// Begin begins a transaction, which inside a call's transaction is a savepoint.
func (db *DB) Begin(ctx context.Context) (pgx.Tx, error) { return db.target(ctx).Begin(ctx) }

var isolationLevels = map[pgx.TxIsoLevel]sql.IsolationLevel{
	pgx.RepeatableRead: sql.LevelRepeatableRead,
	pgx.Serializable:   sql.LevelSerializable,
}

// BeginTx is Begin with options. A savepoint has none of its own, and is refused
// if it asks for a higher isolation level than the store's.
func (db *DB) BeginTx(ctx context.Context, options pgx.TxOptions) (pgx.Tx, error) {
	scope := txscope.Joined(ctx, db.storeDB)
	if scope == nil {
		return db.pool.BeginTx(ctx, options)
	}
	if err := scope.Conn().CheckIsolation(isolationLevels[options.IsoLevel]); err != nil {
		return nil, err
	}
	return db.Begin(ctx)
}

// Ping checks the pool.
func (db *DB) Ping(ctx context.Context) error { return db.pool.Ping(ctx) }
