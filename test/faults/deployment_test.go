//go:build unix

package faults_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/lockgen/lockgen/test/faults/history"
	"github.com/lockgen/lockgen/test/faults/workload"
	"github.com/lockgen/lockgen/test/released"
	"github.com/lockgen/lockgen/test/testserver"
)

// A deployment is a store's servers, and the ways to break them. They strike one
// at a time, and each leaves the servers healthy.
type deployment struct {
	target workload.Target
	faults []fault[*campaign]

	// serving fails while a server that has been started does not serve yet. It is
	// nil where that cannot be.
	serving func() error

	// leftovers lists what the store has of locks and waiters.
	leftovers func() ([]string, error)

	// size counts all that the store has, records and counters too.
	size func() (int64, error)

	// commits returns what transactions wrote. It is nil where there are none.
	commits func() ([]history.Event, error)

	// lateBy is how long after its time the store may end a lease.
	lateBy time.Duration

	// releasedWorker is the worker of the last release, if half of the fleet runs that.
	releasedWorker string
}

// deployments has each one's share of the operations of a campaign, in percent.
// Those whose faults take longest come first.
var deployments = []struct {
	name  string
	start func(*testing.T) deployment
	share int

	// short says that every go test runs it. Such a deployment has one server: on a
	// busy machine several would hold elections, which are outages that no schedule knows of.
	short bool
}{
	{"one-replica", startOneReplica, 10, false},
	{"cluster", startCluster, 10, false},
	{"sentinel", startSentinel, 13, false},
	{"volatile", startVolatileRedis, 22, false},
	{"redis", startRedis, 16, true},
	{"zookeeper", startZooKeeper, 1, false},
	{"etcd", startEtcd, 1, false},
	{"standby", startStandby, 1, false},
	{"mixed-redis", mixed(startDurableRedis), 17, false},
	{"mixed-zookeeper", mixed(startZooKeeper), 1, false},
	{"mixed-postgres", mixed(startPostgres), 2, false},
	{"postgres", startPostgres, 2, false},
	{"pgx", startPgx, 2, true},
	{"mariadb", startMariaDB, 2, true},
}

// mixed is a deployment in the middle of a rolling deploy.
func mixed(start func(*testing.T) deployment) func(*testing.T) deployment {
	return func(t *testing.T) deployment {
		program := released.BuildOwn(t, "internal/faults/worker")
		d := start(t)
		d.releasedWorker = program
		return d
	}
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
		{"freeze the server", outage, func(c *campaign, random *rand.Rand) error {
			freeze(c.t, s, anyLength.draw(random))
			return nil
		}},
		{"restart the server", outage, func(c *campaign, _ *rand.Rand) error {
			s.Restart(c.t)
			return nil
		}},
	}
}

// durableServerFaults are those of a lone server whose data outlasts a crash.
func durableServerFaults(s *testserver.Server) []fault[*campaign] {
	return append(loneServerFaults(s), fault[*campaign]{"crash the server", outage, func(c *campaign, random *rand.Rand) error {
		crash(c.t, s, briefly.draw(random))
		return nil
	}})
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }
