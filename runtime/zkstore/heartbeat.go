package zkstore

import (
	"context"
	"strconv"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A dead waiter's node would block the queue until its session expires. So a session
// with waiters keeps writing to its marker, an ephemeral node of its own, and a waiter
// deletes the waiter ahead of it if those writes have stopped.
//
// A mistake costs only a place in the queue: the delete names the version of the
// node that it saw, and nobody is granted a key without changing that version.
const (
	heartbeatInterval = time.Second
	deadAfter         = 3 * heartbeatInterval
)

func markerID(s *session) string { return strconv.FormatUint(uint64(s.conn.SessionID()), 16) }

func (s *Store) marker(id string) string { return s.root + "/" + markerPrefix + escape(id) }

// A heartbeat is one write or read of a marker. All of a store's waiters share it for
// an interval, so that a hundred cost the server no more than one.
type heartbeat struct {
	place       driver.Place  // of its request
	done, stale chan struct{} // closed with the reply, and an interval after it
	at          int64         // the marker's last write in the server's milliseconds, or zero if it is gone
	err         error
}

type heartbeatKey struct {
	markerID string
	write    bool
}

func (h *heartbeat) isDeadAt(now *heartbeat) bool { return now.at-h.at >= deadAfter.Milliseconds() }

// heartbeat returns the current write or read of a marker, which it starts if there is none.
func (c *claim) heartbeat(ctx context.Context, id string, write bool) (*heartbeat, error) {
	current, key := &c.store.heartbeats, heartbeatKey{id, write}
	shared, found := current.LoadOrStore(key, &heartbeat{place: driver.Place{Replies: c.session}, done: make(chan struct{}), stale: make(chan struct{})})
	h := shared.(*heartbeat)
	if !found {
		go h.run(&sender{session: c.session, place: &h.place}, c.store.marker(id), write, func() { current.Delete(key) })
	}
	if err := c.await(ctx, &h.place, h.done); err != nil {
		return nil, err
	}
	return h, h.err
}

func (h *heartbeat) run(sender *sender, path string, write bool, forget func()) {
	defer close(h.done)
	var marker readResult
	if write {
		marker.Stat, h.err = sender.set(sender.session.life, path, nil)
	} else {
		marker, h.err = sender.get(sender.session.life, path)
	}
	if h.err == nil {
		h.at = marker.Mtime
	}
	h.err = ignore(h.err, zk.ErrNoNode)
	if h.err != nil {
		forget()
	} else {
		time.AfterFunc(heartbeatInterval, func() { forget(); close(h.stale) })
	}
}
