// Package txscope shares the one connection of a tx=true transaction among the
// body, its goroutines, its data layer and the calls nested in it. Packages
// sqlstore and pgxstore put their clients' interfaces on top of it.
//
// A [Scope] is a part of the transaction that is kept or undone as a whole: the
// outermost call, a nested call, or a transaction that the data layer has begun.
// All but the first are savepoints.
package txscope

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"sync/atomic"
)

// ErrEnded says that a scope takes no more statements.
var ErrEnded = errors.New("the tx=true call that this context comes from, or the transaction begun in it, has ended: " +
	"for work that outlives the call, use AfterCommit or WithoutTx")

// A Conn is the connection that a transaction is open on.
type Conn interface {
	// Exec runs a statement about a savepoint.
	Exec(text string) error

	// CheckOpen fails if the database has ended the transaction in such a way that
	// the next statement would commit by itself.
	CheckOpen() error

	// CheckIsolation refuses a savepoint that asks for more than the transaction gives.
	CheckIsolation(asked sql.IsolationLevel) error

	// Raw gives access to the database driver's connection, as sql.Conn's does.
	Raw(func(driverConn any) error) error
}

// A transaction is what all its scopes share.
type transaction struct {
	conn Conn
	pool any // what the connection came from

	// connLock is held by whoever uses the connection, and guards the fields below it.
	connLock   Semaphore
	freeConn   func() error // set while the results of a statement may be unread
	savepoints []*Scope     // those that are open, oldest first
	serial     int          // numbers the savepoints
	unchecked  bool         // the latest statement was not a successful one of the store

	aborted atomic.Pointer[error] // why the transaction must not commit

	mu          sync.Mutex
	afterCommit []hook
	committed   bool
}

// A Scope is a part of a transaction. It is safe for concurrent use.
type Scope struct {
	*transaction
	parent *Scope
	used   *atomic.Bool // the body has reached this scope, if only to read
	relied atomic.Bool  // see Rely

	ended, undone atomic.Bool

	// Of a savepoint, guarded by connLock.
	name       string
	hasOwnWork bool // a statement of this scope, or of one inside it, has run
	hasOthers  bool // a statement of some other scope has run since it was set

	// Of a call.
	nestedCall  Semaphore // admits one nested call at a time
	handle      any       // guarded by mu, like closeHandle
	closeHandle func()
}

// New returns the outermost scope of the transaction that is open on conn, a
// connection of pool. It sets used once the body reaches the transaction. With no
// pool, the scope stands in for a transaction in a test, and only AfterCommit sees it.
func New(conn Conn, pool any, used *atomic.Bool) *Scope {
	return newScope(&transaction{conn: conn, pool: pool, connLock: make(Semaphore, 1)}, nil, used)
}

func newScope(t *transaction, parent *Scope, used *atomic.Bool) *Scope {
	if used == nil {
		used = new(atomic.Bool)
	}
	return &Scope{transaction: t, parent: parent, used: used, nestedCall: make(Semaphore, 1)}
}

// Conn returns the transaction's connection, for use within [Scope.Use] or [Scope.Do].
func (s *Scope) Conn() Conn { return s.conn }

// Nested reports whether s is a savepoint.
func (s *Scope) Nested() bool { return s != nil && s.parent != nil }

// Ended reports whether s or a scope around it has ended.
func (s *Scope) Ended() bool { return s != nil && (s.ended.Load() || s.parent.Ended()) }

func (s *Scope) within(outer *Scope) bool { return s != nil && (s == outer || s.parent.within(outer)) }

// MarkUsed notes that the body has reached the transaction.
func (s *Scope) MarkUsed() {
	for ; s != nil; s = s.parent {
		s.used.Store(true)
	}
}

// Rely notes that the body counts on a rollback to undo it: it has tried to write in
// the transaction, has asked for it by name, or has had a statement fail in it.
// Until then, whatever effect the body has had is taken to be somewhere else.
func (s *Scope) Rely() {
	s.MarkUsed()
	for ; s != nil; s = s.parent {
		s.relied.Store(true)
	}
}

// OnlyRead reports whether the body has reached the transaction and does not rely on it.
func (s *Scope) OnlyRead() bool { return s != nil && s.used.Load() && !s.relied.Load() }

// Abort makes every further statement, and the commit, fail with cause. It does
// nothing once s has ended.
func (s *Scope) Abort(cause error) {
	if !s.Ended() {
		s.abort(cause)
	}
}

func (t *transaction) abort(cause error) { t.aborted.CompareAndSwap(nil, &cause) }

// Use runs a statement of the body, which has the connection to itself meanwhile.
// One that has no text counts as a write.
func (s *Scope) Use(ctx context.Context, text string, statement func() error) error {
	caller, kind := Of(ctx, s.pool), kindOf(text)
	s.MarkUsed()
	caller.MarkUsed()
	if kind == controls {
		s.Abort(errControl)
	}
	if kind != reads {
		s.Rely()
		caller.Rely()
	}
	err := s.run(ctx, func() error {
		s.unchecked = true
		return statement()
	})
	if err != nil {
		s.Rely()
	}
	return err
}

// Do is Use for a statement of the store.
func (s *Scope) Do(ctx context.Context, statement func() error) error {
	return s.run(ctx, func() error {
		err := statement()
		s.unchecked = err != nil
		return err
	})
}

// Reading says, from within Use, that the statement has left results to read.
// Before the connection is used again, freeConn must have it free, or else fail.
func (s *Scope) Reading(freeConn func() error) { s.freeConn = freeConn }

// Borrow gives work the connection for something that changes no data, such as
// preparing a statement.
func (s *Scope) Borrow(ctx context.Context, work func() error) error {
	if err := s.connLock.Acquire(ctx); err != nil {
		return err
	}
	defer s.connLock.Release()
	if s.Ended() {
		return ErrEnded
	}
	if err := s.ready(); err != nil {
		return err
	}
	err := work()
	s.unchecked = s.unchecked || err != nil
	return err
}

func (s *Scope) run(ctx context.Context, statement func() error) error {
	return s.Borrow(ctx, func() error {
		s.noteWork(ctx)
		return statement()
	})
}

// noteWork tells the open savepoints whose statement a rollback to them would undo.
func (s *Scope) noteWork(ctx context.Context) {
	// A nested call may write through a handle that its caller made. Then the
	// statement belongs to both of them.
	caller := Of(ctx, s.pool)
	for _, savepoint := range s.savepoints {
		if s.within(savepoint) || caller.within(savepoint) {
			savepoint.hasOwnWork = true
		} else {
			savepoint.hasOthers = true
		}
	}
}

// ready prepares the connection for a statement. The caller holds connLock.
func (t *transaction) ready() error {
	if err := t.finishReading(); err != nil {
		return err
	}
	if t.unchecked && t.aborted.Load() == nil {
		if err := t.conn.CheckOpen(); err != nil {
			t.abort(err)
		}
	}
	if cause := t.aborted.Load(); cause != nil {
		return *cause
	}
	return nil
}

func (t *transaction) finishReading() error {
	if t.freeConn == nil {
		return nil
	}
	err := t.freeConn()
	if err == nil {
		t.freeConn = nil
	}
	return err
}
