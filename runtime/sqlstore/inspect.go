package sqlstore

import (
	"context"
	"database/sql"
	"iter"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// pageSize is the most rows that one statement lists or prunes.
const pageSize = 500

// Lock implements [driver.Inspector].
func (s *Store) Lock(ctx context.Context, key string) (driver.Lock, error) {
	return withConn(ctx, s, time.Time{}, func(ctx context.Context, q querier) (driver.Lock, error) {
		r, err := s.loadRow(ctx, q, key)
		return r.describe(), err
	})
}

// AllLocks implements [driver.Inspector].
func (s *Store) AllLocks(ctx context.Context) iter.Seq2[driver.Lock, error] {
	return func(yield func(driver.Lock, error) bool) {
		for r, err := range pages(ctx, s, s.sql["lock_page"], scanRow, func(r *row) []byte { return rowID(r.key) }) {
			if err != nil {
				yield(driver.Lock{}, err)
				return
			}
			if len(r.holders) > 0 && !yield(r.describe(), nil) {
				return
			}
		}
	}
}

// Evict implements [driver.Inspector].
func (s *Store) Evict(ctx context.Context, key, owner string) (bool, error) {
	return withConn(ctx, s, time.Time{}, func(ctx context.Context, q querier) (bool, error) {
		r, err := s.loadRow(ctx, q, key)
		if err != nil || indexOf(r.holders, owner) < 0 {
			return false, err
		}
		r.remove(owner)
		r.durable = true
		_, err = s.saveRow(ctx, q, r)
		return err == nil, err
	})
}

func (r *row) describe() driver.Lock {
	lock := driver.Lock{Key: r.key, Waiters: len(r.waiters)}
	for _, e := range r.holders {
		holder := driver.Holder{
			Process:   driver.Process{Host: e.Host, PID: e.PID},
			Owner:     e.Owner,
			Name:      e.Name,
			Age:       fromMicros(r.now - e.Since),
			LeaseLeft: max(fromMicros(e.Until-r.now-leaseMicros(0)), 1),
		}
		switch {
		case e.Permit:
			holder.Mode = driver.Permit
		case e.Read:
			holder.Mode = driver.Read
		}
		lock.Holders = append(lock.Holders, holder)
	}
	return lock
}

// pages walks a table in the order of its primary key. It has no connection while
// it yields.
func pages[T any](ctx context.Context, s *Store, st *statement, scan func(*sql.Rows) (T, error), primaryKey func(T) []byte) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		after := []byte{}
		for {
			page, err := withConn(ctx, s, time.Time{}, func(ctx context.Context, q querier) ([]T, error) {
				return collect(ctx, q, st, scan, after, pageSize)
			})
			if err != nil {
				var none T
				yield(none, err)
				return
			}
			for _, item := range page {
				if !yield(item, nil) {
					return
				}
			}
			if len(page) < pageSize {
				return
			}
			after = primaryKey(page[len(page)-1])
		}
	}
}
