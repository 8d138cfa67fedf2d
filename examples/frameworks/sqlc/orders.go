// Package sqlc runs sqlc's queries, on pgx, in the transaction of a tx=true method.
package sqlc

import (
	"context"
	"errors"

	"github.com/lockgen/lockgen/examples/frameworks/sqlc/db"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/pgxstore"
)

// ErrNotOpen says that an order does not exist, or has been paid.
var ErrNotOpen = errors.New("the order is not open")

// Orders takes payments.
type Orders struct{ queries *db.Queries }

// NewOrders gives sqlc the joined handle. Give locks the same store with lock.WithTransactions.
func NewOrders(store *pgxstore.Store, locks *lock.Manager) *LockedOrders {
	queries := db.New(store.DB())
	return NewLockedOrders(&Orders{queries}, locks)
}

// Pay writes both rows or neither. It needs no Begin and no WithTx.
//
//lock:key="order:"+id wait=0 tx=true
func (s *Orders) Pay(ctx context.Context, id string) error {
	if err := s.queries.CreatePayment(ctx, id); err != nil {
		return err
	}
	changed, err := s.queries.MarkPaid(ctx, id)
	if err == nil && changed == 0 {
		return ErrNotOpen
	}
	return err
}
