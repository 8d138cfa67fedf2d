//go:build unix

package faults_test

import (
	"database/sql"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/sqlstore"
	"github.com/lockgen/lockgen/test/faults/history"
	"github.com/lockgen/lockgen/test/faults/workload"
	"github.com/lockgen/lockgen/test/testserver"
)

// Both servers hand each commit to the operating system before they answer. That
// outlasts the crash of a process, which is the worst that a campaign does.

func startPostgres(t *testing.T) deployment {
	server := testserver.StartPostgres(t)
	return sqlDeployment(t, durableServerFaults(server.Server), workload.Target{Dialect: sqlstore.Postgres, DSN: server.NewDatabase(t)})
}

func startPgx(t *testing.T) deployment {
	d := startPostgres(t)
	d.target.Pgx = true
	return d
}

func startMariaDB(t *testing.T) deployment {
	server := testserver.StartMariaDB(t)
	return sqlDeployment(t, durableServerFaults(server.Server), workload.Target{Dialect: sqlstore.MySQL, DSN: server.NewDatabase(t)})
}

func sqlDeployment(t *testing.T, faults []fault[*campaign], target workload.Target) deployment {
	db, err := target.OpenDB(new(net.Dialer).DialContext)
	must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	db.SetMaxIdleConns(0) // none would outlast a restart
	store := sqlstore.New(db, target.Dialect)
	must(t, store.Migrate(t.Context()))
	_, err = db.Exec(workload.CreateBookings)
	must(t, err)

	return deployment{
		target: target,
		faults: faults,
		// A server that resumes must first work through the logins that have piled up.
		serving: func() error {
			began := time.Now()
			if err := db.Ping(); err != nil {
				return err
			}
			if took := time.Since(began); took > driver.DeadlineGrace {
				return fmt.Errorf("a login takes %v", took)
			}
			return nil
		},
		leftovers: func() ([]string, error) {
			// The rows of dead holders would otherwise stay for up to a minute.
			if err := store.Prune(t.Context()); err != nil {
				return nil, err
			}
			return query(db, "SELECT lock_key FROM lockgen_locks WHERE length(id) > 1", func(key *string) []any { return []any{key} })
		},
		size: func() (rows int64, err error) {
			err = db.QueryRow("SELECT (SELECT count(*) FROM lockgen_locks) + (SELECT count(*) FROM lockgen_records)").Scan(&rows)
			return rows, err
		},
		commits: func() ([]history.Event, error) {
			return query(db, "SELECT request, receipt FROM bookings", func(e *history.Event) []any {
				e.Kind, e.At = history.Commit, history.Now() // some time before now
				return []any{&e.Key, &e.Call}
			})
		},
	}
}

func query[Row any](db *sql.DB, statement string, columns func(*Row) []any) (all []Row, err error) {
	rows, err := db.Query(statement)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var row Row
		if err := rows.Scan(columns(&row)...); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}
