package deployments

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/runtime/storetest"
	"github.com/lockgen/lockgen/test/redis/redistest"
	"github.com/lockgen/lockgen/test/testserver"
)

// The suite is parallel within itself, and opens dozens of clients at once. Beside
// the tests under load, that starves both for longer than their leases allow.
func TestSuite(t *testing.T) {
	t.Run("SentinelThatEvicts", suiteOnSentinel)
	t.Run("Cluster", suiteOnCluster)
	t.Run("RedissonWithDocumentedPermissions", suiteWithRedissonAndDocumentedPermissions)
}

func runSuite(t *testing.T, d redistest.Deployment, options ...redisstore.Option) {
	h := d.Harness(options...)
	h.Burst = 2000 // the lone server gets the whole burst
	storetest.Run(t, h)
}

func suiteOnSentinel(t *testing.T) {
	d := redistest.Sentinel(testserver.StartSentinel(t, 2, time.Minute, volatileLRU))
	runSuite(t, d)
}

func suiteOnCluster(t *testing.T) {
	d := redistest.Cluster(testserver.StartCluster(t))
	runSuite(t, d)
}

func suiteWithRedissonAndDocumentedPermissions(t *testing.T) {
	d := redistest.Lone(testserver.StartReplicated(t, 1).Primary)
	d = asUser(t, d, documentedRules(t, "Locks", "Idempotency", "WithRedisson", "lockctl")...)
	runSuite(t, d, redisstore.WithRedisson())
	storetest.RunRecords(t, func(t *testing.T) (driver.Store, driver.Records) {
		store := redisstore.New(d.Client(t, nil), redisstore.WithPrefix("lock:"+rand.Text()+":"))
		return store, store
	})
	wantNoDenials(t, d)
}
