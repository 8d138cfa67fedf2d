//go:build unix

package faults_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/lockgen/lockgen/test/faults/workload"
	"github.com/lockgen/lockgen/test/testserver"
)

// startEtcd starts three members, which keep the records too.
func startEtcd(t *testing.T) deployment {
	cluster := testserver.StartEtcdCluster(t, "--heartbeat-interval=50", "--election-timeout=500", "--unsafe-no-fsync=false",
		"--auto-compaction-retention=10s")
	leader := func(*rand.Rand) *testserver.Server {
		leader, _ := cluster.Roles(t)
		return leader.Server
	}
	follower := func(random *rand.Rand) *testserver.Server {
		_, followers := cluster.Roles(t)
		return pick(random, followers).Server
	}
	on := func(victim func(*rand.Rand) *testserver.Server, harm func(*testing.T, *testserver.Server, time.Duration), l length) func(*campaign, *rand.Rand) error {
		return func(_ *campaign, random *rand.Rand) error {
			harm(t, victim(random), l.draw(random))
			cluster.AwaitHealthy(t)
			return nil
		}
	}
	allKeys := func() (keys []string, _ error) {
		client, err := clientv3.New(clientv3.Config{Endpoints: cluster.Addrs(), Logger: zap.NewNop()})
		if err != nil {
			return nil, err
		}
		defer client.Close()
		ctx, cancel := context.WithTimeout(t.Context(), waitLimit)
		defer cancel()
		reply, err := client.Get(ctx, "/lockgen/", clientv3.WithPrefix(), clientv3.WithKeysOnly())
		if err != nil {
			return nil, err
		}
		for _, kv := range reply.Kvs {
			keys = append(keys, string(kv.Key))
		}
		return keys, nil
	}

	return deployment{
		target: workload.Target{Etcd: cluster.Addrs()},
		faults: []fault[*campaign]{
			{"crash the leader", outage, on(leader, crash, briefly)},
			{"crash a follower", reachable, on(follower, crash, briefly)},
			{"freeze the leader", outage, on(leader, freeze, anyLength)},
			{"freeze a follower", reachable, on(follower, freeze, anyLength)},
			{"freeze the quorum", outage, func(_ *campaign, random *rand.Rand) error {
				first, second := follower(random), leader(random)
				first.Pause(t)
				freeze(t, second, anyLength.draw(random))
				first.Resume(t)
				cluster.AwaitHealthy(t)
				return nil
			}},
		},
		leftovers: func() ([]string, error) {
			keys, err := allKeys()
			return slices.DeleteFunc(keys, func(key string) bool { return strings.HasPrefix(key, "/lockgen/%lockgen/records/") }), err
		},
		size: func() (int64, error) {
			keys, err := allKeys()
			return int64(len(keys)), err
		},
		lateBy: 2 * time.Second, // a shared lease is longer than asked, and etcd ends leases twice a second
	}
}
