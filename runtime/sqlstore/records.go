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
	if scope := txscope.Joined(ctx, s.db).Running(); scope != nil {
		return inTransaction(ctx, scope, func(q querier) (driver.Record, error) {
			return readRecord(ctx, q, s.sql["record_select_in_tx"], key)
		})
	}
	return s.loadRecord(ctx, driver.DeadlineOf(ctx), key)
}

// loadRecord reads a record outside any transaction.
func (s *Store) loadRecord(ctx context.Context, deadline time.Time, key string) (driver.Record, error) {
	return withConn(ctx, s, deadline, func(ctx context.Context, q querier) (driver.Record, error) {
		return readRecord(ctx, q, s.sql["record_select"], key)
	})
}

// SwapRecord implements [driver.Records].
func (s *Store) SwapRecord(ctx context.Context, from driver.Revision, next driver.Record, keep time.Duration) (driver.Record, error) {
	if scope := txscope.Joined(ctx, s.db).Running(); scope != nil {
		return inTransaction(ctx, scope, func(q querier) (driver.Record, error) {
			return s.swapRecord(ctx, q, s.sql["record_select_in_tx"], from, next, keep)
		})
	}
	if err := s.fileWriter.Acquire(ctx); err != nil {
		return driver.Record{}, err
	}
	defer s.fileWriter.Release()
	return withConn(ctx, s, driver.DeadlineOf(ctx), func(ctx context.Context, q querier) (driver.Record, error) {
		return s.swapRecord(ctx, q, s.sql["record_select"], from, next, keep)
	})
}

// AllRecords implements [driver.Records]. It leaves out the results.
func (s *Store) AllRecords(ctx context.Context) iter.Seq2[driver.Record, error] {
	return pages(ctx, s, s.sql["record_page"], scanRecord, func(r driver.Record) []byte { return []byte(r.Key) })
}

func (s *Store) swapRecord(ctx context.Context, q querier, read *statement, from driver.Revision, next driver.Record, keep time.Duration) (driver.Record, error) {
	var none driver.Revision
	for {
		written, ok, err := s.writeRecord(ctx, q, from, next, keep)
		if ok || err != nil {
			return written, err
		}
		current, err := readRecord(ctx, q, read, next.Key)
		switch {
		case err != nil:
			return current, err
		case current.Revision == next.Revision && current.Revision != none:
			// An earlier try made the swap, but if it was cut short, its commit may not
			// have reached a synchronous standby. Writing again waits for that.
			from = current.Revision
		case current.Revision != from || current.Revision == next.Revision:
			return current, nil
		case from == none: // the record has gone since the write, or an expired one is in the way
			if _, err := s.sql["record_prune"].affect(ctx, q, []byte(next.Key)); err != nil {
				return driver.Record{}, err
			}
		}
	}
}

// writeRecord makes one try at a swap, and returns the new record if it did.
func (s *Store) writeRecord(ctx context.Context, q querier, from driver.Revision, next driver.Record, keep time.Duration) (driver.Record, bool, error) {
	var none driver.Revision
	args, write := recordArgs(from, next, keep), s.sql["record_update"]
	switch none {
	case next.Revision:
		n, err := s.sql["record_delete"].affect(ctx, q, args...)
		return driver.Record{Key: next.Key}, n > 0, err
	case from:
		write = s.sql["record_insert"]
	}
	updated, err := write.number(ctx, q, args...)
	if updated == 0 {
		return driver.Record{}, false, err
	}
	next.Updated = time.UnixMicro(updated)
	return next, true, nil
}

// recordArgs returns the arguments of the statements that write a record.
func recordArgs(from driver.Revision, next driver.Record, keep time.Duration) []any {
	var life any // NULL for ever
	if keep != 0 {
		life = leaseMicros(keep)
	}
	return []any{[]byte(next.Key), next.Attempt, string(next.State), []byte(next.Name), next.Fingerprint, next.Result,
		life, from.Attempt, string(from.State)}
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

// inTransaction runs statements about a record in a running transaction.
func inTransaction(ctx context.Context, scope *txscope.Scope, work func(querier) (driver.Record, error)) (record driver.Record, err error) {
	t := transactionOf(scope)
	err = scope.Do(ctx, func() (err error) {
		record, err = work(t.conn)
		return err
	})
	return record, t.store.explain(err)
}
