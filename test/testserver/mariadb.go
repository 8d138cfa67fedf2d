package testserver

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"

	_ "github.com/go-sql-driver/mysql" // the driver "mysql"
)

// MariaDB is a MariaDB server. The user root needs no password.
type MariaDB struct{ *Server }

// StartMariaDB starts MariaDB with further flags, such as
// "--transaction-isolation=SERIALIZABLE". It does not sync each commit to disk
// unless they say "--innodb-flush-log-at-trx-commit=1".
func StartMariaDB(tb testing.TB, flags ...string) *MariaDB {
	tb.Helper()
	mariadbd := Program(tb, "mariadbd", "/usr/sbin")
	install := Program(tb, "mariadb-install-db")

	m := &MariaDB{newServer(tb)}
	common := []string{"--no-defaults", "--datadir=" + m.path("data"), "--tmpdir=" + m.Dir, "--innodb-log-file-size=16M"}
	if os.Geteuid() == 0 {
		common = append(common, "--user=root")
	}
	m.prepare(tb, exec.Command(install, slices.Concat(common, []string{
		"--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve",
	})...))

	args := slices.Concat(common, []string{
		"--bind-address=" + host, fmt.Sprint("--port=", m.Port), "--socket=mariadb.sock",
		"--skip-name-resolve", "--max-connections=500", "--innodb-flush-log-at-trx-commit=2",
	}, flags)
	m.command = func() *exec.Cmd { return exec.Command(mariadbd, args...) }
	m.ready = func() error { return execute("mysql", m.DSN(""), "SELECT 1") }
	m.Restart(tb)
	return m
}

// DSN is the address of a database, for sql.Open("mysql", ...).
func (m *MariaDB) DSN(database string) string {
	return fmt.Sprintf("root@tcp(%s)/%s", m.Addr, database)
}

// NewDatabase creates an empty database and returns its DSN.
func (m *MariaDB) NewDatabase(tb testing.TB) string {
	tb.Helper()
	return m.DSN(createDatabase(tb, "mysql", m.DSN("")))
}
