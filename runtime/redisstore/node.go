package redisstore

import (
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A node is one primary: the server, whichever one Sentinel names, or a shard.
type node struct {
	store    *Store
	client   *redis.Client
	own      ownConnections
	monitor  *driver.Monitor
	calls    batcher
	renewals batcher // separate, so that many renewals hold up no call
	listener listener
	quorum   quorum
	health   health
	sweeping atomic.Bool

	sentinelDials sentinelDials

	info      atomic.Pointer[serverInfo]
	infoStale atomic.Bool // the node may be another by now
	infoMu    sync.Mutex  // for replacing info
}

func newNode(s *Store, client *redis.Client) *node {
	n := &node{store: s, client: client}
	for _, q := range []*batcher{&n.calls, &n.renewals} {
		q.node, q.run = n, q.send
	}
	n.monitor, n.listener.node, n.quorum.node = driver.NewMonitor(n.ping), n, n
	n.info.Store(&serverInfo{scripts: commonScripts, incarnation: new(incarnation)})
	n.infoStale.Store(true)
	return n
}

func (n *node) batcherFor(o *op) *batcher {
	if o.verb.renews() {
		return &n.renewals
	}
	return &n.calls
}
