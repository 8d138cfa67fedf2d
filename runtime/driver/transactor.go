package driver

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// A Transactor runs bodies in database transactions.
type Transactor interface {
	// Transact begins a transaction, or a savepoint if ctx carries a running
	// one, takes the database's own lock on each key in the order given, and
	// calls body once with a context that carries the transaction.
	//
	// It commits if body returns nil, unless body has written in the transaction and
	// ctx has ended. Otherwise, also on a panic or runtime.Goexit, it has rolled
	// back by the time it returns, and body's error comes back untouched. A lock
	// that is not free by the deadline is [ErrBusy]. A commit without an answer
	// is [ErrCommitUnknown], and the store gives up on it without cancelling it.
	Transact(ctx context.Context, req TxRequest, body func(context.Context) error) error

	// CheckLocks returns an [ErrRefused] if an open transaction would keep
	// locks from renewing its leases.
	CheckLocks(locks Store) error
}

// A TxRequest describes the locks of a transaction.
type TxRequest struct {
	Keys     []string // sorted and distinct
	Mode     Mode
	Deadline time.Time // when to stop waiting for them; zero for never

	// The store sets Used, unless it is nil, as soon as the body reaches the
	// transaction, as by running a statement in it. Records do not count. If it
	// stays false, whatever the body did was done where no rollback reaches.
	Used *atomic.Bool

	// Swap, unless it is nil, is the first that body would make. A store that can
	// make it with its BEGIN, once it has the locks, shows that by [Swap.Done] and
	// may leave out the record's time. Any other store ignores it.
	Swap *Swap
}

// ErrCommitUnknown says that a transaction may or may not have committed.
var ErrCommitUnknown = errors.New("the commit was not answered")
