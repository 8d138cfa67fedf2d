package zkstore

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/driver"
)

// slowPoll is how long a waiter trusts its watch. Watches outlast a reconnection,
// so this is only a safety net.
const slowPoll = 30 * time.Second

// waitFor returns nil when the queue may have moved, or [driver.ErrBusy] if the
// claim cannot wait. It deletes a blocker that is a dead waiter.
func (c *claim) waitFor(ctx context.Context, blocker node) error {
	mayWait, read, limit := !c.request.Expired(time.Now()), c.get, slowPoll
	if mayWait {
		read = c.watch
	}
	seen, err := read(ctx, c.pathOf(blocker))
	// On a busy key, each blocker may be gone by the time a slow process reads it. The
	// listing has shown that the key was taken, so a claim that is overdue stops trying.
	if errors.Is(err, zk.ErrNoNode) && c.request.Expired(time.Now().Add(-driver.DeadlineGrace)) {
		return driver.ErrBusy
	}
	if err != nil {
		return ignore(err, zk.ErrNoNode)
	}
	waitingIn := decodeLabel(seen.data).WaitingIn
	if !mayWait && waitingIn == "" {
		return driver.ErrBusy
	}
	// The first in line for a permit gets it when any holder leaves, so it watches them all.
	// Each of the others watches the waiter ahead, whose grant is a write to its node.
	if waitingIn == "" && c.node != "" && c.request.Mode != driver.Write && blocker.mode() != driver.Write {
		dir, err := c.watchChildren(ctx, c.dir)
		q, _ := newQueue(dir.children)
		if position := slices.Index(q, c.node); position < 0 || q[:position].blocker(&c.request) != blocker {
			return ignore(err, zk.ErrNoNode)
		}
		seen.changed = dir.changed
	}
	c.waited = c.waited || mayWait
	if !c.request.Deadline.IsZero() {
		limit = min(limit, time.Until(c.request.Deadline))
	}
	for timeout := time.After(limit); ; {
		own, err := c.heartbeat(ctx, markerID(c.session), true)
		lastSign := &heartbeat{at: seen.Mtime}
		if err == nil && waitingIn != "" && lastSign.isDeadAt(own) {
			lastSign, err = c.heartbeat(ctx, waitingIn, false)
		}
		switch {
		case err != nil:
			return err
		case waitingIn != "" && lastSign.isDeadAt(own):
			return ignore(c.delete(ctx, c.pathOf(blocker), seen.Version), zk.ErrNoNode, zk.ErrBadVersion)
		case !mayWait:
			return driver.ErrBusy
		}
		select {
		case <-own.stale:
		case <-seen.changed:
			return nil
		case <-timeout:
			return nil
		case <-c.store.open.Done():
			return errClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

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
	done, stale chan struct{}
	at          int64 // the marker's last write in the server's milliseconds, or zero if it is gone
	err         error
}

func (h *heartbeat) isDeadAt(now *heartbeat) bool { return now.at-h.at >= deadAfter.Milliseconds() }

// heartbeat returns the current write or read of a marker, which it starts if there is none.
func (c *claim) heartbeat(ctx context.Context, id string, write bool) (*heartbeat, error) {
	current, key := &c.store.heartbeats, [2]any{id, write}
	shared, found := current.LoadOrStore(key, &heartbeat{done: make(chan struct{}), stale: make(chan struct{})})
	h := shared.(*heartbeat)
	if !found {
		go h.run(&caller{session: c.session}, c.store.marker(id), write, func() { current.Delete(key) })
	}
	if err := c.await(ctx, c.session.lastPlace(), h.done); err != nil {
		return nil, err
	}
	return h, h.err
}

func (h *heartbeat) run(caller *caller, path string, write bool, forget func()) {
	defer close(h.done)
	var marker reading
	if write {
		marker.Stat, h.err = caller.set(caller.session.life, path, nil)
	} else {
		marker, h.err = caller.get(caller.session.life, path)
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
