package sql_test

import (
	"crypto/rand"
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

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

// pooler gives each transaction, and each lone statement, any of four sessions.
var pooler = testserver.Share(func(tb testing.TB) *testserver.Server {
	command := func(s *testserver.Server) *exec.Cmd {
		config := fmt.Sprintf(`[databases]
* = host=127.0.0.1 port=%d user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 4
server_round_robin = 1
max_client_conn = 1000
`, postgres(tb).Port, s.Port)
		file := filepath.Join(s.Dir, "pgbouncer.ini")
		must(tb, os.WriteFile(file, []byte(config), 0o644))
		if os.Geteuid() == 0 { // it will not run as root
			return exec.Command(pgbouncer, "-u", "nobody", file)
		}
		return exec.Command(pgbouncer, file)
	}
	return testserver.StartProgram(tb, command, answers("pgx", func(s *testserver.Server) string { return pooledDSN(s, "postgres") }))
})

func pooledDSN(s *testserver.Server, name string) string {
	return "postgres://postgres@" + s.Addr + "/" + name + "?sslmode=disable&default_query_exec_mode=exec"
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
