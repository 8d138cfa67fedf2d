//go:build unix

package faults_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/test/redis/redistest"
	"github.com/lockgen/lockgen/test/testserver"
)

func startSentinel(t *testing.T) deployment {
	d, _ := underSentinel(t, testserver.StartSentinel(t, 2, time.Second, testserver.RedisVolatile()))
	return d
}

// startOneReplica has the faults in which a primary goes on alone.
func startOneReplica(t *testing.T) deployment {
	d, s := underSentinel(t, testserver.StartSentinel(t, 1, 2*time.Second))
	loseReplica := func(s shard, _ redisNode, replicas []redisNode, _ *rand.Rand) error {
		crash(t, replicas[0].Server, 10*time.Second)
		return nil
	}
	restart := func(_ shard, primary redisNode, _ []redisNode, _ *rand.Rand) error {
		crash(t, primary.Server, 0)
		return nil
	}
	d.faults = append(d.faults,
		fault[*campaign]{"lose the replica until the primary goes on alone", reachable, shardFault(loseReplica).onOneOf([]shard{s})},
		fault[*campaign]{"restart a primary before it is replaced", outage, shardFault(restart).onOneOf([]shard{s})})
	return d
}

func underSentinel(t *testing.T, servers *testserver.Sentinel) (deployment, shard) {
	var sentinels []*redis.SentinelClient
	for _, addr := range servers.Addrs() {
		sentinel := redis.NewSentinelClient(&redis.Options{Addr: addr})
		t.Cleanup(func() { _ = sentinel.Close() })
		sentinels = append(sentinels, sentinel)
	}
	s := shard{t, nodesOf(t, servers.Nodes()...), func(primary redisNode) error {
		for _, sentinel := range sentinels {
			view := sentinel.Master(t.Context(), servers.MasterName).Val()
			if view["port"] != strconv.Itoa(primary.Port) || view["flags"] != "master" {
				return fmt.Errorf("the primary is %s, and a sentinel sees %v", primary.Addr, view)
			}
			for _, replica := range sentinel.Replicas(t.Context(), servers.MasterName).Val() {
				if replica["flags"] != "slave" || replica["master-link-status"] != "ok" {
					return fmt.Errorf("a sentinel sees the replica %v", replica)
				}
			}
		}
		return nil
	}}
	forceFailover := func(s shard, _ redisNode, replicas []redisNode, random *rand.Rand) error {
		sentinel := pick(random, sentinels)
		must(t, eventually(waitLimit, func() error { return sentinel.Failover(t.Context(), servers.MasterName).Err() }))
		return s.awaitPromotion(replicas)
	}

	d := redisDeployment(t, redistest.Sentinel(servers))
	d.faults = slices.Concat(d.faults, failoverFaults(s), []fault[*campaign]{
		{"force a failover", outage, shardFault(forceFailover).onOneOf([]shard{s})},
		{"freeze a sentinel", reachable, func(_ *campaign, random *rand.Rand) error {
			// After 2 s a sentinel distrusts its clock, and does nothing for half a minute.
			freeze(t, pick(random, servers.Sentinels).Server, briefly.draw(random))
			return nil
		}},
	})
	return d, s
}
