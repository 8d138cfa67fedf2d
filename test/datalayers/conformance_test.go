//go:build conformance

package datalayers

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/sqlstore"
	"github.com/lockgen/lockgen/runtime/storetest"
)

// The locks are those of sqlstore, whose own suite always runs. This one is for make test-pgx.
func TestPgxConformance(t *testing.T) {
	storetest.Run(t, storetest.Harness{NewBackend: func(t *testing.T) storetest.Backend {
		_, source := newShop(t, sqlstore.Postgres)
		var pools sync.Map
		return storetest.Backend{
			Open: func(t *testing.T, c storetest.Client) driver.Store {
				store, pool := openPgx(t, source, 8, func(config *pgxpool.Config) { config.ConnConfig.DialFunc = c.Dial })
				pools.Store(store, pool)
				return store
			},
			FillPool: func(t *testing.T, store driver.Store) (empty func()) {
				pool, _ := pools.Load(store)
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				var taken []*pgxpool.Conn
				for {
					conn, err := pool.(*pgxpool.Pool).Acquire(ctx)
					if err != nil {
						break
					}
					taken = append(taken, conn)
				}
				return func() {
					for _, conn := range taken {
						conn.Release()
					}
				}
			},
		}
	}})
}
