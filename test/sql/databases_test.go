package sql_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"log/slog"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"modernc.org/sqlite"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/pgxstore"
	"github.com/lockgen/lockgen/runtime/sqlstore"
	"github.com/lockgen/lockgen/test/testserver"
)

// patience bounds the wait for what must happen.
const patience = 20 * time.Second

var (
	postgres = testserver.Share(func(tb testing.TB) *testserver.Postgres { return testserver.StartPostgres(tb) })
	mariadb  = testserver.Share(startMySQL)

	servers     = []sqlstore.Dialect{sqlstore.Postgres, sqlstore.MySQL}
	allDialects = []sqlstore.Dialect{sqlstore.Postgres, sqlstore.MySQL, sqlstore.SQLite}
)

// A database is a place for one test's tables.
type database struct {
	dialect sqlstore.Dialect
	dsn     string
}

// A client says how a database is opened.
type client struct {
	dial     func(ctx context.Context, network, addr string) (net.Conn, error)
	settings string // more of the data source, as name=value&name=value
	tap      *tap
	conns    int // the pool's limit

	configure func(*pgx.ConnConfig) // for a pgxpool
}

// side runs a test on each dialect, side by side whatever -parallel says: the
// tests mostly wait.
func side(t *testing.T, dialects []sqlstore.Dialect, test func(*testing.T, sqlstore.Dialect)) {
	var running sync.WaitGroup
	for _, dialect := range dialects {
		running.Go(func() { t.Run(string(dialect), func(t *testing.T) { test(t, dialect) }) })
	}
	running.Wait()
}

// on runs a test on a migrated database of each dialect.
func on(t *testing.T, dialects []sqlstore.Dialect, test func(*testing.T, database)) {
	t.Parallel()
	side(t, dialects, func(t *testing.T, dialect sqlstore.Dialect) { test(t, newDatabase(t, dialect)) })
}

func emptyDatabase(tb testing.TB, dialect sqlstore.Dialect) database {
	tb.Helper()
	switch dialect {
	case sqlstore.Postgres:
		if pgbouncer != "" {
			return database{dialect, pooledDatabase(tb)}
		}
		// A schema is far cheaper than a database.
		schema := "test_" + strings.ToLower(rand.Text())
		d := database{dialect, postgres(tb).DSN("postgres") + "&search_path=" + schema}
		d.exec(tb, "CREATE SCHEMA "+schema)
		return d
	case sqlstore.MySQL:
		return database{dialect, mariadb(tb).NewDatabase(tb) + "?timeout=1m"}
	default:
		d := database{dialect, "file:" + filepath.Join(tb.TempDir(), "locks.db") + "?_pragma=synchronous(off)"}
		d.exec(tb, "PRAGMA journal_mode = WAL")
		return d
	}
}

func newDatabase(tb testing.TB, dialect sqlstore.Dialect) database {
	tb.Helper()
	return emptyDatabase(tb, dialect).migrated(tb)
}

func (d database) migrated(tb testing.TB) database {
	tb.Helper()
	db := d.open(tb, client{})
	defer db.Close()
	must(tb, sqlstore.New(db, d.dialect).Migrate(tb.Context()))
	return d
}

func (d database) connector(tb testing.TB, c client) sqldriver.Connector {
	tb.Helper()
	dsn := strings.TrimSuffix(d.dsn+"&"+c.settings, "&")
	switch d.dialect {
	case sqlstore.Postgres:
		config, err := pgx.ParseConfig(dsn)
		must(tb, err)
		if c.dial != nil {
			config.DialFunc = c.dial
		}
		return stdlib.GetConnector(*config)
	case sqlstore.MySQL:
		config, err := mysql.ParseDSN(dsn)
		must(tb, err)
		config.DialFunc, config.Logger = c.dial, &mysql.NopLogger{}
		connector, err := mysql.NewConnector(config)
		must(tb, err)
		return connector
	default:
		return sqliteFile(dsn)
	}
}

type sqliteFile string

func (f sqliteFile) Driver() sqldriver.Driver { return &sqlite.Driver{} }

func (f sqliteFile) Connect(context.Context) (sqldriver.Conn, error) {
	return f.Driver().Open(string(f))
}

func (d database) open(tb testing.TB, c client) *sql.DB {
	tb.Helper()
	connector := d.connector(tb, c)
	if c.tap != nil {
		connector = tappedConnector{connector, c.tap}
	}
	db := sql.OpenDB(connector)
	db.SetMaxOpenConns(c.conns)
	db.SetMaxIdleConns(8)
	tb.Cleanup(func() { _ = db.Close() })
	return db
}

func (d database) store(tb testing.TB, c client, options ...sqlstore.Option) *sqlstore.Store {
	tb.Helper()
	return sqlstore.New(d.open(tb, c), d.dialect, options...)
}

func (d database) pgxPool(tb testing.TB, c client) *pgxpool.Pool {
	tb.Helper()
	config, err := pgxpool.ParseConfig(strings.TrimSuffix(d.dsn+"&"+c.settings, "&"))
	must(tb, err)
	if c.conns > 0 {
		config.MaxConns = int32(c.conns)
	}
	if c.dial != nil {
		config.ConnConfig.DialFunc = c.dial
	}
	if c.configure != nil {
		c.configure(config.ConnConfig)
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	must(tb, err)
	tb.Cleanup(pool.Close)
	return pool
}

func newPgxStore(tb testing.TB, pool *pgxpool.Pool) *pgxstore.Store {
	store := pgxstore.New(pool)
	tb.Cleanup(func() { _ = store.Close() })
	return store
}

// patient opens a database for a test's own statements, which nobody retries.
func (d database) patient(tb testing.TB) *sql.DB {
	tb.Helper()
	if d.dialect == sqlstore.SQLite {
		return d.open(tb, client{settings: "_pragma=busy_timeout(20000)"})
	}
	return d.open(tb, client{})
}

func (d database) exec(tb testing.TB, statements ...string) {
	tb.Helper()
	db := d.patient(tb)
	defer db.Close()
	for _, statement := range statements {
		_, err := db.ExecContext(tb.Context(), statement)
		must(tb, err)
	}
}

func (d database) number(tb testing.TB, query string) (n int) {
	tb.Helper()
	db := d.patient(tb)
	defer db.Close()
	must(tb, db.QueryRowContext(tb.Context(), query).Scan(&n))
	return n
}

// keyRows counts the rows of lockgen_locks that belong to keys.
func (d database) keyRows(tb testing.TB) int {
	tb.Helper()
	return d.number(tb, "SELECT count(*) FROM lockgen_locks WHERE length(id) > 1")
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func want(tb testing.TB, err, target error) {
	tb.Helper()
	if !errors.Is(err, target) {
		tb.Fatalf("got error %v, want %v", err, target)
	}
}

func wantRefusal(tb testing.TB, err error, advice string) {
	tb.Helper()
	if !errors.Is(err, driver.ErrRefused) && !errors.Is(err, lock.ErrRefused) || !strings.Contains(err.Error(), advice) {
		tb.Fatalf("got error %v, want a refusal that says %q", err, advice)
	}
}

func eventually(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("after %v, still not true: %s", patience, what)
		}
	}
}

func newManager(tb testing.TB, store driver.Store, options ...lock.Option) *lock.Manager {
	m := lock.NewManager(store, append(options, lock.WithLogger(slog.New(slog.DiscardHandler)))...)
	tb.Cleanup(func() { _ = m.Close() })
	return m
}

func request(key string) driver.Request {
	return driver.Request{Key: key, Lease: time.Minute, Deadline: time.Now().Add(patience)}
}

func take(tb testing.TB, store driver.Store, req driver.Request) (driver.Claim, driver.Grant) {
	tb.Helper()
	claim := store.Claim(req)
	grant, err := claim.Acquire(tb.Context())
	must(tb, err)
	return claim, grant
}

func wantBusy(tb testing.TB, store driver.Store, req driver.Request) {
	tb.Helper()
	req.Deadline = time.Now()
	_, err := store.Claim(req).Acquire(tb.Context())
	want(tb, err, driver.ErrBusy)
}

func inspect(tb testing.TB, store *sqlstore.Store, key string) driver.Lock {
	tb.Helper()
	state, err := store.Lock(tb.Context(), key)
	must(tb, err)
	return state
}

func takeAll(tb testing.TB, store *sqlstore.Store, keys ...string) ([]driver.Claim, []driver.Grant) {
	tb.Helper()
	var claims []driver.Claim
	for _, key := range keys {
		req := request(key)
		req.ReservedTokens = 1000
		claims = append(claims, store.Claim(req))
	}
	grants, err := store.AcquireAll(tb.Context(), claims, nil)
	must(tb, err)
	if i := slices.Index(grants, driver.Grant{}); i >= 0 {
		tb.Fatalf("the key %q is busy", keys[i])
	}
	return claims, grants
}
