package txscope

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lockgen/lockgen/runtime/driver"
)

// Run calls body with a context that carries s, and then calls commit if all went
// well, and rollback in any other case. By then s takes no more statements.
func (s *Scope) Run(ctx context.Context, body func(context.Context) error, commit func() error, rollback func()) error {
	committing := false
	defer func() {
		if !committing {
			s.end()
			rollback()
		}
	}()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err := body(&scopeContext{ctx, s}); err != nil {
		return err
	}
	if !s.relied.Load() {
		// The body has acted elsewhere, and a cancellation cannot undo that.
		ctx = context.WithoutCancel(ctx)
	}
	// A nested call on another goroutine must not be committed half done.
	if err := s.nestedCall.Acquire(ctx); err != nil {
		return err
	}
	s.end()
	s.nestedCall.Release()
	if err := s.prepareCommit(ctx); err != nil {
		return err
	}
	committing = true
	return commit()
}

func (s *Scope) end() {
	s.ended.Store(true)
	s.mu.Lock()
	closeHandle := s.closeHandle
	s.closeHandle = nil
	s.mu.Unlock()
	if closeHandle != nil {
		closeHandle()
	}
}

// prepareCommit waits for a running statement, and undoes the transactions that
// the body's data layer has left open, which would not have committed on a pool.
func (s *Scope) prepareCommit(ctx context.Context) error {
	if err := s.connLock.Acquire(ctx); err != nil {
		return err
	}
	defer s.connLock.Release()
	if s.parent.Ended() {
		return ErrEnded
	}
	for _, open := range slices.Backward(slices.Clone(s.savepoints)) {
		if open.parent == s {
			_ = open.undo() // a failure aborts the transaction
			open.forget()
		}
	}
	if err := s.ready(); err != nil {
		return fmt.Errorf("the transaction failed before its commit: %w", err)
	}
	return ctx.Err()
}

// Verified reports, for the commit of the outermost scope, whether the latest
// statement was a successful one of the store, so that the transaction is sound.
func (s *Scope) Verified() bool { return !s.unchecked }

// Drain waits, for the rollback of the outermost scope, until the connection is free.
func (s *Scope) Drain() error {
	s.connLock.mustAcquire()
	defer s.connLock.Release()
	return s.finishReading()
}

// Nest runs a nested call under a savepoint, once lock has taken its keys. It
// reports false, and does nothing, if s ends while the call waits for an earlier nested call.
func (s *Scope) Nest(ctx context.Context, req driver.TxRequest, lock func() error, body func(context.Context) error) (nested bool, err error) {
	if err := s.nestedCall.AcquireBy(ctx, req.Deadline); err != nil {
		return true, err
	}
	defer s.nestedCall.Release()
	if s.Ended() {
		return false, nil
	}
	// The keys come before the savepoint, or PostgreSQL would free them at a rollback to it.
	if err := lock(); err != nil {
		return true, err
	}
	child, err := s.begin(ctx, req.Used)
	if err != nil {
		return true, err
	}
	rollback := func() { _ = child.Rollback() } // a failure aborts the transaction
	return true, child.Run(ctx, body, child.Commit, rollback)
}

// Handle returns the object through which the call's body reaches s. The first
// caller opens it, and it is closed when the call ends.
func (s *Scope) Handle(open func() (handle any, closeHandle func())) any {
	s.mu.Lock()
	if s.handle == nil {
		s.handle, s.closeHandle = open()
	}
	handle := s.handle
	s.mu.Unlock()
	if s.Ended() {
		s.end()
	}
	return handle
}

// ErrNotYours is what a body gets for ending the transaction of its own call.
var ErrNotYours = errors.New("the body called Commit or Rollback on the transaction of tx=true, " +
	"which is rolled back: return nil to commit, or an error to roll back")
