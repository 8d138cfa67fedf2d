package idempotency_test

import (
	"context"
	"database/sql"
	"errors"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/sqlstore"
)

// charges counts through the joined handle.
func (b bank) charges(ctx context.Context) (n int) {
	b.Helper()
	if err := b.store.DB().QueryRowContext(ctx, "-- name: Count :one\nSELECT COUNT(*) FROM charges").Scan(&n); err != nil {
		b.Error(err)
	}
	return n
}

func (b bank) addCharge(ctx context.Context) error {
	_, err := b.store.DB().ExecContext(ctx, "INSERT INTO charges VALUES (1)")
	return err
}

// Each body loads its order, and then charges through the plain pool or a gateway.
func TestBodyThatOnlyReadsInItsTransactionRunsOnce(t *testing.T) {
	forEachDatabase(t, func(b bank) {
		for name, c := range outsideEffects {
			b.wantSettled(b.process(), name, c, func(ctx context.Context) {
				tx, err := b.store.DB().BeginTx(ctx, nil)
				if err != nil {
					b.Fatal(err)
				}
				_ = tx.Commit()
				b.charges(ctx)
				sqlstore.AfterCommit(ctx, func(context.Context) {})
			})
		}
	})
}

func TestFailedStatementLetsARetryRun(t *testing.T) {
	forEachDatabase(t, func(b bank) {
		m := b.process()
		for _, query := range []string{"SELECT missing FROM charges", "WITH one AS (SELECT 1) DELETE FROM charges"} {
			_ = idempotency.Do(b.Context(), m, txCall(), func(ctx context.Context) error {
				b.charges(ctx)
				_, _ = b.store.DB().ExecContext(ctx, query)
				return errDeclined
			})
		}
		b.expect(m, txCall(), succeed, nil, 1)
	})
}

// A SELECT passes for a read, whatever its functions do.
func TestWritesOfAFunctionStayWithTheRecord(t *testing.T) {
	t.Parallel()
	db, err := sql.Open("pgx", postgres(t).NewDatabase(t))
	if err != nil {
		t.Fatal(err)
	}
	b := newBank(t, db, sqlstore.Postgres)
	if _, err := db.ExecContext(t.Context(), "CREATE FUNCTION charge() RETURNS void AS 'INSERT INTO charges VALUES (1)' LANGUAGE sql"); err != nil {
		t.Fatal(err)
	}
	pay := func(key string, end func(context.Context) error) error {
		call := txCall()
		call.Key = key
		return idempotency.Do(t.Context(), b.process(), call, func(ctx context.Context) error {
			_, err := b.store.DB().ExecContext(ctx, "SELECT charge()")
			return errors.Join(err, end(ctx))
		})
	}
	breakConnection := func(ctx context.Context) error {
		var pid int
		errPID := b.store.DB().QueryRowContext(ctx, "SELECT pg_backend_pid()").Scan(&pid)
		_, err := db.ExecContext(ctx, "SELECT pg_terminate_backend($1, 5000)", pid)
		return errors.Join(errPID, err)
	}
	if pay("declined", failWith(errDeclined)) == nil || pay("broken", breakConnection) == nil || b.charges(t.Context()) != 0 {
		t.Error("a call that did not commit has succeeded, or has left a charge")
	}
	if err := pay("broken", succeed); !errors.Is(err, lock.ErrOutcomeUnknown) {
		t.Errorf("got error %v, want an unknown outcome", err)
	}
	if err := errors.Join(pay("paid", succeed), pay("paid", succeed)); err != nil || b.charges(t.Context()) != 1 {
		t.Errorf("got error %v and %d charges, want one", err, b.charges(t.Context()))
	}
}

// The gateway's record outlasts the checkout, so the entry that the gateway had the ledger make must too.
func TestTransactionInABodyWithoutTxSurvivesWithItsRecord(t *testing.T) {
	forEachDatabase(t, func(b bank) {
		if b.dialect == sqlstore.SQLite {
			return // its one writer is the caller
		}
		const checkouts = 6
		b.db.SetMaxOpenConns(3)
		m := b.process(lock.WithRecords(b.store))
		ctx, cancel := context.WithTimeout(b.Context(), 20*time.Second)
		defer cancel()
		checkout := func(id, ledgerKey string) error {
			gateway := payCall()
			gateway.Key, gateway.Lock.Key, gateway.Lock.Wait = "gateway:"+id, "", time.Minute
			return m.Do(ctx, "order:"+id, func(ctx context.Context) error {
				return errors.Join(errDeclined, idempotency.Do(ctx, m, gateway, func(ctx context.Context) error {
					return m.Do(ctx, ledgerKey, b.addCharge, lock.InTransaction(), lock.Wait(time.Minute))
				}))
			}, lock.InTransaction())
		}
		var all sync.WaitGroup
		for i := range checkouts {
			all.Go(func() { _ = checkout(strconv.Itoa(i), "ledger:"+strconv.Itoa(i)) })
		}
		all.Wait()
		if n := b.charges(b.Context()); n != checkouts {
			b.Errorf("%d of %d entries are left", n, checkouts)
		}
		if err := checkout("x", "order:x"); !errors.Is(err, lock.ErrRefused) {
			b.Errorf("a transaction that would wait for its own caller gave %v", err)
		}
	})
}
