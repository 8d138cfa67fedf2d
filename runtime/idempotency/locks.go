package idempotency

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
)

var errAbandoned = errors.New("the attempt's lock ended before it stored an outcome")

func hasKey(call lock.Call) bool { return call.Key != "" || call.Keys != nil }

// locks appends to calls what an attempt acquires, outermost first, and picks its attempt key:
// one that nobody else can have until the attempt is over. A key that the call
// writes anyway costs no further round trip.
func (a *attempt) locks(ctx context.Context, calls []lock.Call) (_ []lock.Call, attemptKey string) {
	call := a.Lock
	call.SkipIfBusy, call.Fallback = false, false // the body would run unlocked
	attemptKey = call.Key
	if len(call.Keys) > 0 {
		attemptKey = call.Keys[0]
	}
	switch {
	case a.Key == "":
		if !hasKey(call) && a.Optional {
			call.Key = a.privateKey() // a transaction or a ticket needs a lock to run under
		}
		return append(calls, call), ""
	case !hasKey(call):
		attemptKey = a.recordLockKey()
		call.Key, call.Mode = attemptKey, lock.Write
	case attemptKey == "" || call.Mode != lock.Write:
		attemptKey = a.recordLockKey()
		return append(calls, auxiliaryCall(call, attemptKey, lock.Write), call), attemptKey
	}
	// Nobody sees the record of a transaction until the attempt is over.
	if call.Tx || lastsAsLongAsTheCall(ctx, call, attemptKey) {
		return append(calls, call), attemptKey
	}
	return append(calls, auxiliaryCall(call, a.privateKey(), lock.Write), call), a.privateKey()
}

// privateKey is a lock key that no other attempt takes, so holding it cannot cause a deadlock.
func (a *attempt) privateKey() string { return reserved + "attempt:" + a.id }

// lastsAsLongAsTheCall reports whether key is free when call is over, and not
// before. A key that is re-entered has its first holder's lease, which may be fixed.
func lastsAsLongAsTheCall(ctx context.Context, call lock.Call, key string) bool {
	_, reentered := lock.FencingTokenFor(ctx, key)
	return call.Lease == lock.Watchdog && call.AtLeast <= 0 && !reentered
}

// recordLockKey is the lock key that all attempts at the record have in common.
func (a *attempt) recordLockKey() string {
	const prefix = reserved + "record:"
	if len(prefix)+len(a.records.key) > driver.MaxKeyLen {
		return fmt.Sprintf("%s%x", prefix, sha256.Sum256([]byte(a.Key)))
	}
	return prefix + a.Key
}

// auxiliaryCall returns a call for a lock that protects the record. It has the busy error
// of call, and a label of its own.
func auxiliaryCall(call lock.Call, key string, mode lock.Mode) lock.Call {
	return lock.Call{
		Name:        call.Name + "/record",
		Key:         key,
		Mode:        mode,
		Lease:       lock.Watchdog,
		BusyMessage: call.BusyMessage,
		BusyError:   call.BusyError,
	}
}

// awaitAttempt waits for the end of the attempt that a processing record belongs to,
// and returns the record as it is then. The caller holds none of its own locks,
// so waiting for another call's cannot deadlock.
func (c *recordClient) awaitAttempt(ctx context.Context, record driver.Record, as lock.Call) (driver.Record, error) {
	attempt, ok := parsePending(record.Result)
	if !ok {
		return record, c.fail(ctx, lock.ErrRefused, errUnreadable)
	}
	// The record has the whole key, for an operator whose manager has no namespaces.
	call := auxiliaryCall(as, strings.TrimPrefix(attempt.attemptKey, c.prefix), lock.Read)
	call.Wait = c.waitLeft()
	// A call from that attempt's own body would re-enter its key, and conclude that it had crashed.
	call.NoReentry = insideAttempt(ctx, c.key)
	hold, err := c.m.Acquire(ctx, call)
	if err != nil {
		return record, err
	}
	defer hold.Release(nil)

	abandoned := record
	abandoned.State = driver.Unknown
	current, err := c.swap(ctx, record.Revision, abandoned, 0)
	if err == nil && current.Revision == abandoned.Revision {
		c.reportUnknown(ctx, errAbandoned)
	}
	return current, err
}
