package zookeeper_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"net"
	"sync"
	"sync/atomic"
)

// Operation codes of ZooKeeper's protocol.
const (
	opCreate = 1
	opDelete = 2
	opGet    = 4
	opSet    = 5
	opPing   = 11
	opList   = 12
	opMulti  = 14
	opLogin  = 100
)

// A tap sits between a store and its server. Unlike a proxy it knows where each
// request begins, so a fault can strike exactly one.
type tap struct {
	silent atomic.Bool // all traffic is dropped, and connections stay open

	mu       sync.Mutex
	down     bool
	conns    []net.Conn
	session  net.Conn // the last connection that carried a request
	requests []int    // without the keep-alives
	trapOp   int
	trap     func(*tappedConn)
}

func (t *tap) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.down {
		return nil, errors.Join(errors.New("the link is down"), conn.Close())
	}
	t.conns = append(t.conns, conn)
	return &tappedConn{Conn: conn, tap: t}, nil
}

// cut breaks the connections and refuses new ones until restore.
func (t *tap) cut() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.down = true
	for _, conn := range t.conns {
		_ = conn.Close()
	}
	t.conns = nil
}

func (t *tap) restore() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.down = false
}

// before runs f just before the next request of one kind is sent.
func (t *tap) before(op int, f func(*tappedConn)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.trapOp, t.trap = op, f
}

// cutAfter lets the next request of one kind take effect, and cuts the link in place of its reply.
func (t *tap) cutAfter(op int) {
	t.before(op, func(c *tappedConn) { c.doomed.Store(true) })
}

// swallow keeps the next request of one kind from the server, and sends it to the channel instead.
func (t *tap) swallow(op int) <-chan []byte {
	frames := make(chan []byte, 1)
	t.before(op, func(c *tappedConn) { c.divert = frames })
	return frames
}

// inject sends a request in the store's session. The store ignores the reply.
func (t *tap) inject(frame []byte) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, err := t.session.Write(frame)
	return err
}

// take returns the requests since the last call.
func (t *tap) take() []int {
	t.mu.Lock()
	defer t.mu.Unlock()
	requests := t.requests
	t.requests = nil
	return requests
}

type tappedConn struct {
	net.Conn
	tap     *tap
	greeted bool
	doomed  atomic.Bool
	divert  chan<- []byte // gets the frame that is being written
}

func (c *tappedConn) Write(frame []byte) (int, error) {
	if c.greeted {
		c.note(frame)
	}
	c.greeted = true
	if c.divert != nil {
		c.divert <- bytes.Clone(frame)
		c.divert = nil
		return len(frame), nil
	}
	if c.tap.silent.Load() {
		return len(frame), nil
	}
	return c.Conn.Write(frame)
}

func isKeepAlive(frame []byte) bool { return bytes.HasSuffix(frame, []byte("\x00\x00\x00\x01/\x00")) }

func (c *tappedConn) note(frame []byte) {
	op := int(binary.BigEndian.Uint32(frame[8:]))
	if op == opPing || isKeepAlive(frame) {
		return
	}
	t := c.tap
	t.mu.Lock()
	t.requests, t.session = append(t.requests, op), c.Conn
	var trap func(*tappedConn)
	if op == t.trapOp {
		trap, t.trap = t.trap, nil
	}
	t.mu.Unlock()
	if trap != nil {
		trap(c)
	}
}

func (c *tappedConn) Read(p []byte) (int, error) {
	for {
		n, err := c.Conn.Read(p)
		if c.doomed.Load() {
			c.tap.cut()
			return 0, net.ErrClosed
		}
		if err != nil || !c.tap.silent.Load() {
			return n, err
		}
	}
}
