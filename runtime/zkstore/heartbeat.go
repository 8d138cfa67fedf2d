package zkstore

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/zkstore/internal/session"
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

func markerID(s *session.Session) string { return strconv.FormatUint(uint64(s.ID()), 16) }

func (s *Store) marker(id string) string { return s.root + "/" + markerPrefix + escape(id) }

// A heartbeat is one write or read of a marker. All of a store's waiters share it for
// an interval, so that a hundred cost the server no more than one.
type heartbeat struct {
	done, stale chan struct{}
	at          int64 // the marker's last write in the server's milliseconds, or zero if it is gone
	err         error
}

type heartbeatKey struct {
	id    string
	write bool
}

func (h *heartbeat) isDeadAt(now *heartbeat) bool { return now.at-h.at >= deadAfter.Milliseconds() }

// heartbeat returns the current heartbeat for key, which it starts if there is none.
func (c *claim) heartbeat(ctx context.Context, key heartbeatKey) (*heartbeat, error) {
	shared, found := c.store.heartbeats.LoadOrStore(key, &heartbeat{done: make(chan struct{}), stale: make(chan struct{})})
	h := shared.(*heartbeat)
	if !found {
		go c.store.runHeartbeat(&session.Caller{Session: c.caller.Session}, key, h)
	}
	if err := c.caller.Await(ctx, h.done); err != nil {
		return nil, err
	}
	return h, h.err
}

func (s *Store) runHeartbeat(caller *session.Caller, key heartbeatKey, h *heartbeat) {
	defer close(h.done)
	life, marker := caller.Session.Life(), session.Node{}
	if !key.write {
		marker, h.err = caller.Get(life, s.marker(key.id))
	} else if marker.Stat, h.err = caller.Set(life, s.marker(key.id), nil); errors.Is(h.err, zk.ErrNoNode) {
		h.err = s.createPath(life, caller, s.marker(key.id), zk.FlagEphemeral)
	}
	if h.err = session.Ignore(h.err, zk.ErrNoNode); h.err != nil {
		s.heartbeats.Delete(key)
		return
	}
	if marker.Stat != nil {
		h.at = marker.Mtime
	}
	time.AfterFunc(heartbeatInterval, func() {
		s.heartbeats.Delete(key)
		close(h.stale)
	})
}
