package sqlstore

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// Only PostgreSQL can write a record and its keys in one statement. Such a statement
// returns a number for the owner of each key that it changed, and for this name the
// time of the new record.
const swapped = "record"

// acquireAndSwap creates a record if it can take all the keys.
func (s *Store) acquireAndSwap(ctx context.Context, claims []driver.Claim, swap *driver.Swap) ([]driver.Grant, error) {
	if s.dialect != Postgres || swap.From != (driver.Revision{}) {
		return nil, errors.ErrUnsupported
	}
	swap.Sent = true
	first := claims[0].(*claim)
	if first.withdrawn {
		// The earlier try's release may yet land, and would free a key that this one took again.
		return s.withdraw(ctx, claims)
	}
	repeat, deadline := first.asked, first.req.Deadline
	var grants []driver.Grant
	var err error
	if !repeat {
		firstTry := s.insertAndSwap
		if swap.Next.Revision == swap.From {
			firstTry = s.acquireIfNoRecord
		}
		grants, err = firstTry(ctx, operations(claims, acquiring), swap)
		switch {
		case err != nil || swap.Done():
			return grants, err
		case swap.Answered:
			return s.withdraw(ctx, claims)
		}
	}
	current, err := withConn(ctx, s, deadline, func(ctx context.Context, q querier) (driver.Record, error) {
		return readRecord(ctx, q, s.sql["record_select"], swap.Next.Key)
	})
	// The earlier try may have landed, or may yet. Taking the keys one step at a time shuts it out.
	if err == nil && repeat && (current.Revision == swap.From || current.Revision == swap.Next.Revision) {
		grants, err = s.AcquireAll(ctx, claims, nil)
		if err == nil && !slices.Contains(grants, driver.Grant{}) {
			current, err = withConn(ctx, s, deadline, func(ctx context.Context, q querier) (driver.Record, error) {
				return s.swapRecord(ctx, q, s.sql["record_select"], swap.From, swap.Next, swap.Keep)
			})
		}
	}
	if err != nil {
		return nil, err
	}
	swap.Answered, swap.Current = true, current
	if swap.Done() && repeat {
		return grants, nil
	}
	return s.withdraw(ctx, claims)
}

// withdraw gives back whatever the claims have taken, and returns grants of nothing.
func (s *Store) withdraw(ctx context.Context, claims []driver.Claim) ([]driver.Grant, error) {
	claims[0].(*claim).withdrawn = true
	return make([]driver.Grant, len(claims)), errors.Join(s.ReleaseAll(ctx, claims, nil)...)
}

// insertAndSwap makes the first try for new claims, which no poller knows yet.
func (s *Store) insertAndSwap(ctx context.Context, ops []*operation, swap *driver.Swap) ([]driver.Grant, error) {
	s.dispatcher.lockForCaller()
	for _, op := range ops {
		s.dispatcher.setActive(op.claim, true)
	}
	s.dispatcher.dispatchAndUnlock()

	// The statement may wait for a connection, and this call may give up on it meanwhile.
	type times struct {
		sent   time.Time
		landBy int64
	}
	var latest atomic.Pointer[times]
	record, locks, lease := recordArgs(swap.From, swap.Next, swap.Keep), newRows(ops), ops[0].lease
	rows, err := withConn(ctx, s, ops[0].deadline, func(ctx context.Context, q querier) ([]driver.Record, error) {
		try := &times{time.Now(), s.landBy()}
		latest.Store(try)
		return collect(ctx, q, s.sql["lock_insert_and_swap"], scanRecord, slices.Concat(record, insertArgs(locks, lease, 0, try.landBy))...)
	})
	numbers, records := splitRows(rows)
	swap.Current, swap.Answered = records[swap.Next.Key]
	noteSwap(swap, numbers)
	if try := latest.Load(); try != nil {
		noteInsert(ops, numbers, try.sent, try.landBy, err)
	}
	grants := make([]driver.Grant, len(ops))
	for i, op := range ops {
		grants[i], op.claim.granted = op.grant, swap.Done()
	}
	return grants, err
}

// acquireIfNoRecord makes the first try for new claims that leave the record as it is.
// That waits for nobody's transaction, and so can share a batch with other calls.
func (s *Store) acquireIfNoRecord(ctx context.Context, ops []*operation, swap *driver.Swap) ([]driver.Grant, error) {
	for _, op := range ops {
		op.recordKey = swap.Next.Key
	}
	grants, err := s.dispatcher.tryAll(ctx, ops)
	switch {
	case err != nil:
	case !slices.Contains(grants, driver.Grant{}):
		swap.Answered, swap.Current = true, swap.Next
	case ops[0].record.State != driver.Absent:
		swap.Answered, swap.Current = true, ops[0].record
	}
	return grants, err
}

// insertIfNoRecord is the batch of acquireIfNoRecord. It settles every operation.
func (s *Store) insertIfNoRecord(ctx context.Context, q querier, ops []*operation) error {
	sent, landBy := time.Now(), s.landBy()
	recordKeys := column(ops, func(op *operation) any { return []byte(op.recordKey) })
	rows, err := collect(ctx, q, s.sql["lock_insert_if_no_record"], scanRecord, append(insertArgs(newRows(ops), ops[0].lease, 0, landBy), recordKeys)...)
	tokens, records := splitRows(rows)
	noteInsert(ops, tokens, sent, landBy, err)
	for _, op := range ops {
		if err == nil && !op.settled {
			op.record = records[op.recordKey]
			op.settle(driver.ErrBusy)
		}
	}
	return err
}

// splitRows parts the rows of as_records, by name, from the real records, by key.
func splitRows(rows []driver.Record) (numbers map[string]int64, records map[string]driver.Record) {
	numbers, records = make(map[string]int64), make(map[string]driver.Record)
	for _, row := range rows {
		if row.State == driver.Absent {
			numbers[row.Attempt] = row.Updated.UnixMicro()
		} else {
			records[row.Key] = row
		}
	}
	return numbers, records
}

// swapAndFree replaces a record, and if so frees those of the keys that nobody else wants.
func (s *Store) swapAndFree(ctx context.Context, ops []*operation, swap *driver.Swap) error {
	if none := (driver.Revision{}); s.dialect != Postgres || swap.From == none || swap.Next.Revision == none {
		return errors.ErrUnsupported
	}
	swap.Sent = true
	args := append(recordArgs(swap.From, swap.Next, swap.Keep), idsAndOwners(ops)...)
	freed, err := withConn(ctx, s, time.Time{}, func(ctx context.Context, q querier) (map[string]int64, error) {
		return s.sql["swap_and_lock_release"].numbers(ctx, q, args...)
	})
	noteSwap(swap, freed)
	for _, op := range ops {
		op.moot = freed[op.claim.owner] > 0
	}
	if err == nil && !swap.Done() {
		return errors.New("sqlstore: the record has changed, so the keys were kept")
	}
	return err
}

func noteSwap(swap *driver.Swap, numbers map[string]int64) {
	if updated := numbers[swapped]; updated > 0 {
		swap.Answered, swap.Current = true, swap.Next
		swap.Current.Updated = time.UnixMicro(updated)
	}
}
