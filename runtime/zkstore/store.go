// Package zkstore keeps locks in ZooKeeper 3.5 or later.
//
// A key is a container node, and each claim on it an ephemeral sequential child,
// laid out as Apache Curator's InterProcessMutex does it: Go and Java exclude
// each other on one path. A fencing token is the czxid of the holder's node.
//
// A key lasts only as long as its holder's session, so the store cannot honour
// atleast. It keeps no idempotency records.
package zkstore

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/id"
	"github.com/lockgen/lockgen/runtime/zkstore/internal/session"
)

// patience bounds an exchange that no request's deadline governs.
const patience = driver.MaxReplyTimeout

var errClosed = driver.Refuse("zkstore: the store is closed")

// A Store keeps locks in ZooKeeper, over one session.
type Store struct {
	session *session.Session
	root    string // without a trailing slash, so "" for the top
	id      string
	acl     []zk.ACL
	pulse   pulse
	monitor *driver.Monitor

	mu      sync.Mutex
	holds   int // granted claims, which keep the session open after Close
	closing chan struct{}
}

var (
	_ driver.Store     = (*Store)(nil)
	_ driver.Inspector = (*Store)(nil)
)

// Connect returns a store on the ensemble at addrs, each a host or host:port.
//
// It fails only on bad arguments. The connection is made and kept up in the
// background, so a service can start while ZooKeeper is down.
func Connect(addrs []string, options ...Option) (*Store, error) {
	c, err := configure(addrs, options)
	if err != nil {
		return nil, fmt.Errorf("zkstore: %w", err)
	}
	s := &Store{
		root:    c.root,
		id:      id.New(),
		acl:     c.acl,
		closing: make(chan struct{}),
	}
	s.monitor = driver.NewMonitor(s.ping)
	if s.session, err = session.Open(c.session); err != nil {
		return nil, fmt.Errorf("zkstore: %w", err)
	}
	return s, nil
}

// Close turns away waiters and new claims, and ends the session.
//
// Ending the session would free every held key under its running body. So if
// keys are held, Close returns at once and the last release ends the session.
func (s *Store) Close() error {
	s.mu.Lock()
	if s.isClosing() {
		s.mu.Unlock()
		return nil
	}
	close(s.closing)
	idle := s.holds == 0
	s.mu.Unlock()
	if idle {
		s.session.Close()
	}
	return nil
}

// Monitor implements [driver.Store].
func (s *Store) Monitor(string) *driver.Monitor { return s.monitor }

func (s *Store) ping(ctx context.Context) error {
	line := s.session.Line()
	err := line.Do(ctx, patience, func(conn *zk.Conn) error {
		_, err := conn.Sync("/")
		return err
	})
	if err != nil {
		return driver.Down(err)
	}
	return nil
}

// Capabilities implements [driver.Store].
func (s *Store) Capabilities() driver.Capabilities { return driver.Capabilities{} }

// Claim implements [driver.Store].
func (s *Store) Claim(request driver.Request) driver.Claim {
	return &claim{
		store:   s,
		request: request,
		line:    s.session.Line(),
		dir:     s.dir(request.Key),
		prefix:  newNodePrefix(request.Mode),
	}
}

// dir is the path of the node whose children queue for key.
func (s *Store) dir(key string) string { return s.root + "/" + escape(key) }

// marker is the path of a store's own ephemeral node. Writing to it yields a
// zxid (see takeFree) and shows that the store is alive (see pulse).
func (s *Store) marker(id string) string { return s.root + "/" + markerPrefix + escape(id) }

func (s *Store) isClosing() bool {
	select {
	case <-s.closing:
		return true
	default:
		return false
	}
}

// addHold keeps the session open until dropHold, unless it is too late for that.
func (s *Store) addHold() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isClosing() {
		return false
	}
	s.holds++
	return true
}

func (s *Store) dropHold() {
	s.mu.Lock()
	s.holds--
	last := s.holds == 0 && s.isClosing()
	s.mu.Unlock()
	if last {
		s.session.Close()
	}
}

// isVerdict reports whether err ends a claim, where a failure would be retried.
func isVerdict(err error) bool {
	return errors.Is(err, driver.ErrBusy) || errors.Is(err, driver.ErrRefused)
}

// explain gives an error of the client library its path, and marks it as a
// refusal if no retry can cure it.
func explain(path string, err error) error {
	switch {
	case err == nil, isVerdict(err):
		return err
	case errors.Is(err, zk.ErrNoAuth), errors.Is(err, zk.ErrInvalidACL):
		return driver.Refuse("zkstore: an ACL denies access to %q: log in with WithDigest, or choose another path with WithRoot: %w", path, err)
	case errors.Is(err, zk.ErrNoChildrenForEphemerals):
		return driver.Refuse("zkstore: somebody else's ephemeral node is in the way of %q: choose another key, or another path with WithRoot", path)
	case errors.Is(err, zk.ErrBadArguments):
		return driver.Refuse("zkstore: the server rejects the path %q: %w", path, err)
	}
	return fmt.Errorf("zkstore: %q: %w", path, err)
}
