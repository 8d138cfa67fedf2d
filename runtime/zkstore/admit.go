package zkstore

import (
	"context"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/zkstore/internal/session"
)

const (
	// maxEntering calls may ask for a node at once. A server answers in order, so without
	// a bound a burst of calls would hold up the releases and renewals behind it.
	maxEntering = 256

	// When a session ends, the leader writes the paths of all its nodes into one
	// transaction. If that is over the limit of about 1 MB, the whole ensemble stops
	// (ZOOKEEPER-4306). So a store with many nodes spreads them over several sessions.
	maxPathBytes = 512 << 10
	maxSessions  = 32 // a server allows one host 60 connections by default
)

// admit waits for the claims' turn, and calls create with room for their nodes in one session.
func (s *Store) admit(ctx context.Context, claims []*claim, create func() error) error {
	if _, err := driver.Await(ctx, s.monitor, claims[0].request.Deadline, s.monitor, s.slots); err != nil {
		return err
	}
	defer func() {
		for _, c := range claims {
			c.unreserve()
		}
		s.slots <- struct{}{}
	}()
	if err := s.reserve(claims); err != nil {
		return err
	}
	return create()
}

func (s *Store) reserve(claims []*claim) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open.Err() != nil {
		return session.ErrClosed
	}
	need, chosen := 0, s.first
	for _, c := range claims {
		need += c.pathBytes()
	}
	for other, used := range s.pathBytes {
		if s.pathBytes[chosen]+need > maxPathBytes && used < s.pathBytes[chosen] {
			chosen = other
		}
	}
	if s.pathBytes[chosen]+need > maxPathBytes {
		if len(s.pathBytes) == maxSessions {
			return driver.Refuse("this process has filled %d sessions with the keys that it holds or waits for: use fewer or shorter keys", maxSessions)
		}
		if chosen, err = session.Open(s.session, s.monitor); err != nil {
			return err
		}
	}
	s.pathBytes[chosen] += need
	for _, c := range claims {
		c.caller.Session, c.reserved = chosen, true
	}
	return nil
}

// unreserve gives back the room of a claim that is sure to have no node.
func (c *claim) unreserve() {
	if c.reserved && !c.mayHaveNode() {
		c.store.mu.Lock()
		defer c.store.mu.Unlock()
		c.store.pathBytes[c.caller.Session] -= c.pathBytes()
		c.reserved = false
	}
}

// pathBytes is the size of the claim's path in a transaction, which begins with its length.
func (c *claim) pathBytes() int {
	return 4 + len(c.dir) + len("/") + len(c.prefix) + len(firstSequence)
}
