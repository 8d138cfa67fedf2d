package bench

import (
	"context"

	"github.com/lockgen/lockgen/runtime/pgxstore"
	"github.com/lockgen/lockgen/runtime/sqlstore"
)

const credit = "UPDATE accounts SET cents = cents + 1250 WHERE id = $1"

// A bank writes through a joined handle.
//
//lock:direct the benchmarks wrap it, and they are tests
type bank struct{ exec execFunc }

func newSQLBank(store *sqlstore.Store) *bank { return &bank{execOn(store.DB().ExecContext)} }
func newPgxBank(store *pgxstore.Store) *bank { return &bank{execOn(store.DB().Exec)} }

//lock:key="account:"+account idempotent="deposit:"+requestID tx=true wait=1m
func (b *bank) deposit(ctx context.Context, account, requestID string, cents int) (receipt, error) {
	return receipt{ID: requestID, Cents: cents}, b.exec(ctx, credit, account)
}

type execFunc func(ctx context.Context, text string, args ...any) error

func execOn[R any](exec func(context.Context, string, ...any) (R, error)) execFunc {
	return func(ctx context.Context, text string, args ...any) error {
		_, err := exec(ctx, text, args...)
		return err
	}
}
