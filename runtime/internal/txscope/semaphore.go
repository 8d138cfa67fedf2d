package txscope

import (
	"cmp"
	"context"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A Semaphore admits as many holders as its capacity, in the order in which they
// came. A nil Semaphore admits everybody.
type Semaphore chan struct{}

// Acquire waits for a free slot until ctx ends. It takes a slot that is already
// free even if ctx has ended.
func (s Semaphore) Acquire(ctx context.Context) error {
	if s == nil {
		return nil
	}
	select {
	case s <- struct{}{}:
		return nil
	default:
	}
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// AcquireBy is Acquire that returns [driver.ErrBusy] at the deadline, unless that is zero.
func (s Semaphore) AcquireBy(ctx context.Context, deadline time.Time) error {
	if s == nil || deadline.IsZero() {
		return s.Acquire(ctx)
	}
	limited, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if err := s.Acquire(limited); err != nil {
		return cmp.Or(ctx.Err(), driver.ErrBusy)
	}
	return nil
}

func (s Semaphore) mustAcquire() { s <- struct{}{} }

// Release frees a slot.
func (s Semaphore) Release() {
	if s != nil {
		<-s
	}
}
