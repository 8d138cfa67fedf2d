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
	"fmt"
	"sync"

	"github.com/lockgen/lockgen/runtime/driver"
)

var errClosed = driver.Refuse("the store is closed: close it after the lock manager")

// A Store keeps locks in ZooKeeper. It is a [driver.Batcher] and a [driver.Inspector].
type Store struct {
	config
	monitor    *driver.Monitor
	first      *session        // sessions[0], which needs no mutex
	slots      chan struct{}   // holds one value for each further call that may ask for a node
	heartbeats sync.Map        // from a heartbeatKey to its current *heartbeat
	open       context.Context // ends with Close
	stop       context.CancelFunc

	mu       sync.Mutex
	sessions []*session
	holds    int // granted claims, which keep the sessions open after Close
}

// Connect returns a store on the ensemble at addrs, each a host or host:port.
//
// It fails only on bad arguments. The connection is made and kept up in the
// background, so a service can start while ZooKeeper is down.
func Connect(addrs []string, options ...Option) (*Store, error) {
	c, err := configure(addrs, options)
	if err != nil {
		return nil, fmt.Errorf("zkstore: %w", err)
	}
	s := &Store{config: c, slots: make(chan struct{}, maxEntering)}
	s.monitor = driver.NewMonitor(func(ctx context.Context) error { return driver.PingAll(ctx, s.addrs, s.ping) })
	for range maxEntering {
		s.slots <- struct{}{}
	}
	s.first = openSession(s)
	s.sessions = []*session{s.first}
	s.open, s.stop = context.WithCancel(context.Background())
	return s, nil
}

// Close turns away waiters and new claims, and ends the session.
//
// Ending the session would free every held key under its running body. So if
// keys are held, Close returns at once and the last release ends the session.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop()
	s.closeSessionsIfUnused()
	return nil
}

// addHold keeps the sessions open until dropHold. It fails if the store is closed.
func (s *Store) addHold() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open.Err() != nil {
		return errClosed
	}
	s.holds++
	return nil
}

func (s *Store) dropHold() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.holds--
	s.closeSessionsIfUnused()
}

// closeSessionsIfUnused ends the sessions of a closed store without holds. The caller holds s.mu.
func (s *Store) closeSessionsIfUnused() {
	if s.holds == 0 && s.open.Err() != nil {
		for _, each := range s.sessions {
			each.close()
		}
	}
}

// Monitor implements [driver.Store].
func (s *Store) Monitor(string) *driver.Monitor { return s.monitor }

// Capabilities implements [driver.Store].
func (s *Store) Capabilities() driver.Capabilities { return driver.Capabilities{Permits: true} }

// Claim implements [driver.Store].
func (s *Store) Claim(request driver.Request) driver.Claim {
	sender := sender{session: s.first, deadline: request.Deadline}
	return &claim{store: s, request: request, sender: sender, dir: s.dir(request.Key)}
}

// dir is the path of the key's node, whose children queue for the key.
func (s *Store) dir(key string) string { return s.root + "/" + escape(key) }

func withPath(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("zkstore: %q: %w", path, err)
}
