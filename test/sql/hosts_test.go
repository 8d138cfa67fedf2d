package sql_test

import (
	"context"
	"errors"
	"net"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/sqlstore"
)

// pgx tries the hosts of a data source in turn, so a frozen standby can hide a healthy primary.
func TestFallbackNeedsATryAtEveryHost(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, d database) {
		frozen, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0") // never accepts
		must(t, err)
		t.Cleanup(func() { _ = frozen.Close() })
		frozenPort := uint16(frozen.Addr().(*net.TCPAddr).Port)

		admin := d.patient(t)
		_, err = admin.ExecContext(t.Context(), "CREATE ROLE unwelcome LOGIN CONNECTION LIMIT 0")
		must(t, err)
		t.Cleanup(func() { _, _ = admin.ExecContext(context.Background(), "DROP ROLE unwelcome") }) // the server is shared

		for name, c := range map[string]struct {
			user          string
			frozen        [2]bool // of the first host and of the second
			wantsFallback bool
		}{
			"a healthy host after a frozen one":          {"postgres", [2]bool{true, false}, false},
			"a host without room before a frozen one":    {"unwelcome", [2]bool{false, true}, false},
			"a frozen host twice, as for sslmode=prefer": {"postgres", [2]bool{true, true}, true},
		} {
			twoHosts := client{configure: func(config *pgx.ConnConfig) {
				portOf := map[bool]uint16{false: config.Port, true: frozenPort}
				config.User, config.Port = c.user, portOf[c.frozen[0]]
				config.Fallbacks = []*pgconn.FallbackConfig{{Host: config.Host, Port: portOf[c.frozen[1]]}}
			}}
			config, err := pgx.ParseConfig(d.dsn)
			must(t, err)
			twoHosts.configure(config)
			db := stdlib.OpenDB(*config)
			t.Cleanup(func() { _ = db.Close() })
			for kind, store := range map[string]driver.Store{
				"sqlstore": sqlstore.New(db, d.dialect),
				"pgxstore": newPgxStore(t, d.pgxPool(t, twoHosts)),
			} {
				t.Run(kind+", "+name, func(t *testing.T) {
					t.Parallel()
					hold, err := newManager(t, store).Acquire(t.Context(), lock.Call{Key: "k", Lease: lock.Watchdog, Fallback: true})
					fellBack := err == nil && hold.Unlocked()
					if err == nil {
						hold.Release(nil)
					}
					if fellBack != c.wantsFallback || !fellBack && !errors.Is(err, lock.ErrUnavailable) {
						t.Errorf("fell back = %v, with the error %v", fellBack, err)
					}
				})
			}
		}
	})
}
