package sql_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/sqlstore"
	"github.com/lockgen/lockgen/test/released"
)

// An oldInstance is a process of the last release.
type oldInstance struct {
	commands io.Writer
	answers  *bufio.Scanner
}

func startOldInstance(t *testing.T, program string, d database) oldInstance {
	name := map[sqlstore.Dialect]string{sqlstore.Postgres: "pgx", sqlstore.MySQL: "mysql", sqlstore.SQLite: "sqlite"}[d.dialect]
	cmd := exec.Command(program, name, string(d.dialect), d.dsn)
	cmd.Stderr = os.Stderr
	commands, errIn := cmd.StdinPipe()
	answers, errOut := cmd.StdoutPipe()
	must(t, errors.Join(errIn, errOut, cmd.Start()))
	t.Cleanup(func() { must(t, errors.Join(commands.Close(), cmd.Wait())) })
	return oldInstance{commands, bufio.NewScanner(answers)}
}

func (o oldInstance) send(t *testing.T, command string) {
	_, err := fmt.Fprintln(o.commands, command)
	must(t, err)
}

func (o oldInstance) want(t *testing.T, command, answer string) {
	t.Helper()
	o.send(t, command)
	if !o.answers.Scan() || o.answers.Text() != answer {
		t.Fatalf("the old instance answered %q with %q, want %q", command, o.answers.Text(), answer)
	}
}

func (o oldInstance) grant(t *testing.T) driver.Grant {
	t.Helper()
	o.answers.Scan()
	token, err := strconv.ParseInt(o.answers.Text(), 10, 64)
	must(t, err)
	return driver.Grant{Token: token, ReservedTokens: 31}
}

// This is the test that every future migration must pass.
func TestLastReleaseKeepsRunningBesideThisOne(t *testing.T) {
	t.Parallel()
	program := released.Build(t, "testdata/released")
	side(t, allDialects, func(t *testing.T, dialect sqlstore.Dialect) {
		d := emptyDatabase(t, dialect)
		running := startOldInstance(t, program, d)
		running.want(t, "migrate", "ok")
		running.want(t, "store old", "old")
		store := d.store(t, client{})
		must(t, store.Migrate(t.Context()))
		restarted := startOldInstance(t, program, d)
		restarted.want(t, "migrate", "ok")

		var log tokenLog
		for _, old := range []oldInstance{running, restarted} {
			old.send(t, "take k")
			log.note(t, old.grant(t))
			waiting := make(chan error)
			go func() { waiting <- log.pass(t, store, request("k")) }()
			eventually(t, "the new instance waits", func() bool { return inspect(t, store, "k").Waiters == 1 })
			old.want(t, "release k", "ok")
			must(t, <-waiting)

			list, grants := takeAll(t, store, "j", "k", "l")
			log.note(t, grants[1])
			old.want(t, "try k", "busy")
			old.send(t, "take k")
			eventually(t, "the old instance waits", func() bool { return inspect(t, store, "k").Waiters == 1 })
			must(t, errors.Join(store.ReleaseAll(t.Context(), list, nil)...))
			log.note(t, old.grant(t))
			old.want(t, "release k", "ok")
		}

		reading := request("r")
		reading.Mode = driver.Read
		take(t, store, reading)
		running.want(t, "read r", "1")

		permit := request("p")
		permit.Mode, permit.Permits = driver.Permit, 2
		running.send(t, "take p")
		running.grant(t)
		wantBusy(t, store, permit)
		running.want(t, "release p", "ok")
		first, _ := take(t, store, permit)
		second, _ := take(t, store, permit)
		running.want(t, "try p", "busy") // which rewrites the row
		wantBusy(t, store, permit)
		must(t, first.Release(t.Context()))
		running.want(t, "try p", "busy")
		must(t, second.Release(t.Context()))
		running.send(t, "take p")
		running.grant(t)

		if dialect == sqlstore.Postgres && pgbouncer == "" {
			holder, _ := take(t, store, request("h"))
			waiter := d.pgxStore(t, nil).Claim(request("h"))
			granted := d.awaitHandOff(t, waiter)
			must(t, holder.Release(t.Context()))
			granted()
			running.want(t, "try h", "busy")
			must(t, waiter.Release(t.Context()))
			running.send(t, "take h")
			running.grant(t)
		}

		next := succeeded("new")
		next.Result = []byte("new")
		_, err := store.SwapRecord(t.Context(), driver.Revision{}, next, 0)
		must(t, err)
		running.want(t, "store new", "new")
		if record, err := store.Record(t.Context(), "old"); err != nil || string(record.Result) != "old" {
			t.Errorf("the old instance's record reads as %+v (%v)", record, err)
		}
	})
}
