package testserver

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
)

// Postgres is a PostgreSQL server. The user postgres needs no password.
type Postgres struct{ *Server }

// StartPostgres starts PostgreSQL with further settings, such as
// "default_transaction_isolation=serializable". It does not sync to disk unless
// they say "fsync=on".
func StartPostgres(tb testing.TB, settings ...string) *Postgres {
	tb.Helper()
	postgres, err := filepath.EvalSymlinks(Program(tb, "postgres",
		"/usr/lib/postgresql/*/bin", "/opt/homebrew/opt/postgresql*/bin", "/usr/local/opt/postgresql*/bin"))
	check(tb, err)

	p := &Postgres{newServer(tb)}
	command := unprivileged(tb, p.Dir)
	p.prepare(tb, command(filepath.Join(filepath.Dir(postgres), "initdb"),
		"--pgdata=data", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"))

	args := []string{"-D", "data", "-h", host, "-p", strconv.Itoa(p.Port)}
	for _, setting := range append([]string{"unix_socket_directories=", "fsync=off", "max_connections=500"}, settings...) {
		args = append(args, "-c", setting)
	}
	p.command = func() *exec.Cmd { return command(postgres, args...) }
	p.ready = func() error { return execute("pgx", p.DSN("postgres"), "SELECT 1") }
	// SIGKILL would leave its shared memory behind; SIGQUIT is a crash too.
	p.stopSignal, p.killSignal, p.forks = "INT", "QUIT", true
	p.Restart(tb)
	return p
}

// DSN is the address of a database, for sql.Open("pgx", ...).
func (p *Postgres) DSN(database string) string {
	return fmt.Sprintf("postgres://postgres@%s/%s?sslmode=disable", p.Addr, database)
}

// NewDatabase creates an empty database and returns its DSN.
func (p *Postgres) NewDatabase(tb testing.TB) string {
	tb.Helper()
	return p.DSN(createDatabase(tb, "pgx", p.DSN("postgres")))
}
