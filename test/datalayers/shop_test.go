package datalayers

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	_ "modernc.org/sqlite"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/memstore"
	"github.com/lockgen/lockgen/runtime/sqlstore"
	"github.com/lockgen/lockgen/test/testserver"
)

var (
	postgres = testserver.Share(func(tb testing.TB) *testserver.Postgres { return testserver.StartPostgres(tb) })
	mariaDB  = testserver.Share(func(tb testing.TB) *testserver.MariaDB { return testserver.StartMariaDB(tb) })

	errBody = errors.New("the body failed")
)

// A shop has a table of entries, whose numbers are powers of two.
type shop struct {
	*testing.T
	dialect sqlstore.Dialect
	pool    *sql.DB // sees only what has committed
	locks   *lock.Manager
}

func newShop(t *testing.T, dialect sqlstore.Dialect) (_ shop, source string) {
	name := string(dialect)
	switch dialect {
	case sqlstore.Postgres:
		name, source = "pgx", postgres(t).NewDatabase(t)
	case sqlstore.MySQL:
		source = mariaDB(t).NewDatabase(t) + "?multiStatements=true"
	case sqlstore.SQLite:
		source = filepath.Join(t.TempDir(), "shop.db") + "?_pragma=journal_mode(wal)&_pragma=synchronous(off)&_pragma=busy_timeout(20000)"
	}
	pool, err := sql.Open(name, source)
	s := shop{T: t, dialect: dialect, pool: pool}
	s.must(err)
	t.Cleanup(func() { _ = pool.Close() })
	s.must(sqlstore.New(pool, dialect).Migrate(t.Context()))
	s.exec("CREATE TABLE entries (id INTEGER NOT NULL PRIMARY KEY, note VARCHAR(20))")
	return s, source
}

// onEachDatabase runs test with a joined handle.
func onEachDatabase(t *testing.T, test func(shop, *sql.DB)) {
	t.Parallel()
	for _, dialect := range []sqlstore.Dialect{sqlstore.Postgres, sqlstore.MySQL, sqlstore.SQLite} {
		t.Run(string(dialect), func(t *testing.T) {
			t.Parallel()
			s, _ := newShop(t, dialect)
			store := sqlstore.New(s.pool, dialect)
			s.manage(memstore.New(), store)
			test(s, store.DB())
		})
	}
}

func (s *shop) manage(locks driver.Store, transactions driver.Transactor, options ...lock.Option) {
	m := lock.NewManager(locks, append(options, lock.WithTransactions(transactions), lock.WithLogger(slog.New(slog.DiscardHandler)))...)
	s.Cleanup(func() { _ = m.Close() })
	s.locks = m
}

// call runs body as a method with tx=true would.
func (s shop) call(body func(context.Context) error) error { return s.callOn(s.Context(), "k", body) }

func (s shop) callOn(ctx context.Context, key string, body func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	return s.locks.Do(ctx, key, body, lock.InTransaction(), lock.Wait(lock.Forever))
}

// wantAtomic checks that what write does, which is to add up to sum, stays hidden
// until its call commits and vanishes if its call fails. It leaves no entries.
func (s shop) wantAtomic(sum int, write func(context.Context) error) {
	s.Helper()
	for _, outcome := range []error{errBody, nil} {
		s.want(s.call(func(ctx context.Context) error {
			if err := write(ctx); err != nil {
				return err
			}
			s.wantSum(0)
			return outcome
		}), outcome)
	}
	s.wantSum(sum)
	s.exec("DELETE FROM entries")
}

func (s shop) exec(statement string) {
	s.Helper()
	_, err := s.pool.ExecContext(s.Context(), statement)
	s.must(err)
}

func (s shop) wantSum(want int) {
	s.Helper()
	var got int
	s.must(s.pool.QueryRowContext(s.Context(), "SELECT coalesce(sum(id), 0) FROM entries").Scan(&got))
	if got != want {
		s.Fatalf("the entries are %b, want %b", got, want)
	}
}

func (s shop) must(err error) { s.Helper(); s.want(err, nil) }

func (s shop) want(err, target error) {
	s.Helper()
	if !errors.Is(err, target) {
		s.Fatalf("got error %v, want %v", err, target)
	}
}
