package zkstore

import (
	"context"
	"errors"
	"io"
	"log"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A session is a connection to an ensemble. It adds to the client library what a lock
// needs: the timeout that the server really granted, and a quick move away from a silent
// server. After an outage longer than that timeout, it continues under a new ID.
type session struct {
	store     *Store
	conn      *zk.Conn
	servers   rotation
	life      context.Context // ends with close
	end       context.CancelFunc
	answers   atomic.Uint64
	inFlight  atomic.Int64
	removals  removalQueue
	watches   sync.Map // from a path to the channel of its watch
	pathBytes int      // of its nodes; guarded by the store's mutex

	mu    sync.Mutex
	state state
}

// A state describes the connection at one moment.
type state struct {
	link                *link
	connected, loggedIn bool
	unblocked           chan struct{} // closed while a request would be sent or refused at once
	lostAt              time.Time     // when the last link with a session broke
	timeout             time.Duration // the shortest that any server granted
	failure             error         // why the last attempt to connect failed
	refusal             error         // set if no attempt can succeed
}

// openSession starts to connect, and does not wait for the outcome.
func openSession(store *Store) *session {
	s := &session{store: store, state: state{unblocked: make(chan struct{}), timeout: store.timeout, loggedIn: store.digest == nil}}
	s.life, s.end = context.WithCancel(context.Background())
	s.servers.life = s.life
	s.conn, _, _ = zk.Connect(store.addrs, store.timeout, // fails only without addresses
		zk.WithHostProvider(&s.servers), zk.WithDialer(s.connect), zk.WithEventCallback(s.onEvent),
		zk.WithLogger(log.New(io.Discard, "", 0))) // failures reach the caller as errors
	go s.keepAlive()
	return s
}

// close ends the session, which removes its ephemeral nodes.
func (s *session) close() {
	s.end()
	s.conn.Close()
	last := s.update(func(*state) {}) // refuses the requests that wait for a connection
	last.link.hangUp()
}

// Progress implements [driver.Progresser]. It counts the replies in this session.
func (s *session) Progress() uint64 { return s.answers.Load() }

// minLifetime is how long the session is sure to last, counted from before an acknowledged
// write was sent. A read proves nothing: a server that has lost its leader answers reads.
func (s *session) minLifetime() time.Duration { return s.current().timeout * 2 / 3 }

// keepAlive logs in, and then sends a request twelve times in each session timeout.
//
// The library's own pings are too rare for minLifetime. A follower reports its live
// clients to the leader twice a tick, and a timeout may be as short as two ticks.
// So when a write is acknowledged, the leader may last have heard of the session a quarter of
// the timeout ago, plus the gap between these requests. A gap of a twelfth leaves two thirds.
func (s *session) keepAlive() {
	for tries := 0; !s.current().loggedIn; tries++ {
		if err := driver.Sleep(s.life, driver.Backoff(tries)); err != nil {
			return
		}
		err := classify(s.conn.AddAuth("digest", s.store.digest)) // the library repeats it after each reconnection
		s.update(func(st *state) {
			st.loggedIn = err == nil
			if !errors.Is(err, errInDoubt) {
				st.refusal = err
			}
		})
	}
	sender := sender{session: s}
	for driver.Sleep(s.life, s.current().timeout/12) == nil {
		_, _ = sender.get(s.life, "/") // any answer will do
	}
}

// onEvent runs on the library's goroutines, and must not block.
func (s *session) onEvent(event zk.Event) {
	s.update(func(st *state) {
		if event.Type == zk.EventSession && event.State == zk.StateHasSession {
			st.connected, st.timeout, st.failure = true, min(st.timeout, st.link.timeout()), nil
		} else if event.Type == zk.EventSession && st.connected {
			st.connected, st.lostAt = false, time.Now()
		}
	})
}

func (s *session) current() state {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

// update changes the state, wakes the requests that can now go on, and returns the new state.
func (s *session) update(change func(*state)) state {
	s.mu.Lock()
	defer s.mu.Unlock()
	st := &s.state
	isUnblocked := func() bool { return st.connected && st.loggedIn || st.refusal != nil }
	was := isUnblocked()
	change(st)
	if s.life.Err() != nil {
		st.refusal = errClosed
	}
	if is := isUnblocked(); is && !was {
		close(st.unblocked)
	} else if was && !is {
		st.unblocked = make(chan struct{})
	}
	return *st
}
