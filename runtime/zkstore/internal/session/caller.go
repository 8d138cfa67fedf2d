package session

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/driver"
)

// AnyVersion makes a request apply whatever the node's version is.
const AnyVersion = -1

// A Caller sends requests one after the other. The client library cannot take a
// request back, so the next one waits for any that the caller has given up on.
type Caller struct {
	Session  *Session
	Deadline time.Time // for [driver.Await]
	Sent     time.Time // read just before the latest request was sent

	abandoned <-chan struct{} // closed once that request is answered or its connection is gone
}

// Await waits for done as for the reply to a request.
func (c *Caller) Await(ctx context.Context, done <-chan struct{}) error {
	_, err := driver.Await(ctx, c.Session.monitor, c.Deadline, c.Session, done)
	return err
}

// Ready waits until a request can be sent.
func (c *Caller) Ready(ctx context.Context) error {
	if c.abandoned != nil {
		if err := c.Await(ctx, c.abandoned); err != nil {
			return err
		}
	}
	err := c.Await(ctx, c.Session.current().decided)
	switch now := c.Session.current(); {
	case ctx.Err() != nil:
		return ctx.Err()
	case now.refusal != nil:
		return now.refusal
	case err != nil && now.failure != nil: // not wrapped, or a dial's timeout would pass for the caller's own
		return errors.New("not connected to ZooKeeper: " + now.failure.Error())
	}
	return err
}

// Call runs request, which makes one call on the connection, and waits for its result.
func Call[T any](ctx context.Context, c *Caller, request func(*zk.Conn) (T, error)) (none T, _ error) {
	if err := c.Ready(ctx); err != nil {
		return none, err
	}
	var value T
	var err error
	s, done := c.Session, make(chan struct{})
	c.Sent, c.abandoned = time.Now(), nil
	go func() {
		defer close(done)
		value, err = request(s.conn)
		if err = classify(err); !errors.Is(err, ErrInDoubt) {
			s.answers.Add(1)
			s.monitor.Answered()
		}
	}()
	if err := c.Await(ctx, done); err != nil {
		c.abandoned = done
		return none, fmt.Errorf("%w (%w)", err, ErrInDoubt)
	}
	return value, err
}

// A Node is what a read returns. Each kind of read sets some of the fields.
type Node struct {
	*zk.Stat
	Data     []byte
	Children []string
	Changed  <-chan zk.Event // closed once the node may have changed
}

// Get reads a node's data.
func (c *Caller) Get(ctx context.Context, path string) (Node, error) {
	return Call(ctx, c, func(conn *zk.Conn) (n Node, err error) {
		n.Data, n.Stat, err = conn.Get(path)
		return n, err
	})
}

// Watch is Get, and also sets Changed. All who wait for a node share one watch: the
// library cannot take a watch back, so they would pile up for as long as the node stays.
func (c *Caller) Watch(ctx context.Context, path string) (Node, error) {
	watches := &c.Session.watches
	if shared, found := watches.Load(path); found {
		n, err := c.Get(ctx, path)
		n.Changed = shared.(<-chan zk.Event)
		return n, err
	}
	return Call(ctx, c, func(conn *zk.Conn) (n Node, err error) {
		if n.Data, n.Stat, n.Changed, err = conn.GetW(path); err == nil {
			watches.Store(path, n.Changed)
			go func() { <-n.Changed; watches.CompareAndDelete(path, n.Changed) }()
		}
		return n, err
	})
}

// List reads the names of a node's children.
func (c *Caller) List(ctx context.Context, path string) (Node, error) {
	return Call(ctx, c, func(conn *zk.Conn) (n Node, err error) {
		n.Children, n.Stat, err = conn.Children(path)
		return n, err
	})
}

// ListLatest lists a node's children as the leader sees them. A missing node has none.
func (c *Caller) ListLatest(ctx context.Context, path string) ([]string, error) {
	if _, err := Call(ctx, c, func(conn *zk.Conn) (string, error) { return conn.Sync(path) }); err != nil {
		return nil, err
	}
	n, err := c.List(ctx, path)
	return n.Children, Ignore(err, zk.ErrNoNode)
}

// Create returns the path of the new node.
func (c *Caller) Create(ctx context.Context, path string, data []byte, flags int32, acl []zk.ACL) (string, error) {
	return Call(ctx, c, func(conn *zk.Conn) (string, error) { return conn.Create(path, data, flags, acl) })
}

// Set replaces a node's data.
func (c *Caller) Set(ctx context.Context, path string, data []byte) (*zk.Stat, error) {
	return Call(ctx, c, func(conn *zk.Conn) (*zk.Stat, error) { return conn.Set(path, data, AnyVersion) })
}

// Delete deletes a node that is at the given version.
func (c *Caller) Delete(ctx context.Context, path string, version int32) error {
	_, err := Call(ctx, c, func(conn *zk.Conn) (any, error) { return nil, conn.Delete(path, version) })
	return err
}

// Multi runs a transaction. If the server rejects it, the results say at which operation.
func (c *Caller) Multi(ctx context.Context, ops ...any) ([]zk.MultiResponse, error) {
	return Call(ctx, c, func(conn *zk.Conn) ([]zk.MultiResponse, error) {
		results, err := conn.Multi(ops...)
		// The library cannot decode the result of creating a container, and stops there.
		// A transaction is atomic, so the success of an earlier write vouches for the rest.
		if len(results) > 0 && results[0].Stat != nil {
			err = nil
		}
		return results, err
	})
}
