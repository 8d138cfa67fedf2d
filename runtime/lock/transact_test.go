//go:build go1.26

package lock_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
)

// A fakeDatabase runs bodies, and lets a test act at the begin and the commit.
type fakeDatabase struct {
	begin  error
	unused bool // bodies run no statement in it
	commit func() error
}

func (*fakeDatabase) CheckLocks(driver.Store) error { return nil }

func (d *fakeDatabase) Transact(ctx context.Context, req driver.TxRequest, body func(context.Context) error) error {
	if req.Mode == driver.Permit {
		return driver.Refuse("a database has only shared and exclusive locks")
	}
	if d.begin != nil {
		return d.begin
	}
	req.Used.Store(!d.unused)
	if err := body(ctx); err != nil {
		return err
	}
	return d.commit()
}

func TestNestedLocksLastUntilTheCommit(t *testing.T) {
	db := new(fakeDatabase)
	withRig(t, func(r *rig) {
		db.commit = func() error {
			for _, key := range []string{"outer", "nested", "deeper"} {
				r.wantTaken(key, true)
			}
			return nil
		}
		r.want(r.Do(r.Context(), "outer", func(ctx context.Context) error {
			// The second round must not wait for the keys that the first left behind.
			for range 2 {
				r.want(r.Do(ctx, "nested", func(ctx context.Context) error {
					return r.Do(ctx, "deeper", nothing)
				}, lock.NoReentry()), nil)
			}
			return nil
		}, lock.InTransaction()), nil)
		r.wantTaken("nested", false)
		r.wantTaken("deeper", false)
		if n := r.store.acquires.Load(); n != 3 {
			r.Errorf("%d acquires, want 3", n)
		}
	}, lock.WithTransactions(db))
}

func TestLossOfANestedLockEndsTheTransaction(t *testing.T) {
	withRig(t, func(r *rig) {
		r.want(r.Do(r.Context(), "outer", func(ctx context.Context) error {
			r.want(r.Do(ctx, "nested", nothing), nil)
			r.evict("nested")
			<-ctx.Done()
			return ctx.Err()
		}, lock.InTransaction()), lock.ErrLost)
	}, lock.WithTransactions(new(fakeDatabase)))
}

func TestOutcomesOfATransaction(t *testing.T) {
	errMine, errConstraint := errors.New("mine"), errors.New("constraint")
	db := new(fakeDatabase)
	withRig(t, func(r *rig) {
		try := func() error { return r.Do(r.Context(), "k", nothing, lock.InTransaction(), lock.Fail(errMine)) }
		db.commit = func() error { return driver.ErrCommitUnknown }
		r.want(try(), lock.ErrOutcomeUnknown)
		db.commit = func() error { return errConstraint }
		r.want(try(), errConstraint)
		db.commit = func() error { r.evict("k"); return nil }
		r.want(try(), nil) // committed under the database's own lock
		db.begin = driver.ErrBusy
		r.want(try(), lock.ErrBusy, errMine)
		db.begin = errDown
		r.want(try(), lock.ErrUnavailable)
	}, lock.WithTransactions(db))
}

func TestGoroutinesOfATransactionShareANestedKey(t *testing.T) {
	withRig(t, func(r *rig) {
		r.want(r.Do(r.Context(), "outer", func(ctx context.Context) error {
			first, second := holdFor(ctx, r.Manager, "k", time.Second), holdFor(ctx, r.Manager, "k", time.Second)
			return errors.Join(first(), second())
		}, lock.InTransaction()), nil)
	}, lock.WithTransactions(&fakeDatabase{commit: func() error { return nil }}))
}

func TestBodyThatIgnoresItsTransactionEndsAsWithoutOne(t *testing.T) {
	db := &fakeDatabase{unused: true}
	withRig(t, func(r *rig) {
		try := func() error { return r.Do(r.Context(), "k", nothing, lock.InTransaction()) }
		db.commit = func() error { return driver.ErrCommitUnknown }
		r.want(try(), nil)
		db.commit = func() error { r.evict("k"); return nil }
		r.want(try(), lock.ErrLost) // the commit vouches for nothing
	}, lock.WithTransactions(db))
}
