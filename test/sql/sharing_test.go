package sql_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/stdlib"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/pgxstore"
	"github.com/lockgen/lockgen/runtime/sqlstore"
)

type transactingStore interface {
	driver.Store
	driver.Transactor
}

// onSharedPool runs a test on a *sql.DB and on a pgxpool. Its stores and its ping all use that one pool.
func onSharedPool(t *testing.T, conns int, test func(t *testing.T, newStore func() transactingStore, ping func(context.Context) error)) {
	t.Run("sqlstore", func(t *testing.T) {
		on(t, onlyPostgres, func(t *testing.T, d database) {
			db := d.open(t, client{conns: conns})
			test(t, func() transactingStore { return sqlstore.New(db, d.dialect) }, db.PingContext)
		})
	})
	t.Run("pgxstore", func(t *testing.T) {
		on(t, onlyPostgres, func(t *testing.T, d database) {
			pool := d.pgxPool(t, client{conns: conns})
			test(t, func() transactingStore { return newPgxStore(t, pool) }, pool.Ping)
		})
	})
}

func TestStoresOnOnePoolKeepBackOneConnectionInAll(t *testing.T) {
	t.Parallel()
	onSharedPool(t, 2, func(t *testing.T, newStore func() transactingStore, ping func(context.Context) error) {
		for _, key := range []string{"a", "b"} {
			claim, _ := take(t, newStore(), request(key))
			defer func() { must(t, claim.Release(t.Context())) }()
		}
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		must(t, ping(ctx))
	})
}

func TestTransactionsOfStoresOnOnePoolLeaveAConnectionFree(t *testing.T) {
	t.Parallel()
	onSharedPool(t, 4, func(t *testing.T, newStore func() transactingStore, ping func(context.Context) error) {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		var calls sync.WaitGroup
		for i := range 6 {
			store := newStore()
			calls.Go(func() {
				err := newManager(t, store, lock.WithTransactions(store)).Do(ctx, fmt.Sprint("k", i), func(ctx context.Context) error {
					time.Sleep(300 * time.Millisecond) // so that the others begin, if they may
					return ping(ctx)
				}, lock.InTransaction(), lock.Wait(patience))
				if err != nil {
					t.Error(err)
				}
			})
		}
		calls.Wait()
	})
}

// A connection goes straight from one record call to the next, which may be of another store.
func TestStoreChecksItsOwnTablesOnAnotherStoresConnection(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, d database) {
		newer := newDatabase(t, d.dialect)
		newer.exec(t, "UPDATE lockgen_schema SET version = 1000")
		db := d.open(t, client{})
		stores := []*sqlstore.Store{sqlstore.New(db, d.dialect), sqlstore.New(db, d.dialect, sqlstore.WithSchema(newer.schema(t)))}
		var calls sync.WaitGroup
		for i := range 32 {
			calls.Go(func() {
				for range 10 {
					_, err := stores[i%2].Record(t.Context(), "k")
					if refused := errors.Is(err, driver.ErrRefused); refused != (i%2 == 1) {
						t.Errorf("store %d gave the error %v, want a refusal from store 1 alone", i%2, err)
						return
					}
				}
			})
		}
		calls.Wait()
	})
}

func TestNestedTransactionChecksItsOwnTables(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, d database) {
		newer := newDatabase(t, d.dialect)
		newer.exec(t, "UPDATE lockgen_schema SET version = 1000")
		db := d.open(t, client{})
		outer, inner := sqlstore.New(db, d.dialect), sqlstore.New(db, d.dialect, sqlstore.WithSchema(newer.schema(t)))
		must(t, outer.Transact(t.Context(), keys(0, "outer"), func(ctx context.Context) error {
			wantRefusal(t, inner.Transact(ctx, keys(0, "inner"), nothing), "schema version 1000")
			return nil
		}))
	})
}

func TestNestedTransactionLocksItsKeyInItsOwnSchema(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, d database) {
		tenant, pool := newDatabase(t, d.dialect), d.pgxPool(t, client{})
		outer, inner := newPgxStore(t, pool), pgxstore.New(pool, sqlstore.WithSchema(tenant.schema(t)))
		defer inner.Close()
		rival := tenant.store(t, client{})
		for _, key := range []string{"same as the outer call's", "another"} {
			must(t, outer.Transact(t.Context(), driver.TxRequest{Keys: []string{"same as the outer call's"}}, func(ctx context.Context) error {
				return inner.Transact(ctx, driver.TxRequest{Keys: []string{key}}, func(context.Context) error {
					err := rival.Transact(t.Context(), driver.TxRequest{Keys: []string{key}, Deadline: time.Now().Add(50 * time.Millisecond)}, nothing)
					if !errors.Is(err, driver.ErrBusy) {
						t.Errorf("a second transaction on the key %q gave %v, want ErrBusy", key, err)
					}
					return nil
				})
			}))
		}
	})
}

func TestClosingOnePgxStoreLeavesAnotherOnItsPoolOpen(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, d database) {
		pool := d.pgxPool(t, client{})
		closed, open := pgxstore.New(pool), newPgxStore(t, pool)
		must(t, errors.Join(closed.Close(), closed.Close(), newManager(t, open).Do(t.Context(), "k", nothing)))
		must(t, errors.Join(open.Close(), newManager(t, newPgxStore(t, pool)).Do(t.Context(), "k", nothing)))
	})
}

func TestPgxPoolClosesWhileAKeyIsHeld(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, d database) {
		pool := d.pgxPool(t, client{conns: 4})
		db := stdlib.OpenDBFromPool(pool)
		defer db.Close()
		for i, store := range []driver.Store{newPgxStore(t, pool), sqlstore.New(db, d.dialect)} {
			claim, _ := take(t, store, request(fmt.Sprint("k", i)))
			defer claim.Release(t.Context()) //nolint:errcheck // only ends the test, if Close still waits
		}
		closed := make(chan struct{})
		go func() {
			pool.Close()
			close(closed)
		}()
		select {
		case <-closed:
		case <-time.After(patience):
			t.Error("Close still waits for the connections of the stores")
		}
	})
}
