package sql_test

import (
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/sqlstore"
)

func onEmpty(t *testing.T, test func(*testing.T, database)) {
	t.Parallel()
	side(t, allDialects, func(t *testing.T, dialect sqlstore.Dialect) { test(t, emptyDatabase(t, dialect)) })
}

// everyUse returns the errors of each kind of operation.
func everyUse(t *testing.T, store *sqlstore.Store) []error {
	ctx := t.Context()
	_, errRecord := store.Record(ctx, "k")
	_, errLock := store.Lock(ctx, "k")
	return []error{
		errRecord, errLock,
		newManager(t, store).Do(ctx, "k", nothing),
		store.Transact(ctx, driver.TxRequest{Keys: []string{"k"}}, nothing),
	}
}

func TestManyInstancesMigrateAtOnce(t *testing.T) {
	onEmpty(t, func(t *testing.T, d database) {
		var instances sync.WaitGroup
		for range 8 {
			store := d.store(t, client{conns: 1})
			instances.Go(func() {
				if err := errors.Join(store.Migrate(t.Context()), errors.Join(everyUse(t, store)...)); err != nil {
					t.Error(err)
				}
			})
		}
		instances.Wait()
		if n := d.number(t, "SELECT sum(version) FROM lockgen_schema"); n != 1 {
			t.Errorf("the recorded versions add up to %d, want 1", n)
		}
	})
}

func TestMigrateOnlyReadsAMigratedDatabase(t *testing.T) {
	on(t, allDialects, func(t *testing.T, d database) {
		store, tap := d.tapped(t)
		tap.loseRequest("--") // every script begins with a comment
		must(t, store.Migrate(t.Context()))
		d.exec(t, "DROP TABLE lockgen_records")
		want(t, store.Migrate(t.Context()), errTapped)
		must(t, store.Migrate(t.Context()))
		must(t, errors.Join(everyUse(t, store)...))
	})
}

func TestShippedFileServesInPlaceOfMigrate(t *testing.T) {
	onEmpty(t, func(t *testing.T, d database) {
		script, err := os.ReadFile("../../runtime/sqlstore/schema/" + string(d.dialect) + "/001_lockgen.sql")
		must(t, err)
		tool := d
		if d.dialect == sqlstore.MySQL {
			tool.dsn += "&multiStatements=true"
		}
		tool.exec(t, string(script), string(script))
		must(t, errors.Join(everyUse(t, d.store(t, client{}))...))
	})
}

func TestMissingTablesSayWhatToRun(t *testing.T) {
	onEmpty(t, func(t *testing.T, d database) {
		store := d.store(t, client{})
		for _, err := range everyUse(t, store) {
			wantRefusal(t, err, "Migrate, or apply lockgen's runtime/sqlstore/schema/"+string(d.dialect)+"/001_lockgen.sql")
		}
		must(t, store.Migrate(t.Context()))
		must(t, errors.Join(everyUse(t, store)...))

		d.exec(t, "DROP TABLE lockgen_locks")
		_, err := newManager(t, store).Acquire(t.Context(), lock.Call{Key: "k", Wait: patience, Lease: lock.Watchdog, Fallback: true})
		wantRefusal(t, err, "Migrate")
	})
}

func TestNewerSchemaIsRefused(t *testing.T) {
	on(t, allDialects, func(t *testing.T, d database) {
		d.exec(t, "INSERT INTO lockgen_schema VALUES (2)")
		store := d.store(t, client{})
		for _, err := range append(everyUse(t, store), store.Migrate(t.Context())) {
			wantRefusal(t, err, "schema version 2")
		}
	})
}

func TestWrongDialectIsRefused(t *testing.T) {
	on(t, allDialects, func(t *testing.T, d database) {
		for _, dialect := range allDialects {
			if dialect == d.dialect {
				continue
			}
			store := sqlstore.New(d.open(t, client{}), dialect)
			for _, err := range append(everyUse(t, store), store.Migrate(t.Context())) {
				wantRefusal(t, err, "dialect is "+string(dialect))
			}
		}
	})
}

func TestMySQLWithoutAutocommitIsRefused(t *testing.T) {
	on(t, []sqlstore.Dialect{sqlstore.MySQL}, func(t *testing.T, d database) {
		store := d.store(t, client{settings: "autocommit=0", conns: 1})
		for _, err := range append(everyUse(t, store), everyUse(t, store)...) {
			wantRefusal(t, err, "autocommit=1")
		}
	})
}

func TestTrafficPrunesOnlyWhatIsDead(t *testing.T) {
	on(t, allDialects, func(t *testing.T, d database) {
		store := d.store(t, client{})
		pruneNever(store)
		for key, life := range map[string]time.Duration{"dead": time.Millisecond, "alive": time.Hour} {
			req := request(key)
			req.Lease = life
			take(t, store, req)
		}
		for key, keep := range map[string]time.Duration{"dead": time.Millisecond, "alive": time.Hour, "eternal": 0} {
			_, err := store.SwapRecord(t.Context(), driver.Revision{}, succeeded(key), keep)
			must(t, err)
		}
		old := make([]string, 600) // more than a page
		for i := range old {
			old[i] = fmt.Sprintf("('old%d', 'a', 'succeeded', 1, 1)", i)
		}
		d.exec(t, "INSERT INTO lockgen_records (record_key, attempt, state, updated_at, expires_at) VALUES "+strings.Join(old, ","))
		time.Sleep(10 * time.Millisecond)

		pruneSoon(store)
		inspect(t, store, "any key")
		eventually(t, "the dead rows are gone", func() bool {
			return d.keyRows(t) == 1 && d.number(t, "SELECT count(*) FROM lockgen_records") == 2
		})
		if state := inspect(t, store, "alive"); len(state.Holders) != 1 {
			t.Errorf("a live lock was pruned: %+v", state)
		}
	})
}

func TestPruneThatIsRefusedIsLogged(t *testing.T) {
	logged := make(lines, 10)
	defer log.SetOutput(log.Writer())
	log.SetOutput(logged)
	d := newDatabase(t, sqlstore.SQLite)
	d.exec(t, "INSERT INTO lockgen_records (record_key, attempt, state, updated_at, expires_at) VALUES (x'00', 'a', 'succeeded', 1, 1)")
	store := d.store(t, client{settings: "mode=ro"})
	pruneSoon(store)
	inspect(t, store, "any key")
	select {
	case line := <-logged:
		if !strings.Contains(line, "cannot delete expired") || !strings.Contains(line, "readonly") {
			t.Errorf("the log says %q", line)
		}
	case <-time.After(patience):
		t.Error("nothing was logged")
	}
}

type lines chan string

func (l lines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func succeeded(key string) driver.Record {
	return driver.Record{Key: key, Revision: driver.Revision{Attempt: "a", State: driver.Succeeded}}
}

func TestWrongCredentialsAreRefused(t *testing.T) {
	on(t, servers, func(t *testing.T, d database) {
		if pgbouncer != "" {
			t.Skip("the pooler logs in for its clients")
		}
		d.dsn = strings.NewReplacer("postgres@", "stranger@", "root@", "root:wrong@").Replace(d.dsn)
		for _, err := range everyUse(t, d.store(t, client{})) {
			wantRefusal(t, err, "check the data source")
		}
	})
}
