package etcdstore

import (
	"context"
	"errors"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lockgen/lockgen/runtime/driver"
)

const (
	// waiterLease is how long a dead waiter keeps its place, whatever lease it asked for.
	waiterLease = 3 * time.Second

	// A watch can hang in silence, so the first waiter also reads the queue this
	// often, the second half as often, and so on.
	pollEvery = time.Second
	maxPoll   = 30 * time.Second

	rewatchAfter = 250 * time.Millisecond
)

var errRejoin = errors.New("the waiter has to write its entry again")

// wait queues for a key that was busy. After [driver.ErrBusy], c may still be in the queue.
func (c *claim) wait(ctx context.Context) (driver.Grant, error) {
	for !c.req.Expired(time.Now()) {
		err := c.awaitTurn(ctx)
		if errors.Is(err, errRejoin) {
			continue
		}
		if err != nil {
			return driver.Grant{}, err
		}
		if grant, err := c.take(ctx); !errors.Is(err, driver.ErrBusy) {
			return grant, err
		}
	}
	return driver.Grant{}, driver.ErrBusy
}

// awaitTurn joins the queue, or keeps the place that c has, and returns when c's turn has come.
func (c *claim) awaitTurn(ctx context.Context) error {
	s := c.store
	waiting, stop := context.WithCancel(s.base)
	defer stop()
	deletions := s.watchDeletions(waiting, c.dir)
	alive, err := c.join(ctx, waiting)
	if err != nil {
		return err
	}

	poll := time.NewTimer(c.untilPoll())
	defer poll.Stop()
	for c.position() > 0 {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case _, ok := <-alive:
			if !ok {
				return errRejoin
			}
			continue
		case reply := <-deletions:
			for _, event := range reply.Events {
				c.queue = slices.DeleteFunc(c.queue, func(e entry) bool { return string(e.Key) == string(event.Kv.Key) })
			}
			if len(reply.Events) > 0 {
				continue
			}
			// The watch has just begun or ended, and may have missed a deletion.
		case <-poll.C:
		}
		kvs, err := s.get(ctx, c.req.Deadline, c.dir, clientv3.WithPrefix())
		if err != nil {
			return driver.Interrupted(err)
		}
		if err := c.noteQueue(kvs); err != nil {
			return err
		}
		if c.position() != 0 && c.req.Expired(time.Now()) {
			return driver.ErrBusy
		}
		poll.Reset(c.untilPoll())
	}
	if c.position() < 0 {
		return errRejoin
	}
	return nil
}

// join puts c's entry on a short lease, which the client keeps alive until waiting
// ends. The channel is closed if the client fails to.
func (c *claim) join(ctx, waiting context.Context) (<-chan *clientv3.LeaseKeepAliveResponse, error) {
	s := c.store
	kind := leaseKind{seconds: int64(waiterLease / time.Second), keptAlive: true}
	lease, _, err := s.lease(ctx, c.req.Deadline, kind, waiterLease-time.Second)
	if err != nil {
		return nil, err
	}
	op, _ := c.put(lease, true)
	replies, err := s.write(ctx, []*claim{c}, []clientv3.Op{op}, nil, nil)
	if err != nil {
		return nil, err
	}
	if err := c.noteReply(replies[0].Txn()); err != nil {
		return nil, err
	}
	if !replies[0].Txn().Succeeded {
		return nil, errRejoin
	}
	return s.client.KeepAlive(waiting, lease)
}

func (c *claim) untilPoll() time.Duration {
	pause := min(time.Duration(c.position())*pollEvery, maxPoll)
	if c.req.Deadline.IsZero() {
		return pause
	}
	return min(pause, time.Until(c.req.Deadline))
}

// watchDeletions watches dir until ctx ends, and starts again if a compaction or the
// loss of the leader ends the watch. Each watch starts at the present: etcd serves one
// that starts in the past only every 100 ms.
func (s *Store) watchDeletions(ctx context.Context, dir string) <-chan *clientv3.WatchResponse {
	replies := make(chan *clientv3.WatchResponse)
	go func() {
		for ctx.Err() == nil {
			for reply := range s.client.Watch(ctx, dir, clientv3.WithPrefix(), clientv3.WithFilterPut(), clientv3.WithCreatedNotify()) {
				select {
				case replies <- &reply:
				case <-ctx.Done():
				}
			}
			_ = driver.Sleep(ctx, rewatchAfter) // the loop looks at ctx
		}
	}()
	return replies
}
