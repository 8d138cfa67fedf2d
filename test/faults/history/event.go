// Package history is the log that all processes of a fault campaign append to.
package history

import "time"

// An Instant is a reading of a clock that all processes of the machine share.
type Instant = time.Duration

// A CallID is unique in a history, and tells which process made the call.
type CallID uint64

// NewCallID names a process's nth call.
func NewCallID(process int, n uint64) CallID { return CallID(uint64(process)<<40 | n) }

// Process returns the number of the process that made the call.
func (id CallID) Process() int { return int(id >> 40) }

// An Event is one entry of a history. Its kind says which fields are set.
//
// It takes 64 bytes, so that none spans two pages of the file: the kernel may
// end the write of a killed process between pages. The workers of the last release
// write to the same file, so the layout and the numbers of their kinds and outcomes are fixed.
type Event struct {
	Kind    Kind
	Outcome Outcome
	Shared  bool // a read lock or a permit
	Live    bool // the body's context had not ended at At

	Permits   uint16 // the limit, for a permit
	AtLeastMs uint16 // how long the key is to stay taken, in milliseconds

	Call   CallID
	Parent CallID // the call that this one re-entered
	Key    int64
	Value  int64
	Lease  time.Duration
	Since  Instant
	At     Instant
}

// A Kind says what happened.
type Kind uint8

// The kinds of event.
const (
	// Enter: the body of Call, made at Since, has Key under the fencing token
	// Value, and writes to the key's resource. A list has one for each key.
	Enter Kind = iota + 1

	// Stay: the body is still running.
	Stay

	// Leave: the body writes to its resources again, whether it is live or not,
	// and returns.
	Leave

	// Effect: the idempotent Call, made at Since, carried out the request Key.
	Effect

	// Commit: a table has the row that Call wrote for the request Key.
	Commit

	// Return: Call, made at Since, returned with Outcome. For an idempotent call
	// that is Done, Key is the request and Value the call whose receipt it got.
	Return

	// Stall: the process of Call did not run from Since to At.
	Stall

	// Offer: Call is about to be made with the ticket number Key, or with Forged.
	Offer

	// Spend: the body of Call ran with the ticket number Key.
	Spend

	// Drain: the process of Call called Shutdown at Since, which returned at At.
	Drain

	// Outage: a fault put the store out of reach from Since to At, for the process
	// of Call or for Everybody.
	Outage
)

const (
	// Forged is the number of a ticket that was never issued.
	Forged = -1

	// Everybody stands for all processes, whose own numbers begin at 1.
	Everybody = 0
)

// An Outcome is what a caller was told.
type Outcome uint8

// The outcomes. A call whose process was killed has none.
const (
	Done Outcome = iota + 1
	Busy
	Unavailable
	Lost
	Unknown
	Canceled
	Declined   // the body's own error
	Unexpected // an error that no fault explains
	BadTicket
	FellBack // the fallback ran
	Closed
)

func (o Outcome) String() string {
	return [...]string{
		"killed", "done", "busy", "unavailable", "lost", "unknown", "canceled", "declined", "unexpected", "bad ticket", "fell back", "closed",
	}[o]
}
