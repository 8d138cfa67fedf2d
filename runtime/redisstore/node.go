package redisstore

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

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
	renewals batcher // apart, so that a large round of them holds up no call
	listener listener
	witness  witness
	watch    watch
	sweeping atomic.Bool

	firstPing func() time.Time

	info      atomic.Pointer[serverInfo]
	infoStale atomic.Bool // the node may be another by now
	infoMu    sync.Mutex  // for replacing info
}

func newNode(s *Store, client *redis.Client) *node {
	n := &node{store: s, client: client, firstPing: sync.OnceValue(time.Now)}
	for _, q := range []*batcher{&n.calls, &n.renewals} {
		q.node, q.run = n, q.send
	}
	n.monitor, n.listener.node, n.witness.node = driver.NewMonitor(n.ping), n, n
	n.info.Store(&serverInfo{scripts: commonScripts, tenure: new(tenure)})
	n.infoStale.Store(true)
	return n
}

func (n *node) batcherFor(o *op) *batcher {
	if o.verb.renews() {
		return &n.renewals
	}
	return &n.calls
}

// ping asks about a key, since a cluster that is down still answers PING.
func (n *node) ping(ctx context.Context) error {
	// The first dial through sentinels takes a dozen round trips. If they are far,
	// the monitor would take that for an outage.
	limited, cancel := ctx, func() {}
	if n.client.Options().Addr == "FailoverClient" && n.monitor.Progress() == 0 && time.Since(n.firstPing()) < driver.MaxReplyTimeout {
		limited, cancel = context.WithTimeout(ctx, 1500*time.Millisecond)
	}
	defer cancel()
	result, err := driver.Call(limited, func() (error, error) {
		return n.onOwnConnection(ctx, func(conn *ownConnection) error { return conn.Exists(ctx, n.store.scope.fence).Err() }), nil
	})
	if err != nil {
		return errors.New("it is too early to tell whether the sentinels are down or far away")
	}
	return pingResult(result)
}

// pingResult puts an error in the terms of [driver.NewMonitor].
func pingResult(err error) error {
	switch kind, _ := redirection(err); {
	case err == nil, kind != "":
		return nil
	case !errors.As(err, new(redis.Error)), servesNobody.MatchString(err.Error()):
		return driver.Down(err)
	}
	return classify(err)
}
