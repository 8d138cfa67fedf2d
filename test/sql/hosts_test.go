package sql_test

import (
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

		for name, c := range map[string]struct {
			then          func(*pgx.ConnConfig) *pgconn.FallbackConfig
			wantsFallback bool
		}{
			"a healthy host after it": {func(config *pgx.ConnConfig) *pgconn.FallbackConfig {
				return &pgconn.FallbackConfig{Host: config.Host, Port: config.Port}
			}, false},
			"the same host again, as with sslmode=prefer": {func(*pgx.ConnConfig) *pgconn.FallbackConfig {
				return &pgconn.FallbackConfig{Host: "127.0.0.1", Port: frozenPort}
			}, true},
		} {
			frozenFirst := client{configure: func(config *pgx.ConnConfig) {
				config.Fallbacks = []*pgconn.FallbackConfig{c.then(config)}
				config.Host, config.Port = "127.0.0.1", frozenPort
			}}
			config, err := pgx.ParseConfig(d.dsn)
			must(t, err)
			frozenFirst.configure(config)
			db := stdlib.OpenDB(*config)
			t.Cleanup(func() { _ = db.Close() })
			for kind, store := range map[string]driver.Store{
				"sqlstore": sqlstore.New(db, d.dialect),
				"pgxstore": newPgxStore(t, d.pgxPool(t, frozenFirst)),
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
