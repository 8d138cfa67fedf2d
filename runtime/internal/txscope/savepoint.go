package txscope

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
)

var errInterleaved = errors.New("the tx=true transaction cannot go on: a transaction or call nested in it rolled back, " +
	"which would also undo statements that ran beside it: run those inside it or after it")

// Begin sets a savepoint for a transaction of the data layer.
//
// It does not wait for another savepoint to end, since that may belong to the same
// goroutine: repositories that each begin a transaction often call one another. So
// savepoints can overlap. That is harmless as long as none is rolled back.
func (s *Scope) Begin(ctx context.Context) (*Scope, error) {
	s.MarkUsed()
	child, err := s.begin(ctx, nil)
	if err != nil {
		s.Rely()
	}
	return child, err
}

func (s *Scope) begin(ctx context.Context, used *atomic.Bool) (*Scope, error) {
	child := newScope(s.transaction, s, used)
	err := s.run(ctx, func() error {
		s.serial++
		child.name = "SAVEPOINT lockgen_" + strconv.Itoa(s.serial)
		if err := s.exec(child.name); err != nil {
			return err
		}
		s.savepoints = append(s.savepoints, child)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return child, nil
}

// Commit ends a savepoint and leaves its work to the scope around it. If that
// fails, the work is undone.
func (s *Scope) Commit() error {
	return s.endSavepoint(func(position int) error {
		// To release a savepoint is to release all later ones too. If one of those
		// belongs to another scope, this one stays set until the transaction ends.
		var err error
		if slices.ContainsFunc(s.savepoints[position:], func(later *Scope) bool { return !later.within(s) }) {
			err = s.ready()
		} else {
			err = s.exec("RELEASE " + s.name)
		}
		if err != nil {
			_ = s.undo() // a failure aborts the transaction
		}
		return err
	})
}

// Rollback ends a savepoint and undoes its work. If it cannot undo that work
// alone, it aborts the transaction.
func (s *Scope) Rollback() error {
	return s.endSavepoint(func(int) error { return s.undo() })
}

func (s *Scope) endSavepoint(finish func(position int) error) error {
	s.connLock.mustAcquire()
	defer s.connLock.Release()
	s.ended.Store(true)
	position := slices.Index(s.savepoints, s)
	if position < 0 || s.parent.Ended() {
		return ErrEnded
	}
	defer s.forget()
	return finish(position)
}

// forget takes s, and the scopes inside it, off the list of open savepoints.
func (s *Scope) forget() {
	s.savepoints = slices.DeleteFunc(s.savepoints, func(open *Scope) bool { return open.within(s) })
}

// undo rolls back to s. The caller holds connLock.
func (s *Scope) undo() (err error) {
	s.undone.Store(true)
	switch {
	case !s.hasOthers:
		if err = s.exec("ROLLBACK TO " + s.name); err == nil {
			err = s.exec("RELEASE " + s.name)
		}
	case s.hasOwnWork:
		err = errInterleaved
	}
	if err != nil {
		s.abort(err)
	}
	return err
}

// exec runs a statement about a savepoint. The caller holds connLock.
func (t *transaction) exec(text string) error {
	if err := t.ready(); err != nil {
		return err
	}
	t.unchecked = true
	return t.conn.Exec(text)
}
