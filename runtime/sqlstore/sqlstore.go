// Package sqlstore keeps locks and idempotency records in PostgreSQL, MySQL,
// MariaDB or SQLite, and runs the transactions of tx=true.
//
// It works on [database/sql] and imports no driver. A key that is held or waited
// for is one row, timed by the database's clock. Every change to that row is a
// single statement that commits by itself, so a process that stalls blocks
// nobody for longer than its lease, and a transaction pooler does no harm.
//
// Call [Store.Migrate] once, or apply the files under schema/ with your own tool.
package sqlstore

import (
	"database/sql"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/id"
)

// A Dialect names a kind of database.
type Dialect string

// The supported databases. MySQL includes MariaDB.
const (
	Postgres Dialect = "postgres"
	MySQL    Dialect = "mysql"
	SQLite   Dialect = "sqlite"
)

// A Store keeps locks and records in one database. It is safe for concurrent
// use, and needs no closing. Several stores may use one *sql.DB.
type Store struct {
	*pool
	sql       statements
	schema    string // as a quoted identifier, or empty
	isolation sql.IsolationLevel

	pollers  map[string]*poller // by key; the dispatcher's mutex guards it
	listener listener

	logsStatements atomic.Pointer[bool] // MySQL has binlog_format=STATEMENT; nil until asked
	joinOnce       sync.Once
	joined         atomic.Pointer[sql.DB]

	ownerPrefix string
	serial      atomic.Int64 // numbers claims and renewals

	database  atomic.Pointer[string] // its name or file; nil until the schema has been checked
	path      atomic.Pointer[string] // SQLite's file, once asked for
	clock     clock
	nextPrune atomic.Int64 // as clock.elapsed
}

var (
	_ driver.Store      = (*Store)(nil)
	_ driver.Batcher    = (*Store)(nil)
	_ driver.Inspector  = (*Store)(nil)
	_ driver.Records    = (*Store)(nil)
	_ driver.Transactor = (*Store)(nil)
)

// An Option configures a [Store].
type Option func(*Store)

// WithIsolation sets the isolation level of the transactions of tx=true.
//
// The default is [sql.LevelReadCommitted], whatever the database's own, because
// only there does a body always read what the key's previous holder wrote. At a
// higher level its snapshot may be older than its lock. SQLite is always
// serializable.
func WithIsolation(level sql.IsolationLevel) Option {
	return func(s *Store) { s.isolation = level }
}

// WithSchema names the PostgreSQL schema that has the store's tables, whatever the
// search_path of a connection. The schema must exist. Without this option the tables
// must be in the first schema of the search_path.
func WithSchema(name string) Option {
	return func(s *Store) {
		if s.dialect != Postgres || name == "" {
			panic("sqlstore: WithSchema needs PostgreSQL and a name: on MySQL and SQLite the data source says where the tables are")
		}
		s.schema = `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
	}
}

// New returns a store on db. It does no I/O, and panics if db is nil or the
// dialect is not one of this package's.
func New(db *sql.DB, dialect Dialect, options ...Option) *Store {
	if dialect != Postgres && dialect != MySQL && dialect != SQLite {
		panic(fmt.Sprintf("sqlstore: unknown dialect %q: use sqlstore.Postgres, MySQL or SQLite", dialect))
	}
	if db == nil {
		panic("sqlstore: the *sql.DB is nil")
	}
	s := &Store{
		pool:        poolOf(realPool(db), dialect),
		isolation:   sql.LevelReadCommitted,
		pollers:     make(map[string]*poller),
		ownerPrefix: id.New() + ":",
		clock:       clock{origin: time.Now()},
	}
	for _, option := range options {
		option(s)
	}
	s.sql = s.readStatements()
	s.nextPrune.Store(firstPrune.Microseconds())
	if dialect == SQLite {
		s.isolation = sql.LevelDefault
	}
	return s
}

// Monitor implements [driver.Store].
func (s *Store) Monitor(string) *driver.Monitor { return s.monitor }

// Capabilities implements [driver.Store].
func (s *Store) Capabilities() driver.Capabilities {
	return driver.Capabilities{AtLeast: true, Permits: true}
}
