package deployments

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/test/redis/redistest"
	"github.com/lockgen/lockgen/test/testserver"
)

func TestUnsafeClientsAreRefused(t *testing.T) {
	t.Parallel()
	s, c := testserver.StartSentinel(t, 1, time.Minute), testserver.StartCluster(t)
	lone := &redis.Options{Addr: s.Primary.Addr}
	type wrapper struct{ redis.UniversalClient }

	for name, refused := range map[string]struct {
		client redis.UniversalClient
		reason string
	}{
		"ring":    {redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": s.Primary.Addr}}), "Ring"},
		"wrapper": {wrapper{redis.NewClient(lone)}, "wrapper"},
		"replica": {redis.NewClient(&redis.Options{Addr: s.Replicas[0].Addr}), "replica"},
		"replica through Sentinel": {
			redis.NewFailoverClient(&redis.FailoverOptions{MasterName: s.MasterName, SentinelAddrs: s.Addrs(), ReplicaOnly: true}),
			"ReplicaOnly",
		},
		"cluster client through Sentinel": {
			redis.NewFailoverClusterClient(&redis.FailoverOptions{MasterName: s.MasterName, SentinelAddrs: s.Addrs()}),
			"NewFailoverClient",
		},
		"plain client on a cluster": {redis.NewClient(&redis.Options{Addr: c.Nodes[0].Addr}), "NewClusterClient"},
		"cluster client on no cluster": {
			redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{s.Primary.Addr}}), "NewClient",
		},
	} {
		t.Run(name, func(t *testing.T) {
			defer refused.client.Close()
			p := processOn(t, redisstore.New(refused.client), time.Minute)
			_, err := p.Acquire(t.Context(), lock.Call{Key: key, Wait: patience, Lease: lock.Watchdog, Fallback: true})
			want(t, err, lock.ErrRefused, refused.reason)
		})
	}
	wantNothingLeft(t, redistest.Sentinel(s))
	wantNothingLeft(t, redistest.Cluster(c))
}

// Such a client sends what it takes for reads to replicas. Locks must not go there.
func TestClusterClientThatReadsFromReplicas(t *testing.T) {
	t.Parallel()
	c := testserver.StartCluster(t)
	c.AddReplica(t, newMigration(t, c, key).from)
	d := redistest.Cluster(c)
	plain := newProcess(t, d)
	d.Options.RouteRandomly = true
	routed := newProcess(t, d)
	wantPromptHandOver(t, plain, routed, key)
	wantPromptHandOver(t, routed, plain, key)
}

func TestClientTimeoutsDoNotMatter(t *testing.T) {
	t.Parallel()
	for name, configure := range map[string]func(*redis.UniversalOptions){
		"defaults":         func(*redis.UniversalOptions) {},
		"none":             func(o *redis.UniversalOptions) { o.ReadTimeout, o.WriteTimeout = -1, -1 },
		"no deadlines":     func(o *redis.UniversalOptions) { o.ReadTimeout, o.WriteTimeout = -2, -2 },
		"endless retries":  func(o *redis.UniversalOptions) { o.ReadTimeout, o.MaxRetries = 200*time.Millisecond, 1000 },
		"one connection":   func(o *redis.UniversalOptions) { o.PoolSize, o.PoolTimeout = 1, time.Hour },
		"contexts, RESP 2": func(o *redis.UniversalOptions) { o.ContextTimeoutEnabled, o.Protocol = true, 2 },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testserver.StartRedis(t)
			d := redistest.Lone(server)
			configure(&d.Options)
			const lease = 2 * time.Second
			p := processOn(t, redisstore.New(d.Client(t, nil)), lease)
			hold := p.hold("held")

			server.Pause(t)
			paused := time.Now()
			within := func(start time.Time, limit time.Duration) {
				t.Helper()
				if took := time.Since(start); took > limit+slack {
					t.Errorf("took %v, want at most %v", took, limit)
				}
			}
			want(t, p.try(key), lock.ErrUnavailable)
			within(paused, slack+driver.DeadlineGrace)

			start := time.Now()
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			defer cancel()
			want(t, p.Do(ctx, key, nil), context.DeadlineExceeded)
			within(start, 0)

			<-hold.Context().Done()
			within(paused, lease)
			want(t, release(hold), lock.ErrLost)

			server.Resume(t)
			must(t, release(p.hold(key)))
			wantNothingLeft(t, d)
		})
	}
}
