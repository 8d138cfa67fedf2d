// Package db stands for what sqlc generates with sql_package: "pgx/v5". It is
// written by hand in the same shape, and knows nothing of lockgen.
package db

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// DBTX is what sqlc asks of a database.
type DBTX interface { //nolint:revive // sqlc chooses this name
	Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
	Query(context.Context, string, ...any) (pgx.Rows, error)
	QueryRow(context.Context, string, ...any) pgx.Row
}

// Queries has a method for each query.
type Queries struct{ db DBTX }

// New returns the queries on db.
func New(db DBTX) *Queries { return &Queries{db} }

// CreatePayment is a query of the kind :exec.
func (q *Queries) CreatePayment(ctx context.Context, orderID string) error {
	_, err := q.db.Exec(ctx, "INSERT INTO payments (order_id) VALUES ($1)", orderID)
	return err
}

// MarkPaid is a query of the kind :execrows.
func (q *Queries) MarkPaid(ctx context.Context, id string) (int64, error) {
	tag, err := q.db.Exec(ctx, "UPDATE orders SET paid = true WHERE id = $1 AND NOT paid", id)
	return tag.RowsAffected(), err
}
