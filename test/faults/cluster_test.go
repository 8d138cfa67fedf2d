//go:build unix

package faults_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/lockgen/lockgen/test/faults/workload"
	"github.com/lockgen/lockgen/test/redis/redistest"
	"github.com/lockgen/lockgen/test/testserver"
)

// A cluster is three shards of three servers.
type cluster struct {
	t      *testing.T
	nodes  []redisNode
	shards []shard
}

func startCluster(t *testing.T) deployment {
	servers := testserver.StartCluster(t, testserver.RedisVolatile(), testserver.RedisConfig(
		"cluster-node-timeout 2500", "cluster-replica-validity-factor 0", "cluster-allow-replica-migration no",
		"repl-ping-replica-period 1"))
	c, described := &cluster{t: t}, redistest.Cluster(servers)
	described.Nodes = nil
	for _, primary := range servers.Nodes {
		members := []*testserver.Redis{primary, servers.AddReplica(t, primary), servers.AddReplica(t, primary)}
		described.Nodes = append(described.Nodes, members...)
		s := shard{t, nodesOf(t, members...), c.agreed}
		c.nodes, c.shards = append(c.nodes, s.nodes...), append(c.shards, s)
	}
	handOver := func(s shard, _ redisNode, replicas []redisNode, random *rand.Rand) error {
		must(t, pick(random, replicas).admin.ClusterFailover(t.Context()).Err())
		return s.awaitPromotion(replicas)
	}

	d := redisDeployment(t, described)
	d.faults = slices.Concat(d.faults, failoverFaults(c.shards...), []fault[*campaign]{
		{"force a failover", outage, shardFault(handOver).onOneOf(c.shards)},
		{"migrate a contended slot", reachable, c.migrate},
	})
	return d
}

// agreed fails unless every node sees all others, and primary as one.
func (c *cluster) agreed(primary redisNode) error {
	for _, node := range c.nodes {
		view := node.admin.ClusterNodes(c.t.Context()).Val()
		_, line, _ := strings.Cut(view, primary.Addr+"@")
		line, _, _ = strings.Cut(line, "\n")
		if strings.Count(view, "slave") != 6 || strings.Contains(view, "fail") || !strings.Contains(line, "master") ||
			!strings.Contains(node.admin.ClusterInfo(c.t.Context()).Val(), "cluster_state:ok") {
			return fmt.Errorf("%s sees:\n%s", node.Addr, view)
		}
	}
	return nil
}

// migrate moves a slot to the next shard as redis-cli does, but a key at a time.
func (c *cluster) migrate(_ *campaign, random *rand.Rand) error {
	ctx, key := c.t.Context(), "lock:"+workload.ContendedKey(random)
	var primaries []redisNode
	for _, s := range c.shards {
		primary, _ := s.awaitHealthy()
		primaries = append(primaries, primary)
	}
	owner := slices.IndexFunc(primaries, func(n redisNode) bool { return n.admin.Exists(ctx, key).Err() == nil })
	if owner < 0 {
		return fmt.Errorf("no primary serves %s", key)
	}
	from, to := primaries[owner], primaries[(owner+1)%len(primaries)]
	slot, toID := int(from.admin.ClusterKeySlot(ctx, key).Val()), to.admin.ClusterMyID(ctx).Val()

	err := errors.Join(
		to.admin.Do(ctx, "CLUSTER", "SETSLOT", slot, "IMPORTING", from.admin.ClusterMyID(ctx).Val()).Err(),
		from.admin.Do(ctx, "CLUSTER", "SETSLOT", slot, "MIGRATING", toID).Err())
	for err == nil {
		var keys []string
		if keys, err = from.admin.ClusterGetKeysInSlot(ctx, slot, 1).Result(); len(keys) == 0 {
			break
		}
		err = eventually(waitLimit, func() error { // a starved cluster may be down for a moment
			return from.admin.Do(ctx, "MIGRATE", "127.0.0.1", to.Port, keys[0], 0, waitLimit.Milliseconds()).Err()
		})
	}
	for _, node := range append([]redisNode{to, from}, primaries...) {
		err = errors.Join(err, node.admin.Do(ctx, "CLUSTER", "SETSLOT", slot, "NODE", toID).Err())
	}
	return err
}
