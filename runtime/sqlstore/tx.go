package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// Tx returns the transaction of the innermost tx=true call that ctx comes from,
// or nil if there is none. Only writes made through it commit with the call.
// The store ends it: do not call its Commit or Rollback.
func Tx(ctx context.Context) *sql.Tx {
	if l, ok := ctx.Value(levelKey{}).(*level); ok {
		return l.tx
	}
	return nil
}

// levelKey finds the innermost level on one database, or with a nil db on any.
type levelKey struct{ db *sql.DB }

// A level is one call's part of a transaction: all of it, or a savepoint.
type level struct {
	*transaction
	parent *level
	depth  int
	ended  atomic.Bool

	// inner admits one nested call at a time, since savepoints form a stack.
	inner turn
}

func newLevel(t *transaction, parent *level) *level {
	l := &level{transaction: t, parent: parent, inner: make(turn, 1)}
	if parent != nil {
		l.depth = parent.depth + 1
	}
	return l
}

func (l *level) savepoint() string { return "SAVEPOINT lockgen_" + strconv.Itoa(l.depth) }

// runningLevel returns the innermost level of ctx that has not ended, or nil.
func (s *Store) runningLevel(ctx context.Context) *level {
	l, _ := ctx.Value(levelKey{s.db}).(*level)
	for l != nil && l.ended.Load() {
		l = l.parent
	}
	return l
}

// Transact implements [driver.Transactor].
func (s *Store) Transact(ctx context.Context, req driver.TxRequest, body func(context.Context) error) error {
	if parent := s.runningLevel(ctx); parent != nil {
		return parent.nest(ctx, req, body)
	}
	if s.fileTurn != nil && !req.Deadline.IsZero() {
		// SQLite's one lock covers every key. A call that tries only once should
		// still get past a brief transaction on another.
		req.Deadline = req.Deadline.Add(driver.DeadlineGrace / 2)
	}
	if err := takeBy(ctx, s.fileTurn, req.Deadline); err != nil {
		return err
	}
	defer s.fileTurn.leave()

	// Between tries the connection goes back to the pool, and a new snapshot follows.
	var t *transaction
	err := pollGuards(ctx, req.Deadline, func() (err error) {
		t, err = s.begin(ctx, req)
		return err
	})
	if err != nil {
		return s.explain(err)
	}
	s.pruneIfDue()
	return newLevel(t, nil).run(ctx, body, t.commit, t.rollback)
}

// nest runs body under a savepoint of l's transaction.
func (l *level) nest(ctx context.Context, req driver.TxRequest, body func(context.Context) error) error {
	if err := takeBy(ctx, l.inner, req.Deadline); err != nil {
		return err
	}
	if l.ended.Load() {
		l.inner.leave()
		return l.store.Transact(ctx, req, body)
	}
	defer l.inner.leave()

	// Cutting a statement short would break the connection under the outer call.
	steady := context.WithoutCancel(ctx)
	// The keys come before the savepoint, or PostgreSQL would free them at a rollback to it.
	if err := pollGuards(ctx, req.Deadline, func() error { return l.guard(steady, req) }); err != nil {
		return err
	}
	child := newLevel(l.transaction, l)
	if err := l.exec(steady, child.savepoint()); err != nil {
		return err
	}
	if err := child.mark(steady); err != nil {
		return err
	}
	keep := func(context.Context) error { return l.execOrAbort(steady, "RELEASE "+child.savepoint()) }
	undo := func() {
		if l.execOrAbort(steady, "ROLLBACK TO "+child.savepoint()) == nil {
			_ = keep(ctx) // a failure shows at the commit
		}
	}
	return child.run(ctx, body, keep, undo)
}

// run calls body, and then either keep or undo.
func (l *level) run(ctx context.Context, body func(context.Context) error, keep func(context.Context) error, undo func()) error {
	keeping := false
	defer func() {
		if !keeping {
			l.ended.Store(true)
			undo()
		}
	}()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	inside := context.WithValue(context.WithValue(ctx, levelKey{}, l), levelKey{l.store.db}, l)
	if err := body(inside); err != nil {
		return err
	}
	// A nested call on another goroutine must not be committed half done.
	if l.inner.take(ctx) != nil {
		return ctx.Err()
	}
	l.ended.Store(true)
	l.inner.leave()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err := l.check(ctx); err != nil {
		return err
	}
	keeping = true
	return keep(ctx)
}

// MySQL and SQLite answer some errors, such as a deadlock, by rolling the whole
// transaction back, and then carry on as if there had been none. If the body
// swallows the error, only the loss of a savepoint shows it.
func (l *level) marker() string { return l.savepoint() + "_alive" }

func (l *level) mark(ctx context.Context) error {
	if l.store.dialect == Postgres {
		return nil
	}
	return l.exec(ctx, l.marker())
}

// check makes sure that the transaction is still the one that the level began in.
func (l *level) check(ctx context.Context) error {
	probe := "RELEASE " + l.marker()
	if l.store.dialect == Postgres {
		probe = "SELECT 1"
	}
	err := l.exec(context.WithoutCancel(ctx), probe)
	if cause := l.aborted.Load(); cause != nil {
		err = *cause
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, sql.ErrTxDone) || classify(err) == missingSavepoint:
		// It may have been committed, by the body or by DDL on MySQL.
		return fmt.Errorf("sqlstore: %w: the transaction ended in the middle of the body: %w", driver.ErrCommitUnknown, err)
	default:
		return fmt.Errorf("sqlstore: the transaction failed before its commit, and was rolled back: %w", err)
	}
}

// checkBeforeWrite keeps a record from committing by itself, as it would on
// SQLite once the transaction is gone.
func (l *level) checkBeforeWrite(ctx context.Context) error {
	if l.store.dialect != SQLite {
		return nil
	}
	// Releasing the marker would also release the savepoint of a nested call.
	if l.inner.take(ctx) != nil {
		return ctx.Err()
	}
	defer l.inner.leave()
	if err := l.check(ctx); err != nil {
		return err
	}
	return l.mark(context.WithoutCancel(ctx))
}

// takeBy takes a turn, or returns ErrBusy at the deadline.
func takeBy(ctx context.Context, t turn, deadline time.Time) error {
	limited := ctx
	if t != nil && !deadline.IsZero() {
		var cancel context.CancelFunc
		limited, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	switch {
	case t.take(limited) == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	default:
		return driver.ErrBusy
	}
}
