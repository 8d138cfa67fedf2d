//go:build unix

package faults_test

import (
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/test/faults/workload"
	"github.com/lockgen/lockgen/test/testserver"
)

// startZooKeeper starts three servers, and a Redis for the records.
func startZooKeeper(t *testing.T) deployment {
	// A leader that is frozen for 2 s is deposed.
	ensemble, records := testserver.StartEnsemble(t, "syncLimit=10"), testserver.StartRedis(t)
	awaitHealthy := func() error {
		return eventually(waitLimit, func() error {
			var statuses []string
			for _, server := range ensemble.Servers {
				status, _ := server.Command("srvr") // no answer is no mode
				statuses = append(statuses, status)
			}
			modes := strings.Join(statuses, "")
			if strings.Count(modes, "Mode: leader") != 1 || strings.Count(modes, "Mode: follower") != 2 {
				return fmt.Errorf("the ensemble is not whole:\n%s", modes)
			}
			return nil
		})
	}
	leader := func(*rand.Rand) *testserver.Server { return ensemble.Leader(t).Server }
	follower := func(random *rand.Rand) *testserver.Server {
		leading := ensemble.Leader(t)
		return pick(random, slices.DeleteFunc(slices.Clone(ensemble.Servers), func(z *testserver.ZooKeeper) bool { return z == leading })).Server
	}
	on := func(victim func(*rand.Rand) *testserver.Server, harm func(*testing.T, *testserver.Server, time.Duration), l length) func(*campaign, *rand.Rand) error {
		return func(_ *campaign, random *rand.Rand) error {
			harm(t, victim(random), l.draw(random))
			return awaitHealthy()
		}
	}
	// keyNodes returns the name of each key's node, after it has passed through describe.
	keyNodes := func(describe func(*zk.Conn, string) string) ([]string, error) {
		conn, _, err := zk.Connect(ensemble.Addrs(), 10*time.Second, zk.WithLogger(log.New(io.Discard, "", 0)))
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		names, _, err := conn.Children("/lockgen")
		if errors.Is(err, zk.ErrNoNode) { // no key has been taken yet
			return nil, nil
		}
		for i, name := range names {
			names[i] = describe(conn, name)
		}
		return names, err
	}

	return deployment{
		target: workload.Target{ZooKeeper: ensemble.Addrs(), Redis: []string{records.Addr}},
		faults: []fault[*campaign]{
			{"crash the leader", outage, on(leader, crash, briefly)},
			{"crash a follower", reachable, on(follower, crash, briefly)},
			{"freeze the leader", outage, on(leader, freeze, anyLength)},
			{"freeze a follower", reachable, on(follower, freeze, anyLength)},
			{"freeze the quorum", outage, func(_ *campaign, random *rand.Rand) error {
				first := follower(random)
				second := leader(random)
				first.Pause(t)
				freeze(t, second, anyLength.draw(random))
				first.Resume(t)
				return awaitHealthy()
			}},
		},
		leftovers: func() ([]string, error) {
			names, err := keyNodes(withChildren)
			// Each living store has a node of its own, which ends with its session.
			return slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, "%client-") }), err
		},
		size: func() (int64, error) {
			names, err := keyNodes(func(_ *zk.Conn, name string) string { return name })
			return int64(len(names)), err
		},
		lateBy: time.Second, // sessions end on a tick, and followers report them late
	}
}

// withChildren adds to the name of a key's node who has made each child, and how long ago.
func withChildren(conn *zk.Conn, name string) string {
	dir := "/lockgen/" + name
	children, _, _ := conn.Children(dir) // it may have gone meanwhile
	for _, child := range children {
		if data, stat, err := conn.Get(dir + "/" + child); err == nil {
			name += fmt.Sprintf(" %s=%s of session %x, %v old", child, data, stat.EphemeralOwner, time.Since(time.UnixMilli(stat.Ctime)))
		}
	}
	return name
}
