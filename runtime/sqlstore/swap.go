package sqlstore

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A swap is a compare-and-swap of an idempotency record: see [driver.Swap]. This file sends
// one in the same statement that takes or frees the call's keys, which only PostgreSQL can do.

// recordName is the name under which such a statement returns the time of the new record.
// Its other rows have the owner of each key that it changed.
const recordName = "record"

// acquireAndSwap takes all the keys and creates the record, or else takes nothing.
func (s *Store) acquireAndSwap(ctx context.Context, claims []driver.Claim, swap *driver.Swap) (grants []driver.Grant, err error) {
	if s.dialect != Postgres || swap.From != (driver.Revision{}) {
		return nil, errors.ErrUnsupported
	}
	swap.Sent = true
	first := claims[0].(*claim)
	switch {
	case first.withdrawn:
		// The release of an earlier try may yet arrive, and would free a key that this try took again.
		return s.withdraw(ctx, claims)
	case first.asked:
		grants, err = s.acquireAndSwapAgain(ctx, claims, swap)
	case swap.Next.Revision == swap.From:
		grants, err = s.acquireIfNoRecord(ctx, operations(claims, acquiring), swap)
	default:
		grants, err = s.insertAndSwap(ctx, operations(claims, acquiring), swap)
	}
	if err != nil || swap.Done() {
		return grants, err
	}
	if !swap.Answered {
		swap.Current, err = s.loadRecord(ctx, first.req.Deadline, swap.Next.Key)
		if err != nil {
			return nil, err
		}
		swap.Answered = true
	}
	return s.withdraw(ctx, claims)
}

func allGranted(grants []driver.Grant) bool {
	return len(grants) > 0 && !slices.Contains(grants, driver.Grant{})
}

// acquireAndSwapAgain follows a try that got no answer, and that may have run or may run
// yet. It takes the keys by themselves first, since that blocks the earlier statement.
func (s *Store) acquireAndSwapAgain(ctx context.Context, claims []driver.Claim, swap *driver.Swap) (grants []driver.Grant, _ error) {
	deadline := claims[0].(*claim).req.Deadline
	current, err := s.loadRecord(ctx, deadline, swap.Next.Key)
	if err == nil && (current.Revision == swap.From || current.Revision == swap.Next.Revision) {
		grants, err = s.AcquireAll(ctx, claims, nil)
	}
	if allGranted(grants) {
		current, err = withConn(ctx, s, deadline, func(ctx context.Context, q querier) (driver.Record, error) {
			return s.swapRecord(ctx, q, s.sql["record_select"], swap.From, swap.Next, swap.Keep)
		})
	}
	if err != nil {
		return nil, err
	}
	swap.Answered, swap.Current = true, current
	return grants, nil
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
		sent     time.Time
		notAfter int64
	}
	var latest atomic.Pointer[times]
	record, locks, lease := recordArgs(swap.From, swap.Next, swap.Keep), newRows(ops), ops[0].lease
	rows, err := withConn(ctx, s, ops[0].deadline, func(ctx context.Context, q querier) ([]driver.Record, error) {
		try := &times{time.Now(), s.notAfter()}
		latest.Store(try)
		return collect(ctx, q, s.sql["lock_insert_and_swap"], scanRecord, slices.Concat(record, insertArgs(locks, lease, 0, try.notAfter))...)
	})
	numbers, records := splitRows(rows)
	swap.Current, swap.Answered = records[swap.Next.Key]
	noteSwap(swap, numbers)
	if try := latest.Load(); try != nil {
		noteInsert(ops, numbers, try.sent, try.notAfter, err)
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
	case allGranted(grants):
		swap.Answered, swap.Current = true, swap.Next
	case ops[0].record.State != driver.Absent:
		swap.Answered, swap.Current = true, ops[0].record
	}
	return grants, err
}

// insertIfNoRecord is the batch of acquireIfNoRecord. It completes every operation.
func (s *Store) insertIfNoRecord(ctx context.Context, q querier, ops []*operation) error {
	sent, notAfter := time.Now(), s.notAfter()
	recordKeys := column(ops, func(op *operation) any { return []byte(op.recordKey) })
	rows, err := collect(ctx, q, s.sql["lock_insert_if_no_record"], scanRecord, append(insertArgs(newRows(ops), ops[0].lease, 0, notAfter), recordKeys)...)
	tokens, records := splitRows(rows)
	noteInsert(ops, tokens, sent, notAfter, err)
	for _, op := range ops {
		if err == nil && !op.completed {
			op.record = records[op.recordKey]
			op.complete(driver.ErrBusy)
		}
	}
	return err
}

// splitRows sorts the rows of a statement into the names and numbers of as_records, and the real records by key.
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
		op.needless = freed[op.claim.owner] > 0
	}
	if err == nil && !swap.Done() {
		return errors.New("sqlstore: the record has changed, so the keys were kept")
	}
	return err
}

func noteSwap(swap *driver.Swap, numbers map[string]int64) {
	if updated := numbers[recordName]; updated > 0 {
		swap.Answered, swap.Current = true, swap.Next
		swap.Current.Updated = time.UnixMicro(updated)
	}
}
