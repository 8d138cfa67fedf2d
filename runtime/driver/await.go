package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// DeadlineGrace is how long after a call's deadline the server may still reply.
	DeadlineGrace = 500 * time.Millisecond

	// MaxReplyTimeout lets a caller with a long or endless wait learn of an outage.
	MaxReplyTimeout = 5 * time.Second

	// Silence is measured in ticks. A tick that takes twice its length shows that
	// this process was not running, and does not count against the server.
	tick         = 250 * time.Millisecond
	maxLateTicks = 40

	// In a burst, the work of the waiting calls themselves holds up the first replies,
	// and their ticks would add to it. So each makes the others' ticks and timeouts longer.
	delayPerWaiter = 200 * time.Microsecond

	// Servers and goroutines do not keep requests in order. For each request that was
	// ahead of another, this many replies may come before the other's.
	maxOvertaking = 8
)

var errStarved = errors.New("this process gets too little CPU time to hear from the store")

// ReplyTimeout is how long a request that starts now may go without progress.
// A deadline of zero stands for none.
func ReplyTimeout(deadline time.Time) time.Duration {
	if deadline.IsZero() {
		return MaxReplyTimeout
	}
	return min(max(time.Until(deadline), 0)+DeadlineGrace, MaxReplyTimeout)
}

// A Progresser tells a request that is slow from one that is stuck.
type Progresser interface {
	// Progress returns a number that changes whenever the request gets nearer to
	// its reply. While it waits in a queue, that is any reply to those ahead of it.
	Progress() uint64
}

// A Place is a request's position among the requests to one server. Replies to the
// others count as its progress only until its own reply is due. Otherwise a request
// whose reply never comes would wait for as long as later requests are answered.
type Place struct {
	// Replies counts the replies to all of these requests. It is often a [Monitor].
	Replies Progresser

	dueAt atomic.Uint64 // the count of Replies that includes this request's; zero until Sent
}

// Sent notes that the request is sent behind so many that have no reply yet. Until
// then every reply counts as progress. It may be called while [Await] waits.
func (p *Place) Sent(ahead int64) {
	p.dueAt.Store(p.Replies.Progress() + uint64(ahead)*maxOvertaking + 1)
}

// Progress implements [Progresser].
func (p *Place) Progress() uint64 {
	if dueAt := p.dueAt.Load(); dueAt != 0 {
		return min(p.Replies.Progress(), dueAt)
	}
	return p.Replies.Progress()
}

// Await waits for the reply to a request to m's server. It gives up when ctx
// ends, or with [ErrNoReply] once the request has made no progress for
// [ReplyTimeout], or somewhat longer in a burst. That error also says what a
// ping has found out meanwhile.
//
// Pass a nil request if no other reply brings this one nearer, as on a connection
// that the request has to itself.
func Await[T any](ctx context.Context, m *Monitor, deadline time.Time, request Progresser, replies <-chan T) (T, error) {
	select {
	case reply := <-replies:
		return reply, nil
	default:
	}
	if l := limitOf(ctx); l != nil {
		deadline = cmp.Or(deadline, l.deadline)
		l.pause()
		defer l.resume()
	}
	m.waiters.Add(1)
	defer m.waiters.Add(-1)
	var p *probe
	reply, err := await(ctx, m, deadline, request, replies, func() { p = m.recentProbe(p) })
	if p == nil || !errors.Is(err, ErrNoReply) {
		return reply, err
	}
	select {
	case <-p.done:
		if p.err == nil {
			return reply, fmt.Errorf("%w, though the server answers a ping", err)
		}
		if !errors.Is(p.err, ErrNoReply) {
			return reply, fmt.Errorf("%w: %w", err, p.err)
		}
	default:
		if failure := p.failure.Load(); failure != nil {
			return reply, fmt.Errorf("%w: %s", err, (*failure).Error()) // not wrapped, since it is no verdict
		}
	}
	return reply, err
}

// await calls onSilence after each tick without progress but the last.
func await[T any](ctx context.Context, m *Monitor, deadline time.Time, request Progresser, replies <-chan T, onSilence func()) (none T, err error) {
	timer, ok := m.timers.Get().(*time.Timer)
	if !ok {
		timer = time.NewTimer(tick)
	}
	defer m.timers.Put(timer)
	defer timer.Stop()

	progress, timeout := progressOf(request), ReplyTimeout(deadline)
	for silence, lateTicks := time.Duration(0), 0; lateTicks < maxLateTicks; {
		began, length := time.Now(), max(min(m.stretch(tick), m.stretch(timeout)-silence), 0)
		timer.Reset(length)
		select {
		case reply := <-replies:
			return reply, nil
		case <-ctx.Done():
			return none, ctx.Err()
		case <-timer.C:
		}
		// A timer's goroutine runs ahead of others. Yielding puts this one behind
		// them, where the goroutine that reads the reply has to wait too.
		runtime.Gosched()
		latest := progressOf(request)
		select {
		case reply := <-replies:
			return reply, nil
		default:
		}
		switch {
		case latest != progress:
			progress, timeout, silence, lateTicks = latest, ReplyTimeout(deadline), 0, 0
		case time.Since(began) > length+tick:
			lateTicks++
		case silence+length >= m.stretch(timeout):
			return none, fmt.Errorf("%w within %v", ErrNoReply, (silence + length).Round(time.Millisecond))
		default:
			silence += length
			onSilence()
		}
	}
	return none, errStarved
}

func progressOf(request Progresser) uint64 {
	if request == nil {
		return 0
	}
	return request.Progress()
}

// stretch lengthens d by the delay that the other waiters may cause.
func (m *Monitor) stretch(d time.Duration) time.Duration {
	return min(d+time.Duration(max(m.waiters.Load()-1, 0))*delayPerWaiter, MaxReplyTimeout)
}

// Call runs work on a goroutine of its own, so as to return when ctx ends even if
// the client library that work uses does not.
func Call[T any](ctx context.Context, work func() (T, error)) (none T, err error) {
	if ctx.Err() != nil {
		return none, ctx.Err()
	}
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = work()
		done <- err
	}()
	select {
	case err := <-done:
		if err == nil || ctx.Err() == nil { // clients have their own words for a cancellation
			return value, err
		}
	case <-ctx.Done():
	}
	return none, ctx.Err()
}
