package sql_test

import (
	"crypto/rand"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/sqlstore"
)

var onlyPostgres = []sqlstore.Dialect{sqlstore.Postgres}

// schema returns the name of a PostgreSQL database's schema.
func (d database) schema(tb testing.TB) string {
	_, name, ok := strings.Cut(d.dsn, "search_path=")
	if !ok {
		tb.Skip("the pooler takes no search_path")
	}
	return name
}

func TestTablesFurtherDownTheSearchPathAreRefused(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, shared database) {
		tenant := emptyDatabase(t, sqlstore.Postgres)
		own := tenant.schema(t)
		tenant.dsn += "," + shared.schema(t)
		unclear := tenant.store(t, client{})
		for _, err := range append(everyUse(t, unclear), unclear.Migrate(t.Context())) {
			wantRefusal(t, err, `WithSchema("`+shared.schema(t)+`")`)
		}

		take(t, shared.store(t, client{}), request("held"))
		once := request("held")
		once.Deadline = time.Now()
		_, err := tenant.store(t, client{}, sqlstore.WithSchema(shared.schema(t))).Claim(once).Acquire(t.Context())
		want(t, err, driver.ErrBusy)

		apart := tenant.store(t, client{}, sqlstore.WithSchema(own))
		wantRefusal(t, everyUse(t, apart)[0], "Migrate")
		must(t, apart.Migrate(t.Context()))
		take(t, apart, request("held"))
	})
}

func TestSchemaCanHaveAnyName(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, d database) {
		name := `Ü "$1" \' <<{now}>> lockgen_a.` + rand.Text()
		for _, settings := range []string{"", "default_query_exec_mode=simple_protocol"} {
			store := d.store(t, client{settings: settings}, sqlstore.WithSchema(name))
			if settings == "" {
				wantRefusal(t, store.Migrate(t.Context()), "create the schema")
				d.exec(t, "CREATE SCHEMA "+pgx.Identifier{name}.Sanitize())
			}
			must(t, store.Migrate(t.Context()))
			must(t, errors.Join(everyUse(t, store)...))
			must(t, idempotency.Do(t.Context(), newManager(t, store), idempotent("pay"+settings), nothing))
			must(t, store.Prune(t.Context()))
			take(t, store, request("held"+settings))
		}
		if n := d.keyRows(t) + d.number(t, "SELECT count(*) FROM lockgen_records"); n != 0 {
			t.Errorf("%d rows went to the tables of the search_path", n)
		}
	})
}
