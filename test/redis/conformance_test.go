package redis_test

import (
	"testing"

	"github.com/lockgen/lockgen/runtime/storetest"
	"github.com/lockgen/lockgen/test/redis/redistest"
	"github.com/lockgen/lockgen/test/testserver"
)

// The other deployments are tested in internal/redistest/deployments.
func TestConformance(t *testing.T) {
	t.Parallel()
	storetest.Run(t, redistest.Lone(loneRedis(t)).Harness())
}

var loneRedis = testserver.Share(func(tb testing.TB) *testserver.Redis { return testserver.StartRedis(tb) })
