//go:build go1.26

package locktest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/locktest"
	"github.com/lockgen/lockgen/runtime/sqlstore"
)

// withoutWaiting fails the test if any time passes in it.
func withoutWaiting(t *testing.T, test func(*testing.T, *locktest.Locks)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		test(t, locktest.New(t))
		if took := time.Since(began); took > 0 {
			t.Errorf("the test waited for %v", took)
		}
		time.Sleep(time.Hour) // lets the store's timers end
	})
}

func want(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got error %v, want %v", err, want)
	}
}

func nothing(context.Context) error { return nil }

func payment(id string, tx bool) idempotency.Call {
	return idempotency.Call{Lock: lock.Call{Name: "Pay", Wait: time.Minute, Lease: lock.Watchdog, Tx: tx}, Key: id, Keep: time.Minute}
}

func TestLeaderStandsByWhileItsKeyIsBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		locks, began := locktest.New(t), time.Now()
		time.AfterFunc(time.Minute, locks.Busy("job"))
		want(t, locks.Lead(t.Context(), "job", nothing), nil)
		if took := time.Since(began); took < time.Minute {
			t.Errorf("the leader waited for %v", took)
		}
	})
}

func TestBusyAndDown(t *testing.T) {
	withoutWaiting(t, func(t *testing.T, locks *locktest.Locks) {
		ctx := t.Context()
		free := locks.Busy("b")
		want(t, locks.Do(ctx, "a", nothing, lock.AlsoKeys("b"), lock.Wait(lock.Forever)), lock.ErrBusy)
		want(t, locks.Do(ctx, "a", nothing), nil)
		free()
		want(t, locks.Do(ctx, "b", nothing), nil)

		for range 2 {
			up := locks.Down()
			want(t, locks.Do(ctx, "a", nothing), lock.ErrUnavailable)
			want(t, idempotency.Do(ctx, locks.Manager, payment("1", false), nothing), lock.ErrUnavailable)
			hold, err := locks.Acquire(ctx, lock.Call{Key: "a", Wait: time.Minute, Lease: lock.Watchdog, Fallback: true})
			if err != nil || !hold.Unlocked() {
				t.Fatalf("no fallback in an outage: %v", err)
			}
			hold.Release(nil)
			up()
			want(t, locks.Do(ctx, "a", nothing), nil)
		}
	})
}

func TestLose(t *testing.T) {
	withoutWaiting(t, func(t *testing.T, locks *locktest.Locks) {
		want(t, locks.Do(t.Context(), "k", func(ctx context.Context) error {
			want(t, ctx.Err(), nil)
			locks.Lose("k")
			want(t, context.Cause(ctx), lock.ErrLost)
			return nil
		}), lock.ErrLost)
		want(t, locks.Do(t.Context(), "k", nothing), nil)

		locks.Lose("k")
		want(t, locks.Do(t.Context(), "k", context.Cause), lock.ErrLost)
		want(t, locks.Do(t.Context(), "k", nothing), nil)
	})
}

func TestTaken(t *testing.T) {
	withoutWaiting(t, func(t *testing.T, locks *locktest.Locks) {
		want(t, idempotency.Do(t.Context(), locks.Manager, payment("1", false), func(ctx context.Context) error {
			return locks.Do(ctx, "c", func(ctx context.Context) error { return locks.Do(ctx, "a", nothing) }, lock.AlsoKeys("b"))
		}), nil)
		if keys := locks.Taken(); !slices.Equal(keys, []string{"b", "c", "a"}) || len(locks.Taken()) > 0 {
			t.Errorf("took %q", keys)
		}
	})
}

func TestTransactionsWithoutADatabase(t *testing.T) {
	withoutWaiting(t, func(t *testing.T, locks *locktest.Locks) {
		errDeclined := errors.New("declined")
		var events []string
		pay := func(id string, then func(context.Context) error) func(context.Context) error {
			return func(ctx context.Context) error {
				return idempotency.Do(ctx, locks.Manager, payment(id, true), func(ctx context.Context) error {
					if sqlstore.Tx(ctx) != nil {
						t.Error("there is a *sql.Tx")
					}
					events = append(events, "run "+id)
					sqlstore.AfterCommit(ctx, func(context.Context) { events = append(events, "sent "+id) })
					return then(ctx)
				})
			}
		}
		inner := pay("inner", nothing)
		want(t, pay("outer", func(ctx context.Context) error { return errors.Join(inner(ctx), errDeclined) })(t.Context()), errDeclined)
		want(t, pay("outer", inner)(t.Context()), nil)
		want(t, pay("outer", inner)(t.Context()), nil)
		want(t, inner(t.Context()), nil)

		if want := []string{"run outer", "run inner", "run outer", "run inner", "sent outer", "sent inner"}; !slices.Equal(events, want) {
			t.Errorf("got %q, want %q", events, want)
		}
		if committed, rolledBack := locks.Transactions(); committed != 1 || rolledBack != 1 {
			t.Errorf("%d commits and %d rollbacks", committed, rolledBack)
		}
	})
}

// A spy is a test whose failures are only noted.
type spy struct {
	testing.TB
	failure string
	cleanUp func()
}

func (s *spy) Cleanup(f func())                  { s.cleanUp = f }
func (s *spy) Errorf(format string, args ...any) { s.failure = fmt.Sprintf(format, args...) }

func TestForgottenUnlockFailsTheTest(t *testing.T) {
	s := &spy{TB: t}
	hold, err := locktest.New(s).Lock(t.Context(), "k")
	want(t, err, nil)
	s.cleanUp()
	if s.failure != `locktest: Lock still holds ["k"] at the end of the test` {
		t.Errorf("the failure is %q", s.failure)
	}
	want(t, hold.Unlock(), nil)
}
