// Package session keeps a ZooKeeper session alive. It adds to the client
// library what a lock needs: calls that obey a context, the timeout that the
// server really granted, and a quick move away from a silent server.
package session

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"
)

// Config says where and how to connect.
type Config struct {
	Addrs   []string      // each host:port
	Timeout time.Duration // the session timeout to ask for
	Dial    func(ctx context.Context, network, addr string) (net.Conn, error)
	Digest  []byte // user:password, or nil
}

// A Session is a connection to an ensemble. It reconnects by itself, and
// continues under a new ID after an outage longer than its timeout.
type Session struct {
	config Config
	conn   *zk.Conn
	events <-chan zk.Event // closed once the library has stopped

	life      context.Context
	end       context.CancelFunc
	keeper    sync.WaitGroup
	loggedIn  chan struct{}
	addresses rotation

	answeredAt atomic.Pointer[time.Time] // the latest answer on any line

	mu        sync.Mutex
	link      *link
	connected chan struct{} // closed while link carries a session
	lostAt    time.Time     // when the last link with a session broke
	granted   time.Duration // the shortest timeout that any server granted
	lastErr   error         // why the last attempt to connect failed
	watches   map[string]*watch
}

// Open starts to connect, and does not wait for the outcome.
func Open(config Config) (*Session, error) {
	s := &Session{
		config:    config,
		loggedIn:  make(chan struct{}),
		connected: make(chan struct{}),
		granted:   config.Timeout,
		watches:   make(map[string]*watch),
	}
	s.answeredAt.Store(new(time.Time))
	s.life, s.end = context.WithCancel(context.Background())
	s.addresses.life = s.life

	var err error
	s.conn, s.events, err = zk.Connect(config.Addrs, config.Timeout,
		zk.WithHostProvider(&s.addresses),
		zk.WithDialer(s.dial),
		zk.WithEventCallback(s.follow),
		zk.WithLogger(log.New(io.Discard, "", 0)), // failures reach the caller as errors
	)
	if err != nil {
		s.end()
		return nil, fmt.Errorf("connect to ZooKeeper: %w", err)
	}
	s.keeper.Add(1)
	go func() {
		defer s.keeper.Done()
		s.keep()
	}()
	return s, nil
}

// Close ends the session, which removes its ephemeral nodes.
func (s *Session) Close() {
	s.end()
	s.conn.Close()
	s.currentLink().sever()
	for range s.events { // drained only to see it closed
	}
	s.keeper.Wait()
}

// Done is closed once Close has been called.
func (s *Session) Done() <-chan struct{} { return s.life.Done() }

// ID is the owner of the ephemeral nodes that are created now. An ID that has
// been replaced never comes back.
func (s *Session) ID() int64 { return s.conn.SessionID() }

// Guarantee is how long the session is sure to last, counted from before an
// acknowledged write was sent. A read proves nothing: a server that is cut off
// from the leader goes on answering reads.
func (s *Session) Guarantee() time.Duration { return s.timeout() * 2 / 3 }

func (s *Session) timeout() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.granted
}

// keep logs in and then sends signs of life.
//
// The library's own pings are too rare for Guarantee. A follower does not renew
// the session by forwarding a write; it reports its clients to the leader twice
// a tick, and a timeout may be as short as two ticks. So when a write is
// acknowledged, the leader's news may be a quarter of the timeout old, plus the
// gap between our signs. A twelfth leaves two thirds.
func (s *Session) keep() {
	if s.config.Digest != nil {
		for s.conn.AddAuth("digest", s.config.Digest) != nil { // the library repeats it after each reconnection
			if !sleep(s.life, retryPause) {
				return
			}
		}
	}
	close(s.loggedIn)

	line := s.Line()
	for sleep(s.life, s.timeout()/12) {
		_ = line.Do(s.life, s.timeout(), func(conn *zk.Conn) error { // any answer will do, and Do acts on silence
			_, _, err := conn.Exists("/")
			return err
		})
	}
}

// follow tracks the library's state. It must not block.
func (s *Session) follow(event zk.Event) {
	if event.Type != zk.EventSession {
		s.fire(event.Path)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	was, is := isClosed(s.connected), event.State == zk.StateHasSession
	switch {
	case is && !was:
		s.granted, s.lastErr = min(s.granted, s.link.timeout()), nil
		close(s.connected)
	case was && !is:
		s.connected, s.lostAt = make(chan struct{}), time.Now()
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// sleep reports whether ctx outlasted d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
