package sql_test

import (
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/sqlstore"
	"github.com/lockgen/lockgen/test/testserver"
)

func TestLocksAndTokensSurviveACrashOfTheServer(t *testing.T) {
	t.Parallel()
	side(t, servers, func(t *testing.T, dialect sqlstore.Dialect) {
		d, server := ownServer(t, dialect)
		var log tokenLog
		store := d.store(t, client{conns: 4}) // the connection that it keeps back will be dead
		req := request("k")
		req.Lease = time.Hour
		claim, grant := take(t, store, req)
		log.note(t, grant)

		server.Kill(t)
		server.Restart(t)
		eventually(t, "the lease is renewed", func() bool {
			renewals := []driver.Renewal{{Claim: claim, Lease: time.Minute}}
			store.Renew(t.Context(), renewals)
			return renewals[0].Err == nil
		})
		must(t, claim.Release(t.Context()))
		must(t, log.pass(t, store, request("k")))
	})
}

// ownServer starts a server that syncs each commit to disk, and returns a migrated
// database on it.
func ownServer(tb testing.TB, dialect sqlstore.Dialect) (database, *testserver.Server) {
	if dialect == sqlstore.Postgres {
		server := testserver.StartPostgres(tb, "fsync=on")
		return database{dialect, server.DSN("postgres")}.migrated(tb), server.Server
	}
	server := testserver.StartMariaDB(tb, "--innodb-flush-log-at-trx-commit=1")
	return database{dialect, server.NewDatabase(tb) + "?timeout=1m"}.migrated(tb), server.Server
}
