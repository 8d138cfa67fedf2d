package driver

import (
	"context"
	"iter"
	"time"
)

// Records keeps idempotency records and tickets. Package idempotency gives
// them their meaning; a store only compares and swaps.
//
// Like those of a [Store], operations are safe to repeat and return promptly
// once their context ends. Under a context of the same store's [Transactor]
// they are part of that transaction.
type Records interface {
	// Record returns the record at key. Its State is [Absent] if there is none
	// or it has expired.
	Record(ctx context.Context, key string) (Record, error)

	// SwapRecord replaces the record at next.Key if its revision is from, and
	// returns the record that is there afterwards. The swap has happened, now
	// or in an earlier try, if that record's revision is next's.
	//
	// The zero Revision stands for no record: as from it creates one, and as
	// next's it deletes one. The new record expires after keep, or never if
	// keep is zero.
	SwapRecord(ctx context.Context, from Revision, next Record, keep time.Duration) (Record, error)

	// AllRecords lists the records in no order, a page at a time so as not to
	// block the server. It may leave out each Result.
	AllRecords(ctx context.Context) iter.Seq2[Record, error]
}

// A Record is what is known about one business operation, or one ticket.
type Record struct {
	Revision
	Key         string    // 1 to MaxKeyLen bytes of any value, compared exactly
	Name        string    // the caller's label, shown to operators
	Fingerprint []byte    // a hash of the request
	Result      []byte    // at most MaxResultLen bytes
	Updated     time.Time // set by the store, from its own clock
}

// MaxResultLen is the size in bytes of the largest result that a record holds.
const MaxResultLen = 1 << 20

// A Revision identifies one state of a record.
type Revision struct {
	Attempt string // at most 64 ASCII characters, unique to the run that wrote it
	State   State
}

// State is the stage of a record. Stores keep it as this text.
type State string

// The states of a record.
const (
	Absent     State = ""
	Processing State = "processing"
	Succeeded  State = "succeeded"
	Errored    State = "errored" // the body returned an error, which a repeat gets
	Failed     State = "failed"  // nothing happened, and a retry runs
	Unknown    State = "unknown"
	Issued     State = "issued" // a ticket that can still be spent
	Spent      State = "spent"  // a ticket that was used
)
