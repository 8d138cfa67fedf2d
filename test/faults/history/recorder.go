package history

import (
	"sync"
	"sync/atomic"
	"time"
)

// A process that runs reads the clock at intervals of readEvery. A gap of stallAfter is a stall.
const (
	readEvery  = 15 * time.Millisecond
	stallAfter = 30 * time.Millisecond
)

// A Recorder writes down what one process does, and when it did not run at all.
// It notices an overloaded machine as it does a SIGSTOP.
type Recorder struct {
	file    *File
	process int
	calls   atomic.Uint64

	mu   sync.Mutex
	last Instant
}

// NewRecorder returns a recorder that lasts as long as the process.
func NewRecorder(file *File, process int) *Recorder {
	r := &Recorder{file: file, process: process, last: Now()}
	go func() {
		for range time.Tick(readEvery) {
			r.Now()
		}
	}()
	return r
}

// NewCall names a call.
func (r *Recorder) NewCall() CallID { return NewCallID(r.process, r.calls.Add(1)) }

// Now reads the clock. A stall is in the file before any time after it is.
func (r *Recorder) Now() Instant {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := Now()
	if now-r.last > stallAfter {
		r.Record(Event{Kind: Stall, Call: NewCallID(r.process, 0), Since: r.last, At: now})
	}
	r.last = now
	return now
}

// Record adds an event. It panics if it cannot, since a history with a gap proves nothing.
func (r *Recorder) Record(e Event) {
	if err := r.file.Append(e); err != nil {
		panic(err)
	}
}
