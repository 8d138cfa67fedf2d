package zkstore

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// maxEntering calls may ask for a node at once. A server answers in order, so without
// a bound a burst of calls would hold up the releases and renewals behind it.
const maxEntering = 256

// slots is a semaphore whose waiters give up when the server goes silent.
//
// Only the first waiter listens for that silence. If thousands did, their timers would
// keep the process too busy to read the replies, and so cause the silence themselves.
type slots struct {
	monitor *driver.Monitor
	free    chan struct{}
	first   chan struct{} // full while a waiter is first
	next    atomic.Pointer[silence]
}

// A silence is a stretch of [driver.DeadlineGrace] without any reply.
type silence struct {
	passed chan struct{}
	err    error
}

func newSlots(monitor *driver.Monitor) *slots {
	s := &slots{monitor: monitor, free: make(chan struct{}, maxEntering), first: make(chan struct{}, 1)}
	s.next.Store(&silence{passed: make(chan struct{})})
	for range maxEntering {
		s.put()
	}
	return s
}

func (s *slots) put() { s.free <- struct{}{} }

// take waits for a slot as for the reply to a request with this deadline.
func (s *slots) take(ctx context.Context, deadline time.Time) (err error) {
	silent := s.next.Load()
	select {
	case s.first <- struct{}{}:
		err = s.takeAsFirst(ctx)
	case <-silent.passed:
		err = silent.err
	case <-ctx.Done():
		return ctx.Err()
	}
	if err != nil && (deadline.IsZero() || time.Now().Before(deadline)) { // the call can bear a longer silence
		_, err = driver.Await(ctx, s.monitor, deadline, s.monitor, s.free)
	}
	return err
}

// takeAsFirst waits for a slot, and tells the other waiters of a silence.
func (s *slots) takeAsFirst(ctx context.Context) error {
	defer func() { <-s.first }()
	_, err := driver.Await(ctx, s.monitor, time.Now(), s.monitor, s.free)
	if err != nil && ctx.Err() == nil {
		silent := s.next.Swap(&silence{passed: make(chan struct{})})
		silent.err = err
		close(silent.passed)
	}
	return err
}
