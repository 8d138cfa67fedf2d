// Package gorm runs GORM's statements in the transaction of a tx=true method.
package gorm

import (
	"context"
	"errors"

	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/sqlstore"
)

// ErrNotOpen says that an order does not exist, or has been paid.
var ErrNotOpen = errors.New("the order is not open")

// An Order is a row of the table orders.
type Order struct {
	ID   string
	Paid bool
}

// A Payment is a row of the table payments.
type Payment struct{ OrderID string }

// Orders takes payments.
type Orders struct{ db *gorm.DB }

// NewOrders gives GORM the joined handle. Give locks the same store with lock.WithTransactions.
func NewOrders(store *sqlstore.Store, locks *lock.Manager) (*LockedOrders, error) {
	db, err := gorm.Open(postgres.New(postgres.Config{Conn: store.DB()}))
	if err != nil {
		return nil, err
	}
	return NewLockedOrders(&Orders{db}, locks), nil
}

// Pay writes both rows or neither.
//
//lock:key="order:"+id wait=0 tx=true
func (s *Orders) Pay(ctx context.Context, id string) error {
	db := s.db.WithContext(ctx) // without this, the statements are outside the transaction
	if err := db.Create(&Payment{OrderID: id}).Error; err != nil {
		return err
	}
	result := db.Model(&Order{ID: id}).Where("NOT paid").Update("paid", true)
	if result.Error == nil && result.RowsAffected == 0 {
		return ErrNotOpen
	}
	return result.Error
}
