package redisstore

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A cluster finds the node for a key. Ops go to the nodes' own clients, because
// a WAIT in a cluster client's pipeline may be sent to another node than the
// write, and because one silent node must not hold up the others.
type cluster struct {
	store     *Store
	client    *redis.ClusterClient
	mapped    atomic.Bool // the client has a map of the slots, and routes without I/O
	remapping atomic.Bool
	scopes    [slots]atomic.Pointer[scope]

	mu      sync.Mutex
	nodes   map[string]*node // by address
	loading func() error     // loads the first map once for all who wait
}

// prepare makes sure that ops can be routed without I/O.
func (s *Store) prepare(ctx context.Context, deadline time.Time) error {
	if s.refusal != nil || s.cluster == nil || s.cluster.mapped.Load() {
		return cmp.Or(s.refusal, ctx.Err())
	}
	results := make(chan error, 1)
	go func() { results <- s.cluster.loadMap() }()
	result, err := driver.Await(ctx, s.unrouted, deadline, s.unrouted, results)
	return cmp.Or(err, explain(ctx, s.unrouted, result))
}

func (c *cluster) loadMap() error {
	c.mu.Lock()
	if c.loading == nil {
		c.loading = sync.OnceValue(func() error {
			_, err := c.client.MasterForKey(context.Background(), "key")
			c.mu.Lock()
			defer c.mu.Unlock()
			c.loading = nil
			c.mapped.CompareAndSwap(false, err == nil)
			return err
		})
	}
	load := c.loading
	c.mu.Unlock()
	return load()
}

// remap reloads the map of the slots in the background, unless that is under way.
func (c *cluster) remap() {
	running := c.remapping.Swap(true)
	if !running {
		go func() {
			defer c.remapping.Store(false)
			_, _ = c.store.primaries(context.Background()) // the next failure leads here again
		}()
	}
}

// primaries returns every node, by the cluster's latest map.
func (s *Store) primaries(ctx context.Context) (nodes []*node, err error) {
	if s.cluster == nil {
		return []*node{s.single}, nil
	}
	var mu sync.Mutex
	err = s.cluster.client.ForEachMaster(ctx, func(_ context.Context, client *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		nodes = append(nodes, s.cluster.nodeOf(client))
		return nil
	})
	return nodes, err
}

// nodeFor returns the node that has a Redis key.
func (s *Store) nodeFor(name string) (*node, error) {
	if s.cluster == nil {
		return s.single, nil
	}
	client, err := s.cluster.client.MasterForKey(context.Background(), name)
	if err != nil {
		return nil, classify(err)
	}
	return s.cluster.nodeOf(client), nil
}

func (c *cluster) nodeOf(client *redis.Client) *node {
	addr := client.Options().Addr
	c.mu.Lock()
	defer c.mu.Unlock()
	if n := c.nodes[addr]; n == nil || n.client != client {
		c.nodes[addr] = newNode(c.store, client)
	}
	return c.nodes[addr]
}

// known returns the nodes that have been used, whatever their roles are by now.
func (c *cluster) known() []*node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.nodes))
}

// nodeAt returns nil for an address that is not known yet.
func (c *cluster) nodeAt(addr string) *node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.nodes[addr]
}
