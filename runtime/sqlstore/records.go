package sqlstore

import (
	"context"
	"database/sql"
	"iter"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/txscope"
)

// Record implements [driver.Records].
func (s *Store) Record(ctx context.Context, key string) (driver.Record, error) {
	if scope := txscope.Running(ctx, s.db); scope != nil {
		return inTransaction(ctx, scope, func(q querier) (driver.Record, error) {
			return readRecord(ctx, q, &s.sql.recordSelectInTx, key)
		})
	}
	return consult(ctx, s, func(ctx context.Context, q querier) (driver.Record, error) {
		return readRecord(ctx, q, &s.sql.recordSelect, key)
	})
}

// SwapRecord implements [driver.Records].
func (s *Store) SwapRecord(ctx context.Context, from driver.Revision, next driver.Record, keep time.Duration) (driver.Record, error) {
	if scope := txscope.Running(ctx, s.db); scope != nil {
		return inTransaction(ctx, scope, func(q querier) (driver.Record, error) {
			return s.swapRecord(ctx, q, &s.sql.recordSelectInTx, from, next, keep)
		})
	}
	if s.fileTurn.take(ctx) != nil {
		return driver.Record{}, ctx.Err()
	}
	defer s.fileTurn.leave()
	return consult(ctx, s, func(ctx context.Context, q querier) (driver.Record, error) {
		return s.swapRecord(ctx, q, &s.sql.recordSelect, from, next, keep)
	})
}

// AllRecords implements [driver.Records]. It leaves out the results.
func (s *Store) AllRecords(ctx context.Context) iter.Seq2[driver.Record, error] {
	return pages(ctx, s, &s.sql.recordPage, scanRecord, func(r driver.Record) []byte { return []byte(r.Key) })
}

func (s *Store) swapRecord(ctx context.Context, q querier, read *statement, from driver.Revision, next driver.Record, keep time.Duration) (driver.Record, error) {
	var none driver.Revision
	for {
		if written, ok, err := s.writeRecord(ctx, q, from, next, keep); ok || err != nil {
			return written, err
		}
		current, err := readRecord(ctx, q, read, next.Key)
		if err != nil || current.Revision != from || current.Revision == next.Revision {
			return current, err
		}
		// Either the record has changed since the write, or an expired one is in the way.
		if from == none {
			if _, err := s.sql.recordPrune.affect(ctx, q, []byte(next.Key)); err != nil {
				return driver.Record{}, err
			}
		}
	}
}

// writeRecord makes one try at a swap, and returns the new record if it did.
func (s *Store) writeRecord(ctx context.Context, q querier, from driver.Revision, next driver.Record, keep time.Duration) (driver.Record, bool, error) {
	var none driver.Revision
	key := []byte(next.Key)
	if next.Revision == none {
		n, err := s.sql.recordDelete.affect(ctx, q, key, from.Attempt, string(from.State))
		return driver.Record{Key: next.Key}, n > 0, err
	}
	write := &s.sql.recordUpdate
	if from == none {
		write = &s.sql.recordInsert
	}
	var life any // NULL for ever
	if keep != 0 {
		life = span(keep)
	}
	updated, err := write.number(ctx, q, key, next.Attempt, string(next.State), []byte(next.Name), next.Fingerprint, next.Result,
		life, from.Attempt, string(from.State))
	if updated == 0 {
		return driver.Record{}, false, err
	}
	next.Updated = time.UnixMicro(updated)
	return next, true, nil
}

func readRecord(ctx context.Context, q querier, read *statement, key string) (driver.Record, error) {
	found, err := collect(ctx, q, read, scanRecord, []byte(key))
	if len(found) == 0 {
		return driver.Record{Key: key}, err
	}
	return found[0], nil
}

func scanRecord(rows *sql.Rows) (driver.Record, error) {
	var (
		r         driver.Record
		key, name []byte
		updated   int64
	)
	err := rows.Scan(&key, &r.Attempt, &r.State, &name, &r.Fingerprint, &updated, &r.Result)
	r.Key, r.Name, r.Updated = string(key), string(name), time.UnixMicro(updated)
	return r, err
}
