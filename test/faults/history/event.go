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
// end the write of a killed process between pages.
type Event struct {
	Kind    Kind
	Outcome Outcome
	Shared  bool // a read lock
	Live    bool // the body's context had not ended at At
	_       [4]byte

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
)

func (o Outcome) String() string {
	return [...]string{"killed", "done", "busy", "unavailable", "lost", "unknown", "canceled", "declined", "unexpected"}[o]
}
