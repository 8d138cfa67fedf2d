package main

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"net/http"

	"github.com/lockgen/lockgen/runtime/lock"
)

// Shop has the business rules. Callers use it through the generated LockedShop.
type Shop struct {
	db    *sql.DB // the joined handle: under tx=true, its statements are in the call's transaction
	cache Cache
	locks *lock.Manager
}

// locked is how one method calls another: s itself would skip the directives.
func (s *Shop) locked() *LockedShop { return NewLockedShop(s, s.locks) }

// A RejectedError is a request that the shop refuses. A retry would be refused too.
type RejectedError struct {
	Status  int
	Message string
}

func (e *RejectedError) Error() string { return e.Message }

// The reasons to refuse a request.
var (
	ErrNoAccount   = &RejectedError{http.StatusNotFound, "no such account"}
	ErrNoOrder     = &RejectedError{http.StatusNotFound, "no such order"}
	ErrNoProduct   = &RejectedError{http.StatusNotFound, "no such product"}
	ErrNoOrderID   = &RejectedError{http.StatusBadRequest, "the order needs an id"}
	ErrBadAmount   = &RejectedError{http.StatusBadRequest, "the amount is out of range"}
	ErrBadQuantity = &RejectedError{http.StatusBadRequest, "the quantity must be 1 to 1000"}
	ErrNoFunds     = &RejectedError{http.StatusPaymentRequired, "the account has too little money"}
	ErrOrderExists = &RejectedError{http.StatusConflict, "an order with this id exists"}
	ErrOrderClosed = &RejectedError{http.StatusConflict, "the order has been paid"}
	ErrSoldOut     = &RejectedError{http.StatusConflict, "sold out"}
)

// ErrBusy is what a customer reads when an order is locked for too long.
var ErrBusy = errors.New("the order is being changed, try again")

//go:embed schema.sql
var schema string

// CreateTables is safe to call from instances that start together.
//
//lock:key="schema" wait=1m tx=true
func (s *Shop) CreateTables(ctx context.Context) error {
	_, err := s.db.ExecContext(ctx, schema)
	return err
}

// write runs a statement, and returns ifNone if its condition let it change no row.
func (s *Shop) write(ctx context.Context, ifNone error, statement string, args ...any) error {
	result, err := s.db.ExecContext(ctx, statement, args...)
	if err != nil {
		return err
	}
	if rows, err := result.RowsAffected(); err != nil || rows > 0 {
		return err
	}
	return ifNone
}

// scan reads a row, and returns ifNone if there is none.
func scan(row *sql.Row, ifNone error, into ...any) error {
	err := row.Scan(into...)
	if errors.Is(err, sql.ErrNoRows) {
		return ifNone
	}
	return err
}
