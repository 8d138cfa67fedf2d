package sql_test

import (
	"crypto/rand"
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lockgen/lockgen/runtime/sqlstore"
	"github.com/lockgen/lockgen/test/testserver"
)

// These variables name programs that then stand in for MariaDB, or in front of
// PostgreSQL. See mk/sql.mk.
var (
	mysqld    = os.Getenv("LOCKGEN_MYSQLD")
	pgbouncer = os.Getenv("LOCKGEN_PGBOUNCER")
)

func mysqlSerializable() string {
	if mysqld != "" {
		return "transaction_isolation='SERIALIZABLE'"
	}
	return "tx_isolation='SERIALIZABLE'"
}

func mysqlReadOnly() string {
	if mysqld != "" {
		return "transaction_read_only=1"
	}
	return "tx_read_only=1"
}

func answers(driver string, dsn func(*testserver.Server) string) func(*testserver.Server) error {
	return func(s *testserver.Server) error {
		db, err := sql.Open(driver, dsn(s))
		if err != nil {
			return err
		}
		defer db.Close()
		return db.Ping()
	}
}

func startMySQL(tb testing.TB) *testserver.MariaDB {
	if mysqld == "" {
		return testserver.StartMariaDB(tb)
	}
	command := func(s *testserver.Server) *exec.Cmd {
		common := []string{"--no-defaults", "--user=root", "--datadir=" + filepath.Join(s.Dir, "data")}
		if output, err := exec.Command(mysqld, append(common, "--initialize-insecure")...).CombinedOutput(); err != nil {
			tb.Fatalf("%v\n%s", err, output)
		}
		return exec.Command(mysqld, append(common, "--bind-address=127.0.0.1", fmt.Sprint("--port=", s.Port),
			"--socket=mysql.sock", "--loose-mysqlx=OFF", "--max-connections=500", "--innodb-flush-log-at-trx-commit=2", "--sync-binlog=0")...)
	}
	dsn := func(s *testserver.Server) string { return "root@tcp(" + s.Addr + ")/" }
	return &testserver.MariaDB{Server: testserver.StartProgram(tb, command, answers("mysql", dsn))}
}

const poolerSessions = 4

// pooler gives each transaction, and each lone statement, any of its sessions.
var pooler = testserver.Share(func(tb testing.TB) *testserver.Server {
	return startPooler(tb, "*", "auth_type = any")
})

// startPooler serves the databases of the given name. The password of postgres is "secret".
func startPooler(tb testing.TB, name, auth string) *testserver.Server {
	command := func(s *testserver.Server) *exec.Cmd {
		users := filepath.Join(s.Dir, "users.txt")
		must(tb, os.WriteFile(users, []byte(`"postgres" "secret"`+"\n"), 0o644))
		config := fmt.Sprintf(`[databases]
%s = host=127.0.0.1 port=%d user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
%s
auth_file = %s
pool_mode = transaction
default_pool_size = %d
server_round_robin = 1
max_client_conn = 1000
`, name, postgres(tb).Port, s.Port, auth, users, poolerSessions)
		file := filepath.Join(s.Dir, "pgbouncer.ini")
		must(tb, os.WriteFile(file, []byte(config), 0o644))
		if os.Geteuid() == 0 { // it will not run as root
			return exec.Command(pgbouncer, "-u", "nobody", file)
		}
		return exec.Command(pgbouncer, file)
	}
	return testserver.StartProgram(tb, command, answers("pgx", func(s *testserver.Server) string { return pooledDSN(s, "postgres") }))
}

// PgBouncer gives these the same code as faults that pass.
func TestPoolerThatRejectsTheLoginIsRefused(t *testing.T) {
	if pgbouncer == "" {
		t.Skip("make test-pgbouncer runs this")
	}
	side(t, onlyPostgres, func(t *testing.T, dialect sqlstore.Dialect) {
		strict := startPooler(t, "postgres", "auth_type = scram-sha-256")
		for _, dsn := range []string{
			strings.Replace(pooledDSN(strict, "postgres"), "secret", "wrong", 1),
			strings.Replace(pooledDSN(strict, "postgres"), "postgres:secret", "stranger:secret", 1),
			pooledDSN(strict, "missing"),
			pooledDSN(pooler(t), "missing"),
		} {
			wantRefusal(t, newManager(t, database{dialect, dsn}.store(t, client{})).Do(t.Context(), "k", nothing), "check the data source")
		}
	})
}

func pooledDSN(s *testserver.Server, name string) string {
	return "postgres://postgres:secret@" + s.Addr + "/" + name + "?sslmode=disable&default_query_exec_mode=exec"
}

// pooledDatabase returns the address of a new database behind the pooler.
func pooledDatabase(tb testing.TB) string {
	name := "test_" + rand.Text()
	db, err := sql.Open("pgx", postgres(tb).DSN("postgres"))
	must(tb, err)
	defer db.Close()
	_, err = db.ExecContext(tb.Context(), `CREATE DATABASE "`+name+`"`)
	must(tb, err)
	return pooledDSN(pooler(tb), name)
}
