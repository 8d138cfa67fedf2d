package zkstore

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// connectTimeout bounds the dial and the handshake, each.
const connectTimeout = 2 * time.Second

func (c *config) dial(ctx context.Context, addr string) (net.Conn, error) {
	conn, err := c.dialer(ctx, "tcp", addr)
	if err != nil && strings.Contains(err.Error(), "tls: ") {
		return nil, driver.Refuse("TLS with %s fails: check the certificates and the host name in WithDialer: %w", addr, err)
	}
	return conn, err
}

// A rotation is a zk.HostProvider. Unlike the library's own it leaves names to the
// dialer, so that a server may change its IP address, and it reconnects at once.
type rotation struct {
	life     context.Context
	addrs    []string
	next     int
	attempts int // since the last one that got a session
}

func (r *rotation) Init(addrs []string) error { r.addrs = addrs; return nil }
func (r *rotation) Len() int                  { return len(r.addrs) }
func (r *rotation) Connected()                { r.attempts = 0 }

// Next reports a new round only after Close. The library checks for Close only then.
func (r *rotation) Next() (addr string, newRound bool) {
	closed := driver.Sleep(r.life, driver.Backoff(r.attempts/len(r.addrs))) != nil
	r.attempts++
	r.next = (r.next + 1) % len(r.addrs)
	return r.addrs[r.next], closed
}

// connect is the library's dialer.
func (s *session) connect(_, addr string, _ time.Duration) (net.Conn, error) {
	s.current().link.hangUp() // the library leaves it open after an expiry

	ctx, cancel := context.WithTimeout(s.life, connectTimeout)
	defer cancel()
	conn, err := s.store.dial(ctx, addr)
	now := s.update(func(st *state) {
		st.failure, st.refusal = err, nil
		if err == nil {
			st.link = &link{Conn: conn, newSession: time.Since(st.lostAt) > st.timeout}
			st.failure = fmt.Errorf("%s took the connection but gave no session", addr)
		} else if errors.Is(err, driver.ErrRefused) && s.servers.attempts >= s.servers.Len() {
			st.refusal = err // no other server will do either
		}
	})
	if s.life.Err() != nil { // Close may have come too early to see this link
		now.link.hangUp()
	}
	return now.link, err
}

// A link is one TCP connection. It keeps the start of the server's handshake,
// because the library keeps the negotiated timeout to itself.
type link struct {
	net.Conn
	newSession bool     // the old session has been cut off for longer than its timeout
	handshake  [12]byte // length, protocol version, timeout in milliseconds
	seen       int      // bytes of handshake
}

// Write asks for a new session by blanking the last zxid and the session ID in the
// library's handshake. An ensemble that has lost its data hangs up on a client that
// has seen a later zxid than its own, and the library would offer that zxid for ever.
func (l *link) Write(p []byte) (int, error) {
	if l.newSession {
		l.newSession = false
		p = slices.Clone(p) // length 4, protocol version 4, zxid 8, timeout 4, session ID 8, password
		clear(p[8:16])
		clear(p[20:28])
	}
	// Only the next Read may report a failure. If the library sees the write of a
	// repeated login fail, it deadlocks, and never connects again.
	if _, err := l.Conn.Write(p); err != nil {
		l.hangUp()
	}
	return len(p), nil
}

// Read gives up on a silent server after a third of the session timeout, in time to
// keep the keys on another. The library would wait until every hold is lost.
func (l *link) Read(p []byte) (int, error) {
	limit := connectTimeout
	if l.seen == len(l.handshake) {
		limit = l.timeout() / 3
	}
	_ = l.SetReadDeadline(time.Now().Add(limit)) // on a closed connection, the read fails too
	n, err := l.Conn.Read(p)
	l.seen += copy(l.handshake[l.seen:], p[:n])
	return n, err
}

func (l *link) timeout() time.Duration {
	return time.Duration(binary.BigEndian.Uint32(l.handshake[8:])) * time.Millisecond
}

func (l *link) hangUp() {
	if l != nil {
		_ = l.Close() // often closed already
	}
}

// ping sends srvr, the one four-letter command that a server always allows. It uses
// a new connection, because a session may be stuck on one server while the others serve.
func (c *config) ping(ctx context.Context, addr string) error {
	conn, err := c.dial(ctx, addr)
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, driver.ErrRefused) {
		return err // something listens there, though the TLS handshake has failed
	} else if err != nil {
		return driver.Down(err)
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() }) // ctx ends with the ping of all servers
	_, _ = io.WriteString(conn, "srvr")                 // the read fails too
	status, err := io.ReadAll(io.LimitReader(conn, 4096))
	switch {
	case bytes.Contains(status, []byte("not currently serving")), bytes.Contains(status, []byte("Mode: read-only")):
		return driver.Down(fmt.Errorf("%s has no quorum", addr))
	case bytes.Contains(status, []byte("Mode: ")):
		return nil
	}
	return errors.Join(fmt.Errorf("%s takes connections but gives no status: check TLS and maxClientCnxns", addr), err)
}
