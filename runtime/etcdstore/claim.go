package etcdstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lockgen/lockgen/runtime/driver"
)

// tokensPerRevision leaves room for the tokens of local hand-offs. A writer's token
// is this multiple of the revision that created its entry.
const tokensPerRevision = 100

// names recycles the names of entries that no late request can write or delete. etcd's index
// keeps deleted keys until it is compacted, so new names would slow every read of a queue.
var names = sync.Pool{New: func() any {
	name := fmt.Sprintf("%016x%016x", rand.Uint64(), rand.Uint64())
	return &name
}}

// A claim has at most one entry in its key's queue.
type claim struct {
	store *Store
	req   driver.Request
	dir   string

	name    string // of the entry; empty before the first request and after the removal
	path    string
	queue   queue // as last seen
	created int64 // the revision that created the entry; zero for no entry

	// modified is the revision of the entry's last known write. Every write depends
	// on it, so that one which arrives late cannot put the entry on an older lease.
	modified atomic.Int64

	removals int  // requests that were sent to remove the entry
	inDoubt  bool // a request to write the entry may still arrive
	granted  bool
}

// Acquire implements [driver.Claim].
func (c *claim) Acquire(ctx context.Context) (driver.Grant, error) {
	grant, err := c.take(ctx)
	if errors.Is(err, driver.ErrBusy) {
		grant, err = c.wait(ctx)
	}
	if errors.Is(err, driver.ErrBusy) {
		if err := c.store.withdraw(ctx, []*claim{c}); err != nil {
			return grant, err
		}
	}
	return grant, err
}

// Release implements [driver.Claim].
func (c *claim) Release(ctx context.Context) error {
	return c.store.remove(ctx, new(request), []*claim{c}, nil)[0]
}

// take tries for the key without waiting. If that is busy, c may be in its queue.
func (c *claim) take(ctx context.Context) (driver.Grant, error) {
	grants, err := c.store.take(ctx, []*claim{c}, nil)
	if err != nil || !c.granted {
		return driver.Grant{}, cmp.Or(err, driver.ErrBusy)
	}
	return grants[0], nil
}

// put returns a transaction that writes c's entry and reads the queue, and its
// conditions. Unless it is to wait, a writer gets an entry only in an empty queue.
func (c *claim) put(lease clientv3.LeaseID, toWait bool) (clientv3.Op, []clientv3.Cmp) {
	if c.name == "" {
		c.name = *names.Get().(*string)
		c.path, c.created = c.dir+c.name, 0
		c.modified.Store(0)
	}
	write := clientv3.OpPut(c.path, labelFor(&c.req), clientv3.WithLease(lease))
	read := clientv3.OpGet(c.dir, clientv3.WithPrefix())
	conditions, then := []clientv3.Cmp{c.isUnchanged()}, []clientv3.Op{write, read}
	if c.created == 0 {
		if c.req.Mode == driver.Write && !toWait {
			conditions[0], then = absent(c.dir).WithPrefix(), then[:1]
		}
		conditions = append(conditions, absent(c.withdrawalMark()))
	}
	return clientv3.OpTxn(conditions, then, []clientv3.Op{read}), conditions
}

// noteReply notes the outcome of the transaction from [claim.put].
func (c *claim) noteReply(txn *clientv3.TxnResponse) error {
	if txn.Succeeded && len(txn.Responses) == 1 { // the queue was empty
		c.queue, c.created = queue{{KeyValue: &mvccpb.KeyValue{Key: []byte(c.path)}}}, writtenAt(txn)
		c.modified.Store(c.created)
		return nil
	}
	return c.noteQueue(lastRead(txn))
}

func (c *claim) isUnchanged() clientv3.Cmp {
	return clientv3.Compare(clientv3.ModRevision(c.path), "=", c.modified.Load())
}

func absent(key string) clientv3.Cmp { return createdAt(key, 0) }

func createdAt(key string, revision int64) clientv3.Cmp {
	return clientv3.Compare(clientv3.CreateRevision(key), "=", revision)
}

// withdrawalMark is a key that keeps a late request from creating c's entry.
func (c *claim) withdrawalMark() string { return c.store.prefix + withdrawnDir + c.name }

// noteQueue notes the state of the queue.
func (c *claim) noteQueue(kvs []*mvccpb.KeyValue) error {
	c.queue, c.created = queueOf(kvs), 0
	c.modified.Store(0)
	if i := c.queue.index(c.path); i >= 0 {
		c.created = c.queue[i].CreateRevision
		c.modified.Store(c.queue[i].ModRevision)
	}
	if i := slices.IndexFunc(c.queue, entry.isForeign); i >= 0 {
		return driver.Refuse("etcdstore: %q is not a lock, since it has no lease: give the store a prefix of its own with WithPrefix", c.queue[i].Key)
	}
	return nil
}

// position is 0 if c's turn has come, 1 if it is the first to wait, and so on. It
// is -1 if c is not in the queue.
func (c *claim) position() int {
	i := c.queue.index(c.path)
	if i < 0 {
		return -1
	}
	return max(i+1-c.queue.holders(), 0)
}
