// Package core gives the runtime's other packages what they need of a
// [lock.Manager] beyond its public API.
package core

import (
	"context"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/hook"
	"github.com/lockgen/lockgen/runtime/lock"
)

// ReservedPrefix begins the keys of the records and locks that package idempotency
// uses for itself. It is part of the stored format.
const ReservedPrefix = "lockgen:"

// Lock is implemented in package lock.
var Lock = hook.Lock.(interface {
	// AcquireMore is [lock.Manager.Acquire] for further keys of the call that ctx
	// comes from, whose body has not started. Close turns it away with that call.
	AcquireMore(ctx context.Context, m *lock.Manager, call lock.Call) (*lock.Hold, error)

	// AcquireAndSwap takes the call's keys and makes the swap in one exchange,
	// without waiting. If the store fails, it returns the error for the caller. In
	// every other case in which it cannot do both, it returns no hold and no error.
	//
	// Where it returns no hold and the swap may have happened, it calls undo before
	// it frees the keys, if need be again and again in the background.
	AcquireAndSwap(ctx context.Context, m *lock.Manager, call lock.Call, swap *driver.Swap, undo func(context.Context) error) (*lock.Hold, error)

	// SwapAndRelease is [lock.Hold.Release] for a call that has an outcome to store.
	// It makes the swap in the same exchange if it can. It always calls finish, and
	// unless the swap is done, before it frees any key. If finish reports that the
	// outcome is stored, the call does not fail for a loss of the lock.
	SwapAndRelease(h *lock.Hold, swap *driver.Swap, finish func() bool, err *error)

	// Transact is [lock.Hold.Transact] for a function that does more than run the
	// body. It calls CheckTxUsed when the body has ended. See [driver.TxRequest] for swap.
	Transact(h *lock.Hold, swap *driver.Swap, work func(context.Context) error) error

	// CheckTxUsed reports whether the body has used its transaction, and tells
	// the observers if it has not.
	CheckTxUsed(h *lock.Hold) bool

	// StoreLater has m's background queue call try until its error is not
	// [driver.Retryable], for up to a minute. Call it before the hold is released,
	// so that Shutdown waits for it.
	StoreLater(m *lock.Manager, try func(context.Context) error)

	// Fail reports a [lock.Error] of the given kind, and returns what the caller
	// should get for it. cause may be nil.
	Fail(ctx context.Context, m *lock.Manager, kind error, name, key string, cause error) error

	// Report tells m's observers and its log of an event.
	Report(ctx context.Context, m *lock.Manager, event lock.Event)

	// KeyPrefix returns what m puts before each lock key of a call with ctx: its
	// namespace, or nothing. The caller reports an error as [lock.ErrBadKey].
	KeyPrefix(ctx context.Context, m *lock.Manager) (string, error)

	// Lose ends m's holds on key as if the store had lost them, and reports whether
	// there were any.
	Lose(m *lock.Manager, key string) bool

	// Records returns where m keeps idempotency records, or nil.
	Records(m *lock.Manager) driver.Records

	// Transactor returns where m runs tx=true bodies, or nil.
	Transactor(m *lock.Manager) driver.Transactor

	// CatchFailure returns a context to make a call with, and a function that gives the
	// latest failure under that context as it was before [lock.WithErrorMapper], or nil.
	CatchFailure(ctx context.Context) (context.Context, func() *lock.Error)

	// WatchdogLease returns the lease that m's watchdog keeps.
	WatchdogLease(m *lock.Manager) time.Duration

	// IsRetryable reports whether err itself, and not an error that it wraps, comes
	// from [lock.Retryable].
	IsRetryable(err error) bool

	// InDoubt reports that a call nested in h failed with [lock.ErrLost] or
	// [lock.ErrOutcomeUnknown], whatever the body did with that error.
	InDoubt(h *lock.Hold) bool
})
