//go:build go1.26

// Package faultnet is a network for tests that breaks on demand.
package faultnet

import (
	"context"
	"errors"
	"sync"
	"time"
)

// ErrCut is the error of a link that is down, or that lost a reply.
var ErrCut = errors.New("faultnet: the link is cut")

// A Link carries all the connections of one client, to any number of servers.
// It knows no protocol: a request is what a client writes at once, and its
// reply is what comes back first.
type Link struct {
	mu      sync.Mutex
	changed chan struct{} // closed and replaced to wake whatever is held up
	conns   map[*conn]struct{}

	faults   faults
	requests int
	oneWay   time.Duration
}

type faults struct {
	down         bool
	holdRequests bool
	holdReplies  bool
	delayNext    bool
	delayed      *conn
	dropIn       int // replies until the one to drop; zero for none
}

// NewLink returns a link that works.
func NewLink() *Link {
	return &Link{changed: make(chan struct{}), conns: map[*conn]struct{}{}}
}

// Stall holds up all traffic in silence. [Link.Heal] delivers it late, even if
// its sender has hung up meanwhile.
func (l *Link) Stall() { l.change(func(f *faults) { f.holdRequests, f.holdReplies = true, true }) }

// StallReplies lets requests through and holds up what the servers send.
func (l *Link) StallReplies() { l.change(func(f *faults) { f.holdReplies = true }) }

// DelayRequest holds up the next request and its connection, so that requests
// on other connections overtake it.
func (l *Link) DelayRequest() { l.change(func(f *faults) { f.delayNext = true }) }

// DropReply loses the nth reply from now, and breaks its connection.
func (l *Link) DropReply(n int) { l.change(func(f *faults) { f.dropIn = n }) }

// Cut breaks every connection, losing what is held up, and refuses new ones.
func (l *Link) Cut() {
	l.change(func(f *faults) {
		*f = faults{down: true}
		for c := range l.conns {
			c.close()
		}
	})
}

// SetRoundTrip delays traffic so that a round trip takes d. Heal does not undo it.
func (l *Link) SetRoundTrip(d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.oneWay = d / 2
}

func (l *Link) latency() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.oneWay
}

// Heal ends every fault.
func (l *Link) Heal() { l.change(func(f *faults) { *f = faults{} }) }

// Armed reports whether DelayRequest or DropReply has yet to take effect.
func (l *Link) Armed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.faults.delayNext || l.faults.dropIn > 0
}

// Requests counts the requests so far.
func (l *Link) Requests() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.requests
}

// Send stands for a request of a client that has no connections. It returns
// when the request would have reached the server.
func (l *Link) Send(ctx context.Context) error {
	time.Sleep(l.latency())
	return l.send(ctx, new(conn))
}

// Receive returns when the reply to a [Link.Send] would have come back.
func (l *Link) Receive(ctx context.Context) error {
	time.Sleep(l.latency())
	return l.receive(ctx, &conn{asked: true})
}

func (l *Link) send(ctx context.Context, c *conn) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	f := &l.faults
	l.requests++
	c.asked = true
	if f.delayNext {
		f.delayNext, f.delayed = false, c
	}
	return l.holdWhile(ctx, func() bool { return f.holdRequests || f.delayed == c })
}

func (l *Link) receive(ctx context.Context, c *conn) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	f := &l.faults
	isReply := c.asked
	c.asked = false
	if isReply && f.dropIn > 0 {
		f.dropIn--
		if f.dropIn == 0 {
			return ErrCut
		}
	}
	return l.holdWhile(ctx, func() bool { return f.holdReplies })
}

// holdWhile is called with l.mu held, and unlocks it while it waits.
func (l *Link) holdWhile(ctx context.Context, held func() bool) error {
	for held() {
		changed := l.changed
		l.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		l.mu.Lock()
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	if l.faults.down {
		return ErrCut
	}
	return nil
}

func (l *Link) change(edit func(*faults)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit(&l.faults)
	close(l.changed)
	l.changed = make(chan struct{})
}
