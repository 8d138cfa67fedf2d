// Package idempotency makes a repeated call return its first result instead of
// running again. A lock stops two calls at once; only a record stops the second
// of two in a row.
//
// Generated wrappers call [Do]. Services use [DetectReplay], [RegisterErrors] and
// [Issue], and operators [List], [Lookup] and [Resolve].
//
// An attempt runs only after it has swapped its own id into the record, so
// "at most once" rests on the record alone. The lock tells duplicates when that
// attempt is over: a record that is still processing once its lock is free was
// left by a crash, and its outcome is unknown.
package idempotency

import (
	"context"
	"time"

	"github.com/lockgen/lockgen/runtime/internal/codec"
	"github.com/lockgen/lockgen/runtime/lock"
)

// Messages encodes protobuf messages. Package protobuf implements it.
type Messages = codec.Messages

// A Call has the options of a directive with idempotent= or ticket=. It is for
// generated code.
type Call struct {
	// Lock may have no key if Key or Optional is set. A record belongs to the
	// method that Lock.Name names.
	Lock lock.Call

	Key      string        // the record's key; empty for a ticket alone
	Optional bool          // an empty Key is no mistake: the call then has no record
	Keep     time.Duration // how long a stored outcome lasts

	Rerun        bool // run again after an attempt whose outcome is unknown
	RerunOnError bool // treat every ordinary error as [lock.Retryable]

	Same         []any    // what a repeat must have in common with the first call
	SameKeys     bool     // and the keys of its lock
	KeysFromSame bool     // Same decides the keys, so they are part of the request without SameKeys
	Arguments    []any    // those that the body may write through
	Results      []any    // pointers to where the body puts its results
	Format       Format   // of the stored results
	Messages     Messages // needed if Same, Arguments or Results hold a protobuf message

	NeedsTicket bool
	Ticket      string // from Issue
}

// A Format is a way to store results.
type Format uint8

// The formats, as result= names them.
const (
	Exact Format = iota // field by field, for results that are plain data
	JSON                // with encoding/json
	None                // not at all, nor what the body wrote to its arguments
)

// Do runs body under the call's lock, unless the call's record says that it
// has run. Then Do fills in the results and arguments as body did at the time,
// and returns a copy of body's error.
//
// A retry runs only after an error from [lock.Retryable]. After a panic, a timeout,
// a broken connection, an error once the context has ended, or [lock.Unknown], a
// retry gets [lock.ErrOutcomeUnknown]. In a transaction every failure but the last
// of these rolls back, and a retry runs, unless the body has not written in it.
//
// A replay takes no lock, so a manager that is closed still gives it.
func Do(ctx context.Context, m *lock.Manager, call Call, body func(context.Context) error) error {
	noteReplay(ctx, false)
	o, err := newOperation(ctx, m, call, body)
	if err != nil {
		return err
	}
	return confineRetryable(o.run(ctx))
}
