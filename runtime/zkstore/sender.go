package zkstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/driver"
)

const anyVersion = -1

// errInDoubt marks a request that the server may have carried out, or may yet.
var errInDoubt = errors.New("the request may take effect")

// A sender sends requests one after the other. The client library cannot take a
// request back, so the next request waits for one that the sender has given up on.
type sender struct {
	session  *session
	deadline time.Time // for [driver.Await]
	sent     time.Time // read just before the latest request was sent

	place     *driver.Place // set if the sender has only one request, for which others wait too
	abandoned *pending      // the latest request, if it was given up on
}

// A pending is a request that has been handed to the library.
type pending struct {
	session *session // its sender may have moved to another since
	place   *driver.Place
	done    chan struct{} // closed once it is answered or its connection is gone
}

// await waits for done as for the reply to a request.
func (s *sender) await(ctx context.Context, request driver.Progresser, done <-chan struct{}) error {
	_, err := driver.Await(ctx, s.session.store.monitor, s.deadline, request, done)
	return err
}

// ready waits until a request can be sent.
func (s *sender) ready(ctx context.Context) error {
	if p := s.abandoned; p != nil {
		err := s.await(ctx, p.place, p.done)
		// A server answers in order, so a request that later ones have passed is lost. The
		// library lets go of it only with its connection, and until then no node could be removed.
		if errors.Is(err, driver.ErrNoReply) && p.place.Progress() < p.session.Progress() {
			p.session.current().link.hangUp()
		}
		if err != nil {
			return err
		}
	}
	err := s.await(ctx, nil, s.session.current().unblocked)
	switch now := s.session.current(); {
	case ctx.Err() != nil:
		return ctx.Err()
	case now.refusal != nil:
		return now.refusal
	case err != nil && now.failure != nil: // not wrapped, or a dial's timeout would pass for the caller's own
		return errors.New("not connected to ZooKeeper: " + now.failure.Error())
	}
	return err
}

// call runs request, which makes one call on the connection, and waits for its result.
func call[T any](ctx context.Context, s *sender, request func(*zk.Conn) (T, error)) (none T, _ error) {
	err := s.ready(ctx)
	if err != nil {
		return none, err
	}
	var value T
	session, done, place := s.session, make(chan struct{}), cmp.Or(s.place, &driver.Place{Replies: s.session})
	s.sent, s.abandoned = time.Now(), nil
	go func() {
		defer close(done)
		place.Sent(session.inFlight.Add(1)) // only here, since in a burst this goroutine may start after many others
		defer session.inFlight.Add(-1)
		value, err = request(session.conn)
		err = classify(err)
		if !errors.Is(err, errInDoubt) {
			session.answers.Add(1)
			session.store.monitor.Answered()
		}
	}()
	if err := s.await(ctx, place, done); err != nil {
		s.abandoned = &pending{session, place, done}
		return none, fmt.Errorf("%w (%w)", err, errInDoubt)
	}
	return value, err
}

// A readResult is what a read returns. Each kind of read sets some of the fields.
type readResult struct {
	*zk.Stat
	data     []byte
	children []string
	changed  <-chan zk.Event // closed once the node may have changed
}

func (s *sender) get(ctx context.Context, path string) (readResult, error) {
	return call(ctx, s, func(conn *zk.Conn) (n readResult, err error) {
		n.data, n.Stat, err = conn.Get(path)
		return n, err
	})
}

func (s *sender) children(ctx context.Context, path string) (readResult, error) {
	return call(ctx, s, func(conn *zk.Conn) (n readResult, err error) {
		n.children, n.Stat, err = conn.Children(path)
		return n, err
	})
}

// watch is get, and also sets changed.
func (s *sender) watch(ctx context.Context, path string) (readResult, error) {
	return s.shareWatch(ctx, path, s.get, func(conn *zk.Conn) (n readResult, err error) {
		n.data, n.Stat, n.changed, err = conn.GetW(path)
		return n, err
	})
}

// watchChildren is children, and also sets changed.
func (s *sender) watchChildren(ctx context.Context, path string) (readResult, error) {
	return s.shareWatch(ctx, path, s.children, func(conn *zk.Conn) (n readResult, err error) {
		n.children, n.Stat, n.changed, err = conn.ChildrenW(path)
		return n, err
	})
}

// shareWatch calls read if path is watched already, and otherwise readAndWatch. The library
// cannot take a watch back, so one for each waiter would pile up for as long as the node stays.
// No path has watches of both kinds: a claim's is on its data, and a key's on its children.
func (s *sender) shareWatch(ctx context.Context, path string,
	read func(context.Context, string) (readResult, error), readAndWatch func(*zk.Conn) (readResult, error),
) (readResult, error) {
	watches := &s.session.watches
	if shared, found := watches.Load(path); found {
		n, err := read(ctx, path)
		n.changed = shared.(<-chan zk.Event)
		return n, err
	}
	return call(ctx, s, func(conn *zk.Conn) (readResult, error) {
		n, err := readAndWatch(conn)
		if err == nil {
			watches.Store(path, n.changed)
			go func() { <-n.changed; watches.CompareAndDelete(path, n.changed) }()
		}
		return n, err
	})
}

// listLatest lists a node's children as the leader sees them. A missing node has none.
func (s *sender) listLatest(ctx context.Context, path string) ([]string, error) {
	if _, err := call(ctx, s, func(conn *zk.Conn) (string, error) { return conn.Sync(path) }); err != nil {
		return nil, err
	}
	n, err := s.children(ctx, path)
	return n.children, ignore(err, zk.ErrNoNode)
}

// findChild returns the name of the child that starts with prefix, or "".
func (s *sender) findChild(ctx context.Context, path, prefix string) (string, error) {
	children, err := s.listLatest(ctx, path)
	if i := slices.IndexFunc(children, func(child string) bool { return strings.HasPrefix(child, prefix) }); i >= 0 {
		return children[i], nil
	}
	return "", err
}

func (s *sender) create(ctx context.Context, path string, data []byte, flags int32, acl []zk.ACL) (string, error) {
	return call(ctx, s, func(conn *zk.Conn) (string, error) { return conn.Create(path, data, flags, acl) })
}

func (s *sender) set(ctx context.Context, path string, data []byte) (*zk.Stat, error) {
	return call(ctx, s, func(conn *zk.Conn) (*zk.Stat, error) { return conn.Set(path, data, anyVersion) })
}

func (s *sender) delete(ctx context.Context, path string, version int32) error {
	_, err := call(ctx, s, func(conn *zk.Conn) (any, error) { return nil, conn.Delete(path, version) })
	return err
}

// multi runs a transaction. If the server rejects it, the results say at which operation.
func (s *sender) multi(ctx context.Context, ops ...any) ([]zk.MultiResponse, error) {
	return call(ctx, s, func(conn *zk.Conn) ([]zk.MultiResponse, error) {
		results, err := conn.Multi(ops...)
		// The library cannot decode the result of creating a container, and stops there.
		// A transaction is atomic, so if its first write succeeded, all of them did.
		if len(results) > 0 && results[0].Stat != nil {
			err = nil
		}
		return results, err
	})
}

// classify is the table of the library's errors. It leaves answers about a node's state
// as they are, turns faults of the set-up into refusals, and marks the rest as in doubt.
func classify(err error) error {
	switch {
	case ignore(err, zk.ErrNoNode, zk.ErrNodeExists, zk.ErrNotEmpty, zk.ErrBadVersion) == nil:
		return err
	case errors.Is(err, zk.ErrNoAuth), errors.Is(err, zk.ErrInvalidACL):
		return driver.Refuse("an ACL denies access: log in with WithDigest, or choose another path with WithRoot: %w", err)
	case err.Error() == "unknown error: -124", errors.Is(err, zk.ErrAuthFailed): // the library has no name for -124
		return driver.Refuse("the server requires another login: use WithDigest, and let the server accept the digest scheme: %w", err)
	case errors.Is(err, zk.ErrNoChildrenForEphemerals):
		return driver.Refuse("somebody else's ephemeral node is in the way: choose another key, or another path with WithRoot")
	case errors.Is(err, zk.ErrBadArguments):
		return driver.Refuse("the server rejects the path: %w", err)
	}
	return fmt.Errorf("%w (%w)", err, errInDoubt)
}

// ignore returns nil if err is one of the harmless errors, and otherwise err.
func ignore(err error, harmless ...error) error {
	if slices.ContainsFunc(harmless, func(target error) bool { return errors.Is(err, target) }) {
		return nil
	}
	return err
}
