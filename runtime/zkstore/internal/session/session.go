// Package session keeps a ZooKeeper session alive. It adds to the client
// library what a lock needs: calls that obey a context, the timeout that the
// server really granted, and a quick move away from a silent server.
package session

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/driver"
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
	config  Config
	monitor *driver.Monitor
	conn    *zk.Conn
	servers rotation
	life    context.Context
	end     context.CancelFunc
	answers atomic.Uint64
	watches sync.Map // from a path to its Changed

	mu    sync.Mutex
	state state
}

// A state describes the connection at one moment.
type state struct {
	link                *link
	connected, loggedIn bool
	decided             chan struct{} // closed while a request would be sent or refused at once
	lostAt              time.Time     // when the last link with a session broke
	timeout             time.Duration // the shortest that any server granted
	failure             error         // why the last attempt to connect failed
	refusal             error         // set if no attempt can succeed
}

// Open starts to connect, and does not wait for the outcome.
func Open(config Config, monitor *driver.Monitor) (_ *Session, err error) {
	s := &Session{config: config, monitor: monitor}
	s.state = state{decided: make(chan struct{}), timeout: config.Timeout, loggedIn: config.Digest == nil}
	s.life, s.end = context.WithCancel(context.Background())
	s.servers.life = s.life
	s.conn, _, err = zk.Connect(config.Addrs, config.Timeout,
		zk.WithHostProvider(&s.servers), zk.WithDialer(s.connect), zk.WithEventCallback(s.onEvent),
		zk.WithLogger(log.New(io.Discard, "", 0))) // failures reach the caller as errors
	if err != nil {
		return nil, err
	}
	go s.keepAlive()
	return s, nil
}

// Close ends the session, which removes its ephemeral nodes.
func (s *Session) Close() {
	s.end()
	s.conn.Close()
	s.update(func(*state) {}).link.hangUp()
}

// Life is a context that ends at Close.
func (s *Session) Life() context.Context { return s.life }

// ID is the owner of the ephemeral nodes that are created now. An old ID never comes back.
func (s *Session) ID() int64 { return s.conn.SessionID() }

// Progress counts the replies. A server answers a session's requests in order.
func (s *Session) Progress() uint64 { return s.answers.Load() }

// Guarantee is how long the session is sure to last, counted from before an acknowledged
// write was sent. A read proves nothing: a server that has lost its leader answers reads.
func (s *Session) Guarantee() time.Duration { return s.current().timeout * 2 / 3 }

// keepAlive logs in, and then sends a request twelve times in each session timeout.
//
// The library's own pings are too rare for Guarantee. A follower reports its live
// clients to the leader twice a tick, and a timeout may be as short as two ticks.
// So when a write is acknowledged, the leader's news of the session may be a quarter
// of the timeout old, plus the gap between our requests. A twelfth leaves two thirds.
func (s *Session) keepAlive() {
	for tries := 0; !s.current().loggedIn && driver.Sleep(s.life, driver.Backoff(tries)) == nil; tries++ {
		err := classify(s.conn.AddAuth("digest", s.config.Digest)) // the library repeats it after each reconnection
		s.update(func(st *state) {
			if st.loggedIn = err == nil; !errors.Is(err, ErrInDoubt) {
				st.refusal = err
			}
		})
	}
	caller := Caller{Session: s}
	for driver.Sleep(s.life, s.current().timeout/12) == nil {
		_, _ = Call(s.life, &caller, func(conn *zk.Conn) (bool, error) { // any answer will do
			found, _, err := conn.Exists("/")
			return found, err
		})
	}
}

// onEvent runs on the library's goroutines, and must not block.
func (s *Session) onEvent(event zk.Event) {
	if event.Type != zk.EventSession {
		return
	}
	s.update(func(st *state) {
		if event.State == zk.StateHasSession {
			st.connected, st.timeout, st.failure = true, min(st.timeout, st.link.timeout()), nil
		} else if st.connected {
			st.connected, st.lostAt = false, time.Now()
		}
	})
}

func (s *Session) current() state {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

// update changes the state, wakes the requests that can now go on, and returns the new state.
func (s *Session) update(change func(*state)) state {
	s.mu.Lock()
	defer s.mu.Unlock()
	st := &s.state
	isDecided := func() bool { return st.connected && st.loggedIn || st.refusal != nil }
	was := isDecided()
	if change(st); s.life.Err() != nil {
		st.refusal = ErrClosed
	}
	if is := isDecided(); is && !was {
		close(st.decided)
	} else if was && !is {
		st.decided = make(chan struct{})
	}
	return *st
}
