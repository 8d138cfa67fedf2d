package testserver

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
)

// Postgres is a PostgreSQL server. The user postgres needs no password.
type Postgres struct {
	*Server
	bin string // the folder of its programs
}

// StartPostgres starts PostgreSQL with further settings, such as
// "default_transaction_isolation=serializable". It does not sync to disk unless
// they say "fsync=on".
func StartPostgres(tb testing.TB, settings ...string) *Postgres {
	tb.Helper()
	postgres, err := filepath.EvalSymlinks(Program(tb, "postgres",
		"/usr/lib/postgresql/*/bin", "/opt/homebrew/opt/postgresql*/bin", "/usr/local/opt/postgresql*/bin"))
	check(tb, err)

	p := &Postgres{newServer(tb), filepath.Dir(postgres)}
	command := unprivileged(tb, p.Dir)
	p.prepare(tb, command(filepath.Join(p.bin, "initdb"),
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

// Follow replaces the server's data with a copy of primary's, and starts it as its standby.
func (p *Postgres) Follow(tb testing.TB, primary *Postgres) {
	tb.Helper()
	p.Kill(tb)
	check(tb, os.RemoveAll(p.path("data")))
	p.prepare(tb, unprivileged(tb, p.Dir)(filepath.Join(p.bin, "pg_basebackup"),
		"--pgdata=data", "--dbname="+primary.DSN("postgres"), "--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"))
	p.Restart(tb)
}

// Promote makes a standby the primary.
func (p *Postgres) Promote(tb testing.TB) {
	tb.Helper()
	check(tb, execute("pgx", p.DSN("postgres"), "SELECT pg_promote()"))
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
