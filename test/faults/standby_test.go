//go:build unix

package faults_test

import (
	"fmt"
	"math/rand/v2"
	"net"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/sqlstore"
	"github.com/lockgen/lockgen/test/faults/workload"
	"github.com/lockgen/lockgen/test/testserver"
)

// startStandby starts PostgreSQL with a synchronous standby. Clients know both
// addresses, and use the server that takes writes.
func startStandby(t *testing.T) deployment {
	settings := []string{"synchronous_standby_names=*", "wal_keep_size=1GB"}
	primary, standby := testserver.StartPostgres(t, settings...), testserver.StartPostgres(t, settings...)
	standby.Follow(t, primary)
	target := workload.Target{
		Dialect: sqlstore.Postgres,
		DSN:     fmt.Sprintf("postgres://postgres@%s,%s/postgres?sslmode=disable&target_session_attrs=read-write", primary.Addr, standby.Addr),
	}
	db, err := target.OpenDB(new(net.Dialer).DialContext)
	must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	awaitHealthy := func() error {
		return eventually(waitLimit, func() error {
			return db.QueryRow("SELECT pid FROM pg_stat_replication WHERE sync_state = 'sync' AND state = 'streaming'").Scan(new(int))
		})
	}
	replacePrimary := func() error {
		standby.Promote(t)
		primary, standby = standby, primary
		standby.Follow(t, primary)
		return awaitHealthy()
	}

	return sqlDeployment(t, []fault[*campaign]{
		{"crash the primary", outage, func(*campaign, *rand.Rand) error {
			primary.Kill(t)
			return replacePrimary()
		}},
		{"crash a primary that is ahead of its standby", outage, func(_ *campaign, random *rand.Rand) error {
			standby.Kill(t)
			time.Sleep(anyLength.draw(random))
			primary.Kill(t)
			standby.Restart(t)
			return replacePrimary()
		}},
		{"freeze the standby", reachable, func(_ *campaign, random *rand.Rand) error {
			freeze(t, standby.Server, anyLength.draw(random))
			return awaitHealthy()
		}},
	}, target)
}
