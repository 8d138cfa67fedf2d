//go:build unix

package faults_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/test/faults/workload"
	"github.com/lockgen/lockgen/test/redis/redistest"
	"github.com/lockgen/lockgen/test/testserver"
)

// A redisNode is a server with the campaign's own connection to it.
type redisNode struct {
	*testserver.Redis
	admin *redis.Client
}

func nodesOf(t *testing.T, servers ...*testserver.Redis) (nodes []redisNode) {
	for _, server := range servers {
		nodes = append(nodes, redisNode{server, server.Client(t)})
	}
	return nodes
}

// redisDeployment has the faults that every kind of Redis gets.
func redisDeployment(t *testing.T, d redistest.Deployment) deployment {
	nodes := nodesOf(t, d.Nodes...)
	onEveryNode := func(command ...any) func(*campaign, *rand.Rand) error {
		return func(*campaign, *rand.Rand) (err error) {
			for _, node := range nodes {
				err = errors.Join(err, node.admin.Do(t.Context(), command...).Err())
			}
			return err
		}
	}
	return deployment{
		target: workload.Target{Redis: d.Options.Addrs, MasterName: d.Options.MasterName},
		faults: []fault[*campaign]{
			{"flush the scripts", reachable, onEveryNode("SCRIPT", "FLUSH")},
			{"drop the subscriptions", reachable, onEveryNode("CLIENT", "KILL", "TYPE", "pubsub")},
		},
		serving: func() error { return onEveryNode("PING")(nil, nil) }, // one that is loading its data says so
		leftovers: func() ([]string, error) {
			keys, err := d.Leftovers(t.Context(), "lock:")
			return slices.DeleteFunc(keys, func(key string) bool { return strings.Contains(key, "record:") }), err
		},
		size: func() (int64, error) { return nodes[0].admin.DBSize(t.Context()).Result() },
	}
}

// startRedis starts a lone server that has an append-only file, and evicts keys with a TTL.
func startRedis(t *testing.T) deployment {
	server := testserver.StartRedis(t, testserver.RedisConfig("maxmemory 1gb", "maxmemory-policy volatile-lru"))
	d, admin := redisDeployment(t, redistest.Lone(server)), server.Client(t)
	d.faults = slices.Concat(d.faults, durableServerFaults(server.Server), []fault[*campaign]{
		{"evict every key with a TTL, ten times", reachable, func(_ *campaign, random *rand.Rand) (err error) {
			for range 10 {
				err = errors.Join(err, admin.ConfigSet(t.Context(), "maxmemory", "1").Err())
				time.Sleep(10 * time.Millisecond)
				err = errors.Join(err, admin.ConfigSet(t.Context(), "maxmemory", "1gb").Err())
				time.Sleep(briefly.draw(random) / 3)
			}
			return err
		}},
	})
	return d
}

// startDurableRedis starts a lone server that has an append-only file and evicts
// nothing, as the last release requires.
func startDurableRedis(t *testing.T) deployment {
	server := testserver.StartRedis(t)
	d := redisDeployment(t, redistest.Lone(server))
	d.faults = append(d.faults, durableServerFaults(server.Server)...)
	return d
}

// startVolatileRedis starts a lone server that saves its data when it is shut down
// in order and at no other time, and another for the records.
func startVolatileRedis(t *testing.T) deployment {
	server := testserver.StartRedis(t, testserver.RedisVolatile(), testserver.RedisConfig("save 86400 1"))
	d := redisDeployment(t, redistest.Lone(server))
	d.target.Records = testserver.StartRedis(t).Addr
	d.faults = slices.Concat(d.faults, loneServerFaults(server.Server), []fault[*campaign]{
		{"crash the server back to its last snapshot", outage, func(_ *campaign, random *rand.Rand) error {
			crash(t, server.Server, briefly.draw(random)/10)
			return nil
		}},
		{"crash the server and lose all data", outage, func(_ *campaign, random *rand.Rand) error {
			err := os.RemoveAll(filepath.Join(server.Dir, "dump.rdb"))
			crash(t, server.Server, briefly.draw(random))
			return err
		}},
	})
	return d
}

// A shard is a primary and its replicas, in whatever roles they have by now.
type shard struct {
	t     *testing.T
	nodes []redisNode

	// agreed fails unless those who decide on failovers see this primary and all replicas.
	agreed func(primary redisNode) error
}

// awaitHealthy waits until the shard is healthy, and returns the roles.
func (s shard) awaitHealthy() (primary redisNode, replicas []redisNode) {
	must(s.t, eventually(waitLimit, func() error {
		replicas = nil
		for _, node := range s.nodes {
			info := node.admin.Info(s.t.Context(), "replication").Val()
			if strings.Contains(info, "master_link_status:up") {
				replicas = append(replicas, node)
				continue
			}
			primary = node
			if strings.Count(info, "state=online") != len(s.nodes)-1 {
				return fmt.Errorf("%s is neither in step nor followed by all replicas: %s", node.Addr, info)
			}
		}
		if len(replicas) != len(s.nodes)-1 {
			return fmt.Errorf("the shard has %d replicas", len(replicas))
		}
		return s.agreed(primary)
	}))
	return primary, replicas
}

func (s shard) awaitPromotion(replicas []redisNode) error {
	return eventually(waitLimit, func() error {
		for _, node := range replicas {
			if strings.Contains(node.admin.Info(s.t.Context(), "replication").Val(), "role:master") {
				return nil
			}
		}
		return errors.New("no replica was promoted")
	})
}

// A shardFault is given a healthy shard.
type shardFault func(s shard, primary redisNode, replicas []redisNode, random *rand.Rand) error

func (f shardFault) onOneOf(shards []shard) func(*campaign, *rand.Rand) error {
	return func(_ *campaign, random *rand.Rand) error {
		s := pick(random, shards)
		primary, replicas := s.awaitHealthy()
		err := f(s, primary, replicas, random)
		s.awaitHealthy()
		return err
	}
}

func failoverFaults(shards ...shard) []fault[*campaign] {
	return []fault[*campaign]{
		{"crash a primary", outage, shardFault(crashPrimary).onOneOf(shards)},
		{"crash a primary that is ahead of its replicas", outage, shardFault(crashPrimaryAhead).onOneOf(shards)},
		{"freeze a primary until it is deposed", outage, shardFault(deposePrimary).onOneOf(shards)},
		{"crash a replica", reachable, shardFault(crashReplica).onOneOf(shards)},
		{"freeze a replica", reachable, shardFault(freezeReplica).onOneOf(shards)},
	}
}

// crashPrimary brings it back only once it is replaced. Any sooner, its replicas
// would copy its empty data.
func crashPrimary(s shard, primary redisNode, replicas []redisNode, _ *rand.Rand) error {
	primary.Kill(s.t)
	err := s.awaitPromotion(replicas)
	time.Sleep(time.Second)
	primary.Restart(s.t)
	return err
}

// crashPrimaryAhead lets the primary take writes that no replica will ever have.
func crashPrimaryAhead(s shard, primary redisNode, replicas []redisNode, random *rand.Rand) error {
	for _, replica := range replicas {
		replica.Pause(s.t) // or it would connect again at once
	}
	err := primary.admin.ClientKillByFilter(s.t.Context(), "TYPE", "replica").Err()
	time.Sleep(700 * time.Millisecond)
	primary.Kill(s.t)
	for _, replica := range replicas {
		replica.Resume(s.t)
	}
	return errors.Join(err, crashPrimary(s, primary, replicas, random))
}

func deposePrimary(s shard, primary redisNode, replicas []redisNode, _ *rand.Rand) error {
	primary.Pause(s.t)
	defer primary.Resume(s.t)
	return s.awaitPromotion(replicas)
}

func crashReplica(s shard, _ redisNode, replicas []redisNode, random *rand.Rand) error {
	crash(s.t, pick(random, replicas).Server, anyLength.draw(random))
	return nil
}

func freezeReplica(s shard, _ redisNode, replicas []redisNode, random *rand.Rand) error {
	freeze(s.t, pick(random, replicas).Server, anyLength.draw(random))
	return nil
}
