package testserver

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"testing"
	"time"
)

// Replicated is a Redis primary with its replicas, in the roles they began with.
type Replicated struct {
	Primary  *Redis
	Replicas []*Redis
}

// StartReplicated starts a primary and replicas, and returns once each replica
// has acknowledged a write.
func StartReplicated(tb testing.TB, replicas int, options ...RedisOption) *Replicated {
	tb.Helper()
	r := &Replicated{Primary: StartRedis(tb, options...)}
	for range replicas {
		o := applyRedisOptions(options)
		o.config = append(o.config, fmt.Sprintf("replicaof %s %d", host, r.Primary.Port))
		r.Replicas = append(r.Replicas, startRedis(tb, o))
	}
	r.Primary.AwaitReplicas(tb, replicas)
	return r
}

// Nodes lists the primary and the replicas.
func (r *Replicated) Nodes() []*Redis { return append([]*Redis{r.Primary}, r.Replicas...) }

// AwaitReplicas waits until n replicas of this server acknowledge a write. Until
// then a new replica has the offset 0, like one that is still loading.
func (r *Redis) AwaitReplicas(tb testing.TB, n int) {
	tb.Helper()
	client := r.newClient()
	defer client.Close()
	check(tb, poll(func() error {
		ctx := context.Background()
		conn := client.Conn()
		defer conn.Close()
		// A cluster's node refuses a key outside its slots, so each try has another key.
		// PUBLISH needs no key, but a cluster does not replicate it.
		key := "testserver:" + rand.Text()
		if err := errors.Join(conn.Set(ctx, key, "", time.Minute).Err(), conn.Del(ctx, key).Err()); err != nil {
			return err
		}
		acks, err := conn.Wait(ctx, n, 100*time.Millisecond).Result()
		if err == nil && int(acks) < n {
			err = fmt.Errorf("%d of %d replicas of %s answer", acks, n, r.Addr)
		}
		return err
	}))
}

// Sentinel is a primary and replicas under the watch of three sentinels.
type Sentinel struct {
	*Replicated
	MasterName string
	Sentinels  []*Redis
}

// StartSentinel starts a primary, its replicas and three sentinels, which fail
// over after downAfter of silence. The options apply to the primary and replicas.
func StartSentinel(tb testing.TB, replicas int, downAfter time.Duration, options ...RedisOption) *Sentinel {
	tb.Helper()
	s := &Sentinel{Replicated: StartReplicated(tb, replicas, options...), MasterName: "locks"}
	for range 3 {
		sentinel := startRedis(tb, redisOptions{
			program:  applyRedisOptions(options).program,
			sentinel: true,
			config: []string{
				fmt.Sprintf("sentinel monitor %s %s %d 2", s.MasterName, host, s.Primary.Port),
				fmt.Sprintf("sentinel down-after-milliseconds %s %d", s.MasterName, downAfter.Milliseconds()),
				fmt.Sprintf("sentinel failover-timeout %s 3000", s.MasterName),
				fmt.Sprintf("sentinel parallel-syncs %s %d", s.MasterName, max(replicas, 1)),
			},
		})
		// By default sentinels poll every 1 to 10 s, and a failover takes several polls.
		// With a shorter publish-period they undo a promotion before they hear of it.
		// Redis 6 has no such command, and is only slower.
		_ = sentinel.Client(tb).Do(context.Background(), "SENTINEL", "DEBUG", "info-period", 200, "publish-period", 1000, "ping-period", 200).Err()
		s.Sentinels = append(s.Sentinels, sentinel)
	}
	for _, sentinel := range s.Sentinels {
		sentinel.await(tb, []any{"INFO", "sentinel"}, fmt.Sprintf("slaves=%d,sentinels=3", replicas))
	}
	return s
}

// Addrs lists the addresses of the sentinels.
func (s *Sentinel) Addrs() []string { return redisAddrs(s.Sentinels) }

func redisAddrs(servers []*Redis) (addrs []string) {
	for _, server := range servers {
		addrs = append(addrs, server.Addr)
	}
	return addrs
}
