// Package pgxstore keeps locks and idempotency records in PostgreSQL, and runs the
// transactions of tx=true, for services that use pgx without database/sql.
//
// It is package sqlstore on a *pgxpool.Pool. The two use the same tables and
// statements, so processes may use either, and sqlstore's options apply here too.
package pgxstore

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lockgen/lockgen/runtime/internal/txscope"
	"github.com/lockgen/lockgen/runtime/sqlstore"
)

// sqlStore lets Store have the methods of [sqlstore.Store] without exporting a field.
type sqlStore = sqlstore.Store

// A Store keeps locks and records in one PostgreSQL database. It has the methods
// of [sqlstore.Store], such as Migrate, and is safe for concurrent use.
type Store struct {
	*sqlStore
	joined  DB
	closeDB func() error
}

// New returns a store on pool. It does no I/O, and panics if pool is nil.
//
// Shut the lock manager down before you close the pool. A key that is still held
// can then be neither renewed nor released, and stays taken until its lease ends.
func New(pool *pgxpool.Pool, options ...sqlstore.Option) *Store {
	if pool == nil {
		panic("pgxstore: the *pgxpool.Pool is nil")
	}
	db, closeDB := openDB(pool)
	return &Store{sqlstore.New(db, sqlstore.Postgres, options...), DB{pool, db}, closeDB}
}

// Close frees what the store has beside the pool, and leaves the pool open. A store
// that lasts as long as its process needs no closing.
func (s *Store) Close() error { return s.closeDB() }

// DB returns the joined handle, which a service gives to its data layer in place
// of the pool.
func (s *Store) DB() *DB { return &s.joined }

// Tx returns the transaction of the innermost tx=true call that ctx comes from,
// or nil if there is none. The store ends it: do not call its Commit or Rollback.
func Tx(ctx context.Context) pgx.Tx {
	scope := txscope.Of(ctx, nil)
	if scope == nil {
		return nil
	}
	scope.Rely()
	return &tx{scope: scope}
}

// AfterCommit is [sqlstore.AfterCommit].
func AfterCommit(ctx context.Context, fn func(context.Context)) { txscope.AfterCommit(ctx, fn) }

// WithoutTx returns ctx without its transaction. Statements that a [DB] runs under
// it commit by themselves, on another connection.
func WithoutTx(ctx context.Context) context.Context { return txscope.Without(ctx) }
