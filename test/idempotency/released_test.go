package idempotency_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"os/exec"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/runtime/sqlstore"
	"github.com/lockgen/lockgen/test/released"
	"github.com/lockgen/lockgen/test/testserver"
)

// These types have twins in testdata/released.
type (
	order struct {
		ID     int
		Amount *big.Float
	}
	request struct {
		Key, End    string
		Wait        time.Duration
		SetID, Slow bool
	}
	answer struct {
		Ran     bool
		Receipt string
		ID      int
		Err     string
	}
)

// A deploy is a process of the last release and one of this, on one store.
type deploy struct {
	*testing.T
	locks   *lock.Manager
	toOld   *json.Encoder
	fromOld *json.Decoder
}

func (d deploy) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d deploy) old(r request) (a answer) {
	d.Helper()
	d.must(d.toOld.Encode(r))
	d.must(d.fromOld.Decode(&a))
	return a
}

// current makes the call that the old process would. during runs inside its body.
func (d deploy) current(r request, change func(*idempotency.Call), during func()) (a answer) {
	o := &order{Amount: big.NewFloat(10.5)}
	call := idempotency.Call{
		Lock: lock.Call{Name: "Orders.Pay", Key: "order:" + r.Key, Wait: r.Wait, Lease: lock.Watchdog},
		Key:  "pay:" + r.Key, Keep: time.Hour, Same: []any{o}, Arguments: []any{o}, Results: []any{&a.Receipt},
	}
	if change != nil {
		change(&call)
	}
	err := idempotency.Do(d.Context(), d.locks, call, func(context.Context) error {
		a.Ran, a.Receipt = true, "new"
		if r.SetID {
			o.ID = 7
		}
		if during != nil {
			during()
		}
		return map[string]error{"error": errDeclined, "retryable": lock.Retryable(errDeclined), "timeout": context.DeadlineExceeded}[r.End]
	})
	a.ID = o.ID
	if e, ok := errors.AsType[*lock.Error](err); ok {
		err = e.Kind
	}
	if err != nil {
		a.Err = err.Error()
	}
	return a
}

func (d deploy) expect(what string, got, want answer) {
	d.Helper()
	if got != want {
		d.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func refused(kind error) answer { return answer{Err: kind.Error()} }

func TestBesideTheLastRelease(t *testing.T) {
	t.Parallel()
	program := released.Build(t, "testdata/released")
	for name, open := range map[string]func(*testing.T) (driver.Store, string){
		"redis": func(t *testing.T) (driver.Store, string) {
			server := testserver.StartRedis(t, testserver.RedisConfig("appendonly yes"))
			return redisstore.New(server.Client(t)), server.Addr
		},
		"pgx": func(t *testing.T) (driver.Store, string) {
			dsn := postgres(t).NewDatabase(t)
			db, err := sql.Open("pgx", dsn)
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = db.Close() })
			store := sqlstore.New(db, sqlstore.Postgres)
			if err := store.Migrate(t.Context()); err != nil {
				t.Fatal(err)
			}
			return store, dsn
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store, address := open(t)
			d, cmd := deploy{T: t, locks: lock.NewManager(store, quiet)}, exec.CommandContext(t.Context(), program, name, address)
			in, inErr := cmd.StdinPipe()
			out, outErr := cmd.StdoutPipe()
			d.must(errors.Join(inErr, outErr, cmd.Start()))
			t.Cleanup(func() { _ = cmd.Wait() }) // the context has killed it
			d.toOld, d.fromOld = json.NewEncoder(in), json.NewDecoder(out)

			d.readsOldRecords()
			d.misleadsNoOldProcess()
			d.waitsForTheOther()
		})
	}
}

func (d deploy) readsOldRecords() {
	for i, c := range []struct {
		first request
		want  answer
	}{
		{request{}, answer{Receipt: "old"}},
		{request{SetID: true}, answer{Receipt: "old", ID: 7}},
		{request{End: "error"}, answer{Ran: true, Receipt: "new"}},
		{request{End: "timeout"}, refused(lock.ErrOutcomeUnknown)},
	} {
		c.first.Key, c.first.Wait = fmt.Sprint("old", i), time.Minute
		d.old(c.first)
		withKeys := func(call *idempotency.Call) { call.SameKeys = true }
		d.expect(c.first.Key, d.current(request{Key: c.first.Key, Wait: time.Minute}, withKeys, nil), c.want)
	}
}

func (d deploy) misleadsNoOldProcess() {
	for name, c := range map[string]struct {
		first  request
		change func(*idempotency.Call)
		want   answer
	}{
		"a success":        {want: answer{Receipt: "new"}},
		"a retryable":      {first: request{End: "retryable"}, want: answer{Ran: true, Receipt: "old"}},
		"a timeout":        {first: request{End: "timeout"}, want: refused(lock.ErrOutcomeUnknown)},
		"an error":         {first: request{End: "error"}, want: refused(lock.ErrOutcomeUnknown)},
		"a written ID":     {first: request{SetID: true}, want: refused(lock.ErrNoResult)},
		"compared keys":    {change: func(c *idempotency.Call) { c.SameKeys = true }, want: refused(lock.ErrNoResult)},
		"a result as JSON": {change: func(c *idempotency.Call) { c.Format = idempotency.JSON }, want: refused(lock.ErrNoResult)},
		"no result":        {change: func(c *idempotency.Call) { c.Format = idempotency.None }, want: refused(lock.ErrNoResult)},
	} {
		c.first.Key, c.first.Wait = name, time.Minute
		if !d.current(c.first, c.change, nil).Ran {
			d.Errorf("%s: the first call did not run", name)
		}
		d.expect(name, d.old(request{Key: name, Wait: time.Minute}), c.want)
	}
}

func (d deploy) waitsForTheOther() {
	const briefly = 300 * time.Millisecond
	d.old(request{Key: "slow old", Wait: time.Minute, Slow: true})
	d.expect("beside an old attempt", d.current(request{Key: "slow old", Wait: briefly}, nil, nil), refused(lock.ErrBusy))
	d.expect("that attempt", d.old(request{}), answer{Ran: true, Receipt: "old"})

	// Without a value that has a Cmp method, and with one.
	plain := func(c *idempotency.Call) {
		c.Same = []any{&struct{ Amount *plainFloat }{(*plainFloat)(big.NewFloat(10.5))}}
	}
	for key, c := range map[string]struct {
		change func(*idempotency.Call)
		want   error
	}{"plain": {plain, lock.ErrBusy}, "with Cmp": {nil, lock.ErrRefused}} {
		d.current(request{Key: key, Wait: time.Minute}, c.change, func() {
			d.expect("beside a new attempt, "+key, d.old(request{Key: key, Wait: briefly}), refused(c.want))
		})
		d.expect("after a new attempt, "+key, d.old(request{Key: key, Wait: time.Minute}), answer{Receipt: "new"})
	}
}

type plainFloat big.Float
