//go:build unix

package faults_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/lockgen/lockgen/test/faults/history"
	"github.com/lockgen/lockgen/test/faults/workload"
	"github.com/lockgen/lockgen/test/testserver"
)

// A deployment is a store's servers, and the ways to break them. They strike one
// at a time, and each leaves the servers healthy.
type deployment struct {
	target workload.Target
	faults []fault[*campaign]

	// leftovers lists what the store has of locks and waiters.
	leftovers func() ([]string, error)

	// size counts all that the store has, records and counters too.
	size func() (int64, error)

	// commits returns what transactions wrote. It is nil where there are none.
	commits func() ([]history.Event, error)

	// lateBy is how long after its time the store may end a lease.
	lateBy time.Duration
}

// deployments has each one's share of the operations of a campaign, in percent.
var deployments = []struct {
	name  string
	start func(*testing.T) deployment
	share int
}{
	{"redis", startRedis, 20},
	{"volatile", startVolatileRedis, 27},
	{"sentinel", startSentinel, 14},
	{"one-replica", startOneReplica, 8},
	{"cluster", startCluster, 12},
	{"postgres", startPostgres, 7},
	{"mariadb", startMariaDB, 6},
	{"zookeeper", startZooKeeper, 3},
	{"etcd", startEtcd, 3},
}

// awaitEmpty allows for a SQL row that stays to shut out a late statement, and
// for ZooKeeper's sweep of empty nodes.
func (d deployment) awaitEmpty() error {
	return eventually(10*workload.Lease, func() error {
		left, err := d.leftovers()
		if len(left) > 0 {
			return fmt.Errorf("the store still has %q", left)
		}
		return err
	})
}

func freeze(t *testing.T, s *testserver.Server, d time.Duration) {
	s.Pause(t)
	time.Sleep(d)
	s.Resume(t)
}

func crash(t *testing.T, s *testserver.Server, down time.Duration) {
	s.Kill(t)
	time.Sleep(down)
	s.Restart(t)
}

// loneServerFaults are those of a server that has no other to stand in for it.
func loneServerFaults(s *testserver.Server) []fault[*campaign] {
	return []fault[*campaign]{
		{"freeze the server", func(c *campaign, random *rand.Rand) error {
			freeze(c.t, s, anyLength.draw(random))
			return nil
		}},
		{"restart the server", func(c *campaign, _ *rand.Rand) error {
			s.Restart(c.t)
			return nil
		}},
	}
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }
