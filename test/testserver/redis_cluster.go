package testserver

import (
	"context"
	"fmt"
	"testing"
)

// Cluster is a Redis Cluster.
type Cluster struct {
	Nodes []*Redis // the three that began as primaries

	options []RedisOption
}

// StartCluster starts three primaries that share the slots evenly, in order.
func StartCluster(tb testing.TB, options ...RedisOption) *Cluster {
	tb.Helper()
	const nodes, slots = 3, 16384
	ctx := context.Background()
	// A long timeout keeps an overloaded machine from failing the cluster.
	options = append([]RedisOption{RedisConfig("cluster-enabled yes", "cluster-node-timeout 60000")}, options...)

	c := &Cluster{options: options}
	for i := range nodes {
		node := StartRedis(tb, options...)
		client := node.Client(tb)
		check(tb, client.ClusterAddSlotsRange(ctx, i*slots/nodes, (i+1)*slots/nodes-1).Err())
		check(tb, client.Do(ctx, "CLUSTER", "SET-CONFIG-EPOCH", i+1).Err())
		for _, other := range c.Nodes {
			check(tb, client.ClusterMeet(ctx, host, fmt.Sprint(other.Port)).Err())
		}
		c.Nodes = append(c.Nodes, node)
	}
	for _, node := range c.Nodes {
		node.await(tb, []any{"CLUSTER", "INFO"}, "cluster_state:ok", fmt.Sprint("cluster_size:", nodes))
	}
	return c
}

// AddReplica starts a replica of primary, and returns once it is in step and
// every node knows it.
func (c *Cluster) AddReplica(tb testing.TB, primary *Redis) *Redis {
	tb.Helper()
	ctx := context.Background()
	id, err := primary.Client(tb).Do(ctx, "CLUSTER", "MYID").Text()
	check(tb, err)
	replica := StartRedis(tb, c.options...)
	client := replica.Client(tb)
	for _, node := range c.Nodes {
		check(tb, client.ClusterMeet(ctx, host, fmt.Sprint(node.Port)).Err())
	}
	replica.await(tb, []any{"CLUSTER", "REPLICATE", id}, "OK")
	primary.AwaitReplicas(tb, 1)
	for _, node := range c.Nodes {
		node.await(tb, []any{"CLUSTER", "REPLICAS", id}, replica.Addr)
	}
	return replica
}

// Addrs lists the addresses of the nodes.
func (c *Cluster) Addrs() []string { return redisAddrs(c.Nodes) }
