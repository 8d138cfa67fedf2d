// Package redistest joins the Redis servers of package testserver to the
// conformance suite. Its folder deployments tests the store on them.
package redistest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/runtime/storetest"
	"github.com/lockgen/lockgen/test/testserver"
)

// Dial makes a client's connections. Nil is the client's own way.
type Dial = func(ctx context.Context, network, addr string) (net.Conn, error)

// A Deployment is some servers and the way that a service reaches them.
type Deployment struct {
	Nodes   []*testserver.Redis // those that keep keys
	Options redis.UniversalOptions

	Misconfigured []storetest.Misconfiguration // for the suite
}

// Lone describes a server without Sentinel or a cluster.
func Lone(server *testserver.Redis) Deployment {
	return Deployment{Nodes: []*testserver.Redis{server}, Options: redis.UniversalOptions{Addrs: []string{server.Addr}}}
}

// Sentinel describes a primary that is found through its sentinels.
func Sentinel(s *testserver.Sentinel) Deployment {
	return Deployment{Nodes: s.Nodes(), Options: redis.UniversalOptions{Addrs: s.Addrs(), MasterName: s.MasterName}}
}

// Cluster describes a Redis Cluster.
func Cluster(c *testserver.Cluster) Deployment {
	return Deployment{Nodes: c.Nodes, Options: redis.UniversalOptions{Addrs: c.Addrs()}}
}

// Client returns a new client, which is closed when the test ends.
func (d Deployment) Client(tb testing.TB, dial Dial) redis.UniversalClient {
	options := d.Options
	options.Addrs, options.Dialer = slices.Clone(options.Addrs), dial
	client := redis.NewUniversalClient(&options)
	tb.Cleanup(func() { _ = client.Close() })
	return client
}

// Harness gives each case of the suite a prefix of its own, below "lock:".
func (d Deployment) Harness(options ...redisstore.Option) storetest.Harness {
	return storetest.Harness{NewBackend: func(t *testing.T) storetest.Backend {
		prefix := "lock:" + rand.Text()[:8] + ":"
		options := append(slices.Clone(options), redisstore.WithPrefix(prefix))
		var clients sync.Map // by store
		return storetest.Backend{
			Open: func(t *testing.T, c storetest.Client) driver.Store {
				client := d.Client(t, d.sparingSentinels(c.Dial))
				store := redisstore.New(client, options...)
				clients.Store(store, client)
				return store
			},
			FillPool: func(t *testing.T, store driver.Store) func() {
				client, _ := clients.Load(store)
				return FillPool(t, client.(redis.UniversalClient))
			},
			Misconfigured: d.Misconfigured,
			Leftovers:     func(ctx context.Context) ([]string, error) { return d.Leftovers(ctx, prefix) },
			PlantForeign:  func(t *testing.T, key string) func() error { return d.plantString(t, prefix+key) },
		}
	}}
}

// sparingSentinels keeps the suite's faults from the sentinels. A client that cannot reach
// them cannot find out that the primary is down, which the suite expects of a silent link.
func (d Deployment) sparingSentinels(dial Dial) Dial {
	if d.Options.MasterName == "" {
		return dial
	}
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		if slices.Contains(d.Options.Addrs, addr) {
			return new(net.Dialer).DialContext(ctx, network, addr)
		}
		return dial(ctx, network, addr)
	}
}

// FillPool takes every connection of a client, as an application's blocking
// commands would, until the function that it returns is called.
func FillPool(t *testing.T, client redis.UniversalClient) (empty func()) {
	var mu sync.Mutex
	var taken []*redis.Conn
	fill := func(ctx context.Context, node *redis.Client) (err error) {
		mu.Lock()
		defer mu.Unlock()
		for range node.Options().PoolSize {
			conn := node.WithTimeout(time.Minute).Conn() // a Conn writes to the options of its client
			taken, err = append(taken, conn), errors.Join(err, conn.Ping(ctx).Err())
		}
		return err
	}
	var err error
	if cluster, ok := client.(*redis.ClusterClient); ok {
		err = cluster.ForEachMaster(t.Context(), fill)
	} else {
		err = fill(t.Context(), client.(*redis.Client))
	}
	if err != nil {
		t.Fatal(err)
	}
	return func() {
		for _, conn := range taken {
			_ = conn.Close()
		}
	}
}

// Leftovers lists the keys under prefix on every node, but for those that belong to
// no lock. Of the entries that stand for evicted keys it lists those that still count.
func (d Deployment) Leftovers(ctx context.Context, prefix string) (left []string, err error) {
	for _, node := range d.Nodes {
		client := redis.NewClient(&redis.Options{Addr: node.Addr})
		keys, err := client.Keys(ctx, prefix+"*").Result()
		for _, key := range keys {
			if !shared.MatchString(key) {
				left = append(left, key)
			} else if strings.HasSuffix(key, "ends") {
				now := strconv.FormatInt(time.Now().UnixMilli(), 10)
				left = append(left, client.ZRangeArgs(ctx, redis.ZRangeArgs{Key: key, Start: now, Stop: "+inf", ByScore: true}).Val()...)
			}
		}
		if err := errors.Join(err, client.Close()); err != nil {
			return nil, err
		}
	}
	return left, nil
}

var shared = regexp.MustCompile(`~lockgen1:(\{\d+\})?(fence|primary|ends|holders|expiries|epoch:.*|record:.*)$`)

func (d Deployment) plantString(t *testing.T, name string) (untouched func() error) {
	const value, ttl = "a cached page", time.Hour
	d.Options.Username, d.Options.Password = "", "" // as another application
	client := d.Client(t, nil)
	if err := client.Set(t.Context(), name, value, ttl).Err(); err != nil {
		t.Fatal(err)
	}
	return func() error {
		got, left := client.Get(t.Context(), name), client.TTL(t.Context(), name)
		if got.Val() != value || left.Val() < ttl-10*time.Minute {
			return fmt.Errorf("%v; %v", got, left)
		}
		return nil
	}
}
