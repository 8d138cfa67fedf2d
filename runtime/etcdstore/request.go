package etcdstore

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/connectivity"

	"github.com/lockgen/lockgen/runtime/driver"
)

const (
	// maxTakes makes a burst of calls queue in this process, where renewals and
	// releases can pass it.
	maxTakes = 256

	// The client sends to the members in turn, even to one that hangs. So a request
	// without a reply is sent again, which takes it to another member.
	resendAfter = 300 * time.Millisecond
	maxCopies   = 4

	// Only a request that takes longer than this gets a goroutine that waits as [driver.Await] does.
	superviseAfter = 20 * time.Millisecond
)

// A request is one exchange with the cluster.
type request struct {
	deadline  time.Time // of the call's wait; zero for none
	needsSlot bool      // it asks for keys
	noResend  bool      // a second copy could do harm

	place  driver.Place
	copies atomic.Int32 // how often it has been sent
}

// resent reports whether the server may get the request more than once.
func (r *request) resent() bool { return r.copies.Load() > 1 }

type result[T any] struct {
	value T
	err   error
}

// call sends r by running work, and waits as [driver.Await] does.
func call[T any](ctx context.Context, s *Store, r *request, work func(context.Context) (T, error)) (none T, _ error) {
	if ctx.Err() != nil {
		return none, ctx.Err()
	}
	if s.client.Ctx().Err() != nil {
		return none, errClosed
	}
	running, cancel := context.WithCancel(s.base)
	defer cancel()
	replies, supervised := make(chan result[T], maxCopies), make(chan result[T], 1)
	r.place.Replies = s.monitor
	supervisor := time.AfterFunc(superviseAfter, func() {
		reply, err := driver.Await(ctx, s.monitor, r.deadline, &r.place, replies)
		supervised <- result[T]{reply.value, cmp.Or(err, reply.err)}
		cancel()
	})

	var send func()
	send = func() {
		copies := r.copies.Add(1)
		if copies < maxCopies && !r.noResend && len(s.client.Endpoints()) > 1 {
			defer time.AfterFunc(resendAfter, send).Stop()
		}
		reply := result[T]{err: running.Err()}
		if reply.err == nil {
			reply.value, reply.err = work(running)
		}
		replies <- reply
	}
	if err := s.whenReady(running, r, send); err != nil {
		replies <- result[T]{err: err}
	}

	outcome, unsupervised := supervised, supervisor.Stop()
	if unsupervised {
		outcome = replies
	}
	reply := <-outcome
	if reply.err != nil {
		return none, classify(reply.err)
	}
	s.monitor.Answered()
	return reply.value, nil
}

// whenReady calls send once r may go, or returns an error.
func (s *Store) whenReady(ctx context.Context, r *request, send func()) error {
	// The client would wait for a connection, and never say why it has none.
	conn := s.client.ActiveConnection()
	state := conn.GetState()
	for ; state == connectivity.Idle || state == connectivity.Connecting; state = conn.GetState() {
		conn.Connect()
		if !conn.WaitForStateChange(ctx, state) {
			return ctx.Err()
		}
	}
	if state == connectivity.TransientFailure {
		if err := s.monitor.Check(ctx); err != nil {
			return err
		}
	}
	if r.needsSlot {
		select {
		case s.slots <- struct{}{}:
			defer func() { <-s.slots }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	r.place.Sent(s.inFlight.Add(1) - 1)
	defer s.inFlight.Add(-1)
	send()
	return nil
}

// do runs one operation, which may be a transaction.
func (s *Store) do(ctx context.Context, r *request, op clientv3.Op) (clientv3.OpResponse, error) {
	reply, err := call(ctx, s, r, func(ctx context.Context) (clientv3.OpResponse, error) { return s.client.Do(ctx, op) })
	if errors.Is(err, rpctypes.ErrLeaseNotFound) { // somebody has revoked it
		s.forgetLeases()
	}
	return reply, err
}

// doAll runs transactions and deletions in one step, and returns a reply for each.
func (s *Store) doAll(ctx context.Context, r *request, ops []clientv3.Op) ([]clientv3.OpResponse, error) {
	switch len(ops) {
	case 0:
		return nil, nil
	case 1:
		reply, err := s.do(ctx, r, ops[0])
		return []clientv3.OpResponse{reply}, err
	}
	// Older servers check no permissions in nested transactions. Deleting a key that
	// never exists has them refuse a user who may not write under the prefix.
	reply, err := s.do(ctx, r, clientv3.OpTxn(nil, append(ops, clientv3.OpDelete(s.prefix+reservedDir)), nil))
	if err != nil {
		return nil, err
	}
	return nestedReplies(reply.Txn(), len(ops)), nil
}

// nestedReplies returns the replies to the first n operations of a transaction.
func nestedReplies(txn *clientv3.TxnResponse, n int) []clientv3.OpResponse {
	replies := make([]clientv3.OpResponse, n)
	for i, reply := range txn.Responses[:n] {
		if nested := reply.GetResponseTxn(); nested != nil {
			replies[i] = (*clientv3.TxnResponse)(nested).OpResponse()
		} else {
			replies[i] = (*clientv3.DeleteResponse)(reply.GetResponseDeleteRange()).OpResponse()
		}
	}
	return replies
}

// get reads in a transaction, because the client retries a plain read and hides its errors.
func (s *Store) get(ctx context.Context, deadline time.Time, key string, opts ...clientv3.OpOption) ([]*mvccpb.KeyValue, error) {
	reply, err := s.do(ctx, &request{deadline: deadline}, clientv3.OpTxn(nil, []clientv3.Op{clientv3.OpGet(key, opts...)}, nil))
	if err != nil {
		return nil, err
	}
	return lastRead(reply.Txn()), nil
}

// lastRead returns what the last operation of a transaction has read, if it is a read.
func lastRead(txn *clientv3.TxnResponse) []*mvccpb.KeyValue {
	return txn.Responses[len(txn.Responses)-1].GetResponseRange().GetKvs()
}

// writtenAt returns the revision of a transaction whose first operation was a put.
func writtenAt(txn *clientv3.TxnResponse) int64 {
	return txn.Responses[0].GetResponsePut().Header.Revision
}
