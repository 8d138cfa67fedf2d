package zkstore

import (
	"context"
	"slices"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

const (
	// When a session ends, the leader writes the paths of all its nodes into one
	// transaction. If that is over the limit of about 1 MB, the whole ensemble stops
	// (ZOOKEEPER-4306). So a store with many nodes spreads them over several sessions.
	fullSession = 384 << 10 // the batch that fills it adds at most 268 KB
	maxSessions = 32        // a server allows one host 60 connections by default

	// maxEntering calls may ask for a node at once. A server answers in order, so without
	// a limit a burst of calls would hold up the releases and renewals behind it.
	maxEntering = 256
)

// withRoom waits for a slot, reserves room for the claims' nodes in one session, and calls create.
func withRoom[T any](ctx context.Context, claims []*claim, create func() (T, error)) (result T, err error) {
	s := claims[0].store
	if err := s.takeSlot(ctx, claims[0].deadline); err != nil {
		return result, err
	}
	defer func() { s.slots <- struct{}{} }()
	err = s.reserve(claims)
	if err == nil {
		result, err = create()
	}
	for _, c := range claims {
		if !c.mayHaveNode() {
			c.forgetNode()
		}
	}
	return result, err
}

// takeSlot waits for a slot as for the reply to a request. Calls get their slots in order.
func (s *Store) takeSlot(ctx context.Context, deadline time.Time) error {
	select {
	case <-s.slots:
		return nil
	default:
	}
	// Await only listens for silence. If it read the slots, the call would go to
	// the end of the channel's queue at each tick, and later calls could starve it.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	gaveUp := make(chan error, 1)
	go func() {
		_, err := driver.Await[struct{}](ctx, s.monitor, deadline, s.monitor, nil)
		gaveUp <- err
	}()
	select {
	case <-s.slots:
		return nil
	case err := <-gaveUp:
		return err
	}
}

// reserve names the claims' next nodes, and gives them a session.
//
// A claim never uses a name twice. Another waiter may still be deleting the claim's last
// node as dead. In a new queue the sequence number and the version can recur, so with
// the same name that delete could remove a holder.
func (s *Store) reserve(claims []*claim) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.sessions, func(each *session) bool { return each.pathBytes < fullSession })
	switch {
	case s.open.Err() != nil:
		return errClosed
	case i < 0 && len(s.sessions) == maxSessions:
		return driver.Refuse("this process has filled %d sessions with the keys that it holds or waits for: use fewer or shorter keys", maxSessions)
	case i < 0:
		i, s.sessions = len(s.sessions), append(s.sessions, openSession(s))
	}
	for _, c := range claims {
		c.prefix = newNodePrefix(&c.request)
		c.session, c.reserved = s.sessions[i], 4+len(c.pathOf(node(c.prefix+firstSequence))) // 4 bytes give the length
		c.session.pathBytes += c.reserved
	}
	return nil
}

// forgetNode gives back the room of a claim that has no node any more.
func (c *claim) forgetNode() {
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	c.session.pathBytes -= c.reserved
	c.node, c.createInDoubt, c.reserved = "", false, 0
}
