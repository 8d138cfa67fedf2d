package redisstore

import (
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A timedClient shares the pool and the hooks of a node's client, but has a
// timeout of its own, and never sends a command twice. If go-redis repeated a
// release, the second would find nothing, and the store would report a lost lock.
type timedClient struct {
	client *redis.Client
	ctx    context.Context
	cancel context.CancelFunc // unused: the context is left to expire
	made   time.Time
}

// get returns a client and a context with the timeout. Calls that are close in time share them.
func (t *timedClient) get(client *redis.Client, timeout time.Duration, now time.Time) timedClient {
	const reuseFor = 50 * time.Millisecond
	if now.Sub(t.made) > reuseFor {
		t.client, t.made = client.WithTimeout(timeout), now
		// WithTimeout has copied the options. The context's deadline also limits the wait
		// for a connection, and holds after a maintenance notice has raised the timeout.
		options := t.client.Options()
		options.MaxRetries, options.ContextTimeoutEnabled = 0, true
		t.ctx, t.cancel = context.WithTimeout(context.Background(), timeout+reuseFor)
	}
	return *t
}

const (
	maxOwnConnections = 2 * maxSenders // for batches
	ownConnectionIdle = time.Second
)

// ownConnections lead to a node past its client's pool, which the application may
// have filled. Each is a client of its own, and is closed soon after its last use.
type ownConnections struct {
	batches atomic.Int32 // under way on them

	mu   sync.Mutex
	idle []*ownConnection
}

type ownConnection struct {
	*redis.Client
	remote net.Addr
	dialed time.Time
	closer *time.Timer
}

// onFreeConnection calls use with the shared client, unless its pool is exhausted.
func (n *node) onFreeConnection(shared timedClient, use func(context.Context, *redis.Client) error) {
	used := false
	if pool := n.client.PoolStats(); pool.IdleConns == 0 && int(pool.TotalConns) >= n.client.Options().PoolSize {
		underWay := n.own.batches.Add(1)
		if underWay <= maxOwnConnections {
			_ = n.onOwnConnection(shared.ctx, func(conn *ownConnection) error { // use keeps its own error
				used = true
				return use(shared.ctx, conn.Client)
			})
		}
		n.own.batches.Add(-1)
	}
	if !used {
		_ = use(shared.ctx, shared.client)
	}
}

// onOwnConnection calls use with a connection that nothing else holds up.
func (n *node) onOwnConnection(ctx context.Context, use func(*ownConnection) error) (err error) {
	own, conn := &n.own, (*ownConnection)(nil)
	own.mu.Lock()
	if last := len(own.idle) - 1; last >= 0 {
		conn, own.idle = own.idle[last], own.idle[:last]
		conn.closer.Stop()
	}
	own.mu.Unlock()
	if conn == nil {
		conn, err = connect(ctx, n.client)
		if err != nil {
			return err
		}
	}

	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err = use(conn)
	open := stop()
	if err != nil || !open {
		_ = conn.Close() // it may lead to a former primary
		return err
	}
	own.mu.Lock()
	defer own.mu.Unlock()
	own.idle = append(own.idle, conn)
	conn.closer = time.AfterFunc(ownConnectionIdle, func() {
		own.mu.Lock()
		defer own.mu.Unlock()
		if i := slices.Index(own.idle, conn); i >= 0 {
			own.idle = slices.Delete(own.idle, i, i+1)
			_ = conn.Close()
		}
	})
	return nil
}

// connect returns a client like shared, with one connection. It dials by itself, since
// go-redis would try several times before it reports a dial error.
func connect(ctx context.Context, shared *redis.Client) (*ownConnection, error) {
	options := shared.WithTimeout(driver.MaxReplyTimeout).Options() // a copy
	dial, dialed := options.Dialer, make(chan net.Conn, 1)
	conn, err := dial(ctx, options.Network, options.Addr)
	if err != nil {
		return nil, err
	}
	dialed <- conn
	time.AfterFunc(ownConnectionIdle, func() {
		select {
		case conn := <-dialed: // the client has not come for it
			_ = conn.Close()
		default:
		}
	})
	options.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		select {
		case conn := <-dialed:
			return conn, nil
		default:
			return dial(ctx, network, addr)
		}
	}
	options.Protocol = 2 // without pushed messages, and so without a cache or maintenance notices
	options.PoolSize, options.MinIdleConns, options.Limiter, options.MaxRetries = 1, 0, nil, -1
	options.ContextTimeoutEnabled = true
	return &ownConnection{Client: redis.NewClient(options), remote: conn.RemoteAddr(), dialed: time.Now()}, nil
}
