package idempotency

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
)

// locks lists what an attempt acquires, outermost first, and picks its guard:
// a key that nobody else can have until the attempt is over. A key that the
// call writes anyway costs no further round trip.
func (a *attempt) locks(ctx context.Context) (calls []lock.Call, guard string) {
	call := a.Lock
	call.SkipIfBusy, call.Fallback = false, false // the body would run unlocked
	guard = call.Key
	if len(call.Keys) > 0 {
		guard = call.Keys[0]
	}
	switch {
	case a.Key == "":
		return []lock.Call{call}, ""
	case guard == "" && call.Keys == nil:
		guard = lockKeyOf(a.Key)
		call.Key, call.Mode = guard, lock.Write
	case guard == "" || call.Mode != lock.Write:
		guard = lockKeyOf(a.Key)
		return []lock.Call{guardCall(call, guard, lock.Write), call}, guard
	}
	// Nobody sees the record of a transaction until the attempt is over.
	if call.Tx || lastsAsLongAsTheCall(ctx, call, guard) {
		return []lock.Call{call}, guard
	}
	// No other attempt wants this key, so it adds no order of locks to deadlock on.
	guard = reserved + "attempt:" + a.id
	return []lock.Call{guardCall(call, guard, lock.Write), call}, guard
}

// lastsAsLongAsTheCall reports whether key is free when call is over, and not
// before. A key that is re-entered has its first holder's lease, which may be fixed.
func lastsAsLongAsTheCall(ctx context.Context, call lock.Call, key string) bool {
	_, reentered := lock.FencingTokenFor(ctx, key)
	return call.Lease == lock.Watchdog && call.AtLeast <= 0 && !reentered
}

func lockKeyOf(recordKey string) string {
	const prefix = reserved + "record:"
	if len(prefix)+len(recordKey) > driver.MaxKeyLen {
		return fmt.Sprintf("%s%x", prefix, sha256.Sum256([]byte(recordKey)))
	}
	return prefix + recordKey
}

// guardCall is busy in the same words as call, under a label of its own.
func guardCall(call lock.Call, key string, mode lock.Mode) lock.Call {
	return lock.Call{
		Name:        call.Name + "/record",
		Key:         key,
		Mode:        mode,
		Lease:       lock.Watchdog,
		BusyMessage: call.BusyMessage,
		BusyError:   call.BusyError,
	}
}

// outwait waits for the end of the attempt that a processing record belongs to,
// and returns the record as it is then. The caller holds none of its own locks,
// so waiting for another call's cannot deadlock.
func (l *ledger) outwait(ctx context.Context, record driver.Record, as lock.Call) (driver.Record, error) {
	attempt, ok := parsePending(record.Result)
	if !ok {
		return record, l.fail(ctx, lock.ErrRefused, errUnreadable)
	}
	call := guardCall(as, attempt.guard, lock.Read)
	call.Wait = l.waitLeft()
	// Re-entry would prove nothing to a call from that attempt's own body.
	call.NoReentry = inside(ctx, l.key)
	hold, err := l.m.Acquire(ctx, call)
	if err != nil {
		return record, err
	}
	defer hold.Release(nil)

	abandoned := record
	abandoned.State = driver.Unknown
	current, err := l.swap(ctx, record.Revision, abandoned)
	if err == nil && current.Revision == abandoned.Revision {
		l.reportUnknown(ctx, errAbandoned)
	}
	return current, err
}
