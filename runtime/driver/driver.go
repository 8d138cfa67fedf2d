// Package driver defines what a store implements: locks, idempotency records
// and transactions. Package storetest checks a store against this contract.
//
// A store has its protocol and its table of errors. Re-entry, the queue inside a
// process, renewal, retries and loss are written once, in package lock, and the
// waiting for a server's reply here, in [Await] and [Monitor].
package driver

import (
	"context"
	"time"
)

// A Store grants locks. It is safe for concurrent use.
//
// Every operation is safe to repeat, and returns promptly once its context
// ends, whatever the client library underneath does. It does not retry after a
// broken connection: the caller does that for every error that is [Retryable].
type Store interface {
	// Claim prepares one owner's claim on a key. It does no I/O.
	Claim(Request) Claim

	// Renew restarts the leases of granted claims, and reports on each in
	// place. It never takes a key again that a claim has lost.
	Renew(context.Context, []Renewal)

	// Monitor returns the monitor of the server that has key. It does no I/O.
	Monitor(key string) *Monitor

	// Capabilities says which requests the store can honour.
	Capabilities() Capabilities
}

// A Watcher is a [Store] whose server can forget a key before its term is over,
// and which therefore checks that server between renewals.
type Watcher interface {
	// Watch is called every [WatchEvery] or sooner while the caller holds keys, and
	// must not block. It may call revoke, then or later. That ends each of the
	// caller's holds for whose claim lost returns an error.
	Watch(revoke func(lost func(Claim) error))
}

// WatchEvery is the longest time between two calls of [Watcher.Watch].
const WatchEvery = 250 * time.Millisecond

// A Claim is one owner's hold on one key, from the wait to the release.
// Acquire and Release are never called at the same time, but a renewal may be
// under way during Release.
type Claim interface {
	// Acquire waits for the key until the request's deadline, and asks the
	// server at least once. It waits for each reply as [Await] does. It returns
	// [ErrBusy] only if the server said so, and then nothing of the claim remains.
	// After any other error the caller either calls Acquire again or calls Release.
	Acquire(context.Context) (Grant, error)

	// Release frees the key, or withdraws a claim that was never granted, so
	// that not even a late request of it takes the key. It returns [ErrLost]
	// if it finds that a granted claim no longer has its key. The caller ignores
	// that on a second try, and if the lease has ended in the meantime.
	Release(context.Context) error
}

// Mode says whether a key is shared.
type Mode uint8

// The modes of a lock.
const (
	Write  Mode = iota // excludes everybody
	Read               // shares with all who do not write
	Permit             // as Read, but granted only while the key has fewer holders than Request.Permits
)

func (m Mode) String() string {
	switch m {
	case Read:
		return "read"
	case Permit:
		return "permit"
	default:
		return "write"
	}
}

// A Request describes a claim. Claims are served in order, so one that waits
// holds back those that come later. Only readers may pass each other.
type Request struct {
	Key      string        // 1 to MaxKeyLen bytes of any value, compared exactly
	Name     string        // the caller's label, shown to operators
	Lease    time.Duration // how long the key outlives a silent holder
	Deadline time.Time     // when to stop waiting; zero for never
	Mode     Mode
	Permits  int // for the mode Permit: from 1 to MaxPermits

	// Fixed says that the lease will not be extended, so the grant's term must
	// start at the moment of the grant and not at some point of the wait.
	Fixed bool

	// ReservedTokens is how many fencing tokens the caller could use after the
	// first, to hand the key on inside its process. A store may reserve none.
	ReservedTokens int
}

// MaxKeyLen is the length in bytes of the longest key of a lock or a record.
const MaxKeyLen = 1024

// MaxPermits is the largest number of permits of one key.
const MaxPermits = 1000

// Admits reports whether the claim can hold its key beside so many holders, none of
// which writes. Each claim brings its own limit, so while processes disagree on the
// number of permits, the key never has more holders than the largest.
func (r *Request) Admits(holders int) bool {
	return holders == 0 || r.Mode == Read || r.Mode == Permit && holders < r.Permits
}

// Expired reports whether the time for waiting is over.
func (r *Request) Expired(now time.Time) bool {
	return !r.Deadline.IsZero() && !now.Before(r.Deadline)
}

// A Term is a store's promise that nobody else gets a key before Start+Length.
type Term struct {
	// Start is read from the local clock before the request that earned the
	// promise was sent.
	Start time.Time

	// Length may be shorter than the lease that was asked for. The caller then
	// renews early.
	Length time.Duration
}

// End is the moment up to which the promise holds.
func (t Term) End() time.Time { return t.Start.Add(t.Length) }

// A Grant is the answer to a successful Acquire.
type Grant struct {
	Term

	// Token is positive, and for a writer above that of every earlier writer
	// of the key. The token of any other mode is not used.
	Token int64

	// ReservedTokens says how many tokens after Token belong to this grant too.
	ReservedTokens int
}

// A Renewal asks that a claim last for Lease from now, be that longer or
// shorter than what it has left. The store sets Term or Err, which is
// [ErrLost] if the claim no longer holds its key.
type Renewal struct {
	Claim Claim
	Lease time.Duration
	Last  bool // the caller leaves the claim to expire, and will not release it

	Term Term
	Err  error
}

// Capabilities lists what differs between stores.
type Capabilities struct {
	// AtLeast says that a claim which is never released keeps its key until
	// its lease ends, even if the process exits, and costs no memory after.
	AtLeast bool

	// Permits says that the store knows the mode [Permit].
	Permits bool
}
