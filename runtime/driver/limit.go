package driver

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// WithDeadline calls request on behalf of a call that waits until deadline. It is for
// the methods of a store that take no deadline: renewals and records.
//
// While the store waits in [Await], the request gets the time that a [Claim] with this
// deadline would get, so a queue that moves does not fail it. A store that waits in
// any other way has its context ended after [ReplyTimeout], which gives [ErrNoReply].
func WithDeadline(ctx context.Context, deadline time.Time, request func(context.Context) error) error {
	limited, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	l, timeout := &limit{Context: limited, deadline: deadline}, ReplyTimeout(deadline)
	l.timer = time.AfterFunc(timeout, func() { cancel(ErrNoReply) })
	defer l.timer.Stop()

	err := request(l)
	if Retryable(err) && ctx.Err() == nil && errors.Is(context.Cause(limited), ErrNoReply) {
		return fmt.Errorf("%w within %v", ErrNoReply, timeout.Round(time.Millisecond))
	}
	return err
}

// A limit is the context of [WithDeadline]. Its timer is stopped while any [Await]
// waits, and starts again from the beginning when the last of them has returned.
type limit struct {
	context.Context
	deadline time.Time
	timer    *time.Timer

	mu      sync.Mutex
	waiters int // calls of Await, which a store may make side by side
}

type limitKey struct{}

func (l *limit) Value(key any) any {
	if key == (limitKey{}) {
		return l
	}
	return l.Context.Value(key)
}

// DeadlineOf returns the deadline that ctx has from [WithDeadline], or zero. [Await]
// finds it by itself. A store needs it if it limits anything else by a deadline, such
// as how long the wait for a full pool counts as progress.
func DeadlineOf(ctx context.Context) time.Time {
	if l := limitOf(ctx); l != nil {
		return l.deadline
	}
	return time.Time{}
}

func limitOf(ctx context.Context) *limit {
	l, _ := ctx.Value(limitKey{}).(*limit)
	return l
}

func (l *limit) pause() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiters++
	l.timer.Stop()
}

func (l *limit) resume() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiters--
	if l.waiters == 0 && l.Err() == nil {
		l.timer.Reset(ReplyTimeout(l.deadline))
	}
}
