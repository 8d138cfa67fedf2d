//go:build go1.26

package idempotency_test

import (
	"context"
	"errors"
	"io"
	"math/big"
	"strings"
	"testing"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
)

// ends lists the ways in which a first call leaves its record, and what its repeat gets.
var ends = map[string]struct {
	first func(*fixture, idempotency.Call)
	run   int32
	err   error
}{
	"success": {func(f *fixture, c idempotency.Call) { f.expect(c, succeed, 1, nil) }, 1, nil},
	"error":   {func(f *fixture, c idempotency.Call) { f.expect(c, failWith(errDeclined), 1, errDeclined) }, 1, errDeclined},
	"timeout": {func(f *fixture, c idempotency.Call) { f.expect(c, failWith(io.EOF), 1, io.EOF) }, 0, lock.ErrOutcomeUnknown},
	"crash":   {(*fixture).crash, 0, lock.ErrOutcomeUnknown},
	"resolved": {func(f *fixture, c idempotency.Call) {
		f.crash(c)
		f.check(resolve(f.Context(), f.m, idempotency.Done(77)), nil)
	}, 77, nil},
}

func TestWhatMakesARepeatTheSameRequest(t *testing.T) {
	type request struct {
		Amount *big.Float
		Note   string
		Trace  string `lock:"-"`
	}
	for name, end := range ends {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				call := func(amount *big.Float, note, trace string, keys ...string) idempotency.Call {
					c := payCall()
					c.Same, c.SameKeys, c.Lock.Key, c.Lock.Keys = []any{request{amount, note, trace}}, true, "", keys
					return c
				}
				amount, precise := big.NewFloat(10.5), big.NewFloat(10.5).SetPrec(200)
				end.first(f, call(amount, "rent", "t1", "a", "b"))

				f.expect(call(precise, "rent", "t2", "b", "a", "b"), succeed, end.run, end.err)
				f.expect(call(big.NewFloat(11), "rent", "t1", "a", "b"), succeed, 0, lock.ErrKeyReused)
				f.expect(call(precise, "food", "t1", "a", "b"), succeed, 0, lock.ErrKeyReused)
				f.expect(call(amount, "rent", "t1", "a", "c"), succeed, 0, lock.ErrKeyReused)

				other := call(amount, "rent", "t1", "a", "b")
				other.Lock.Name, other.Rerun = "Parcels.Ship", true
				if _, err := f.do(f.Context(), other, succeed); !errors.Is(err, lock.ErrKeyReused) || !strings.Contains(err.Error(), `name="Orders.Pay"`) {
					f.Errorf("another method got %v", err)
				}
			})
		})
	}
}

type account struct {
	ID, Balance int
}

func TestRetryWithTheVeryPointerThatTheBodyWroteTo(t *testing.T) {
	for _, c := range []struct{ first, retry error }{{nil, nil}, {errDeclined, errDeclined}, {io.EOF, lock.ErrOutcomeUnknown}} {
		simulate(t, func(f *fixture) {
			runs := 0
			open := func(a *account) error {
				call := payCall()
				call.Same, call.Arguments = []any{a}, []any{a}
				return idempotency.Do(f.Context(), f.m, call, func(context.Context) error { runs++; a.ID = 7; return c.first })
			}
			a := &account{Balance: 5}
			f.check(open(a), c.first)
			f.check(open(a), c.retry)
			f.check(open(&account{Balance: 5}), c.retry)
			f.check(open(&account{ID: 8, Balance: 5}), lock.ErrKeyReused)
			if runs != 1 || a.ID != 7 {
				f.Errorf("%d runs left %+v", runs, a)
			}
		})
	}
}

func TestRerunKeepsTheFirstFormOfTheRequest(t *testing.T) {
	simulate(t, func(f *fixture) {
		a, call := &account{}, payCall()
		call.Rerun, call.Same, call.Arguments = true, []any{a}, []any{a}
		f.expect(call, func(context.Context) error { a.ID = 7; return io.EOF }, 1, io.EOF)
		f.expect(call, succeed, 2, nil)
		f.expect(call, succeed, 2, nil)
		*a = account{}
		f.expect(call, succeed, 2, nil)
	})
}

func TestReplayDoesNotUndoLaterWork(t *testing.T) {
	simulate(t, func(f *fixture) {
		a, call := &account{}, payCall()
		call.Arguments = []any{a}
		f.expect(call, func(context.Context) error { a.Balance += 10; return nil }, 1, nil)
		a.Balance += 90
		f.expect(call, succeed, 1, nil)
		if a.Balance != 100 {
			f.Errorf("the balance is %d", a.Balance)
		}
	})
}

func TestFormatNoneStoresOnlyTheSuccess(t *testing.T) {
	simulate(t, func(f *fixture) {
		var file io.Reader
		a, call := &account{}, payCall()
		call.Format, call.Results, call.Arguments = idempotency.None, []any{&file}, []any{a}
		f.check(idempotency.Do(f.Context(), f.m, call, func(context.Context) error { file, a.ID = strings.NewReader("x"), 7; return nil }), nil)
		a.ID = 0
		f.check(idempotency.Do(f.Context(), f.m, call, failWith(errDeclined)), nil)
		if file != nil || a.ID != 0 {
			f.Errorf("got %v and %+v", file, a)
		}
		f.expect(payCall(), succeed, 0, lock.ErrNoResult) // the method has lost its result=none
	})
}

func TestResolveGivesResultsAsJSON(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.crash(payCall())
		f.check(resolve(f.Context(), f.m, idempotency.Done(map[string]any{"receipt": "r1"}).AsJSON()), nil)
		var result any
		call := payCall()
		call.Format, call.Results = idempotency.JSON, []any{&result}
		f.check(idempotency.Do(f.Context(), f.m, call, failWith(errDeclined)), nil)
		if object, _ := result.(map[string]any); object["receipt"] != "r1" {
			f.Errorf("got %v", result)
		}
	})
}

func TestOptionalCallWithoutAKeyIsLockedAndNotRecorded(t *testing.T) {
	forEachLock(t, func(f *fixture, call idempotency.Call) {
		call.Key, call.Optional = "", true
		f.expect(call, func(context.Context) error {
			if held, want := len(f.m.Snapshot()) > 0, call.Lock.Key != "" || call.Lock.Keys != nil; held != want {
				f.Errorf("a lock is held: %t", held)
			}
			return errDeclined
		}, 1, errDeclined)
		f.expect(call, succeed, 2, nil)
		if n := f.exchanges.Load(); n > 0 {
			f.Errorf("%d requests for records", n)
		}
		call.NeedsTicket, call.Ticket = true, f.withTicket("").Ticket
		f.expect(call, succeed, 3, nil)
		f.expect(call, succeed, 0, lock.ErrBadTicket)
	})
}

func TestNamespacesShareNoRecordAndNoTicket(t *testing.T) {
	type tenant struct{}
	forEachLock(t, func(f *fixture, call idempotency.Call) {
		operator := f.m
		f.m = f.newManager(lock.WithNamespace(func(ctx context.Context) string { name, _ := ctx.Value(tenant{}).(string); return name }))
		north, south := context.WithValue(f.Context(), tenant{}, "north"), context.WithValue(f.Context(), tenant{}, "south")
		expect := func(ctx context.Context, call idempotency.Call, body func(context.Context) error, wantRun int32, wantErr error) {
			f.Helper()
			if run, err := f.do(ctx, call, body); run != wantRun || !errors.Is(err, wantErr) {
				f.Errorf("got run %d and %v, want run %d and %v", run, err, wantRun, wantErr)
			}
		}
		expect(north, call, func(context.Context) error {
			expect(north, call, succeed, 0, lock.ErrBusy)
			expect(south, call, succeed, 2, nil)
			whole := call
			whole.Key = "north/pay:1" // as lockctl sees it
			f.check(idempotency.Do(f.Context(), operator, whole, succeed), lock.ErrBusy)
			return nil
		}, 1, nil)
		expect(north, call, succeed, 1, nil)
		expect(f.Context(), call, succeed, 0, lock.ErrBadKey)

		listed := 0
		for record, err := range idempotency.List(south, f.m) {
			listed++
			if err != nil || listed > 1 || record.Key != "pay:1" || record.State != driver.Succeeded {
				f.Errorf("listed %+v and %v", record, err)
			}
		}
		ticket, err := idempotency.Issue(north, f.m, lease)
		f.check(err, nil)
		submit := payCall()
		submit.Key, submit.NeedsTicket, submit.Ticket = "", true, ticket
		expect(south, submit, succeed, 0, lock.ErrBadTicket)
		expect(north, submit, succeed, 3, nil)
	})
}
