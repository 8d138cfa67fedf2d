package sql_test

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/sqlstore"
)

// A queuedConn models a pooler whose sessions are all busy: the client can log in, and its statements wait.
type queuedConn struct {
	net.Conn
	saturated *atomic.Bool
}

func (c queuedConn) Write(data []byte) (int, error) {
	if isStatement := data[0] == 'Q' || data[0] == 'P' || data[0] == 'B'; isStatement && c.saturated.Load() {
		return len(data), nil
	}
	return c.Conn.Write(data)
}

// behindPooler returns a client of PgBouncer, or else of a model, and a function that occupies all its sessions.
func (d database) behindPooler(t *testing.T) (_ client, saturate func()) {
	if pgbouncer != "" {
		return client{}, func() {
			db := d.patient(t)
			for range poolerSessions {
				_, err := db.BeginTx(t.Context(), nil) // ends with the test
				must(t, err)
			}
		}
	}
	var saturated atomic.Bool
	return client{dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return queuedConn{conn, &saturated}, err
	}}, func() { saturated.Store(true) }
}

func TestSaturatedPoolerRunsNoFallback(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, d database) {
		plain, saturate := d.behindPooler(t)
		plain.conns = 8
		validating := plain
		validating.settings = "target_session_attrs=read-write" // runs a statement as it connects
		config, err := pgx.ParseConfig(d.dsn)
		must(t, err)
		if plain.dial != nil {
			config.DialFunc = plain.dial
		}
		hooked := stdlib.OpenDB(*config, stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error { return conn.Ping(ctx) }))
		defer hooked.Close()
		preparing := plain
		preparing.configure = func(config *pgx.ConnConfig) {
			config.AfterConnect = func(ctx context.Context, conn *pgconn.PgConn) error { return conn.Ping(ctx) }
		}
		pool := d.pgxPool(t, plain)
		stores := map[string]driver.Store{
			"sqlstore":                      d.store(t, plain),
			"pgxstore":                      newPgxStore(t, pool),
			"sqlstore, checking its server": d.store(t, validating),
			"sqlstore, with AfterConnect":   sqlstore.New(hooked, d.dialect),
			"pgxstore, with AfterConnect":   newPgxStore(t, d.pgxPool(t, preparing)),
			"pgxstore, checking its server": newPgxStore(t, d.pgxPool(t, validating)),
		}
		for _, store := range stores {
			must(t, newManager(t, store).Do(t.Context(), "warm-up", nothing))
		}
		idle := pool.AcquireAllIdle(t.Context())
		for len(idle) < 6 {
			conn, err := pool.Acquire(t.Context())
			must(t, err)
			idle = append(idle, conn)
		}
		for _, conn := range idle {
			conn.Release()
		}
		saturate()
		time.Sleep(time.Second) // from then on, pgx pings a connection before it hands it out

		var calls sync.WaitGroup
		for name, store := range stores {
			calls.Go(func() {
				_, err := newManager(t, store).Acquire(t.Context(), lock.Call{Key: "k", Lease: lock.Watchdog, Fallback: true})
				if !errors.Is(err, lock.ErrUnavailable) {
					t.Errorf("%s: got error %v, want ErrUnavailable and no fallback", name, err)
				}
			})
		}
		calls.Wait()
	})
}
