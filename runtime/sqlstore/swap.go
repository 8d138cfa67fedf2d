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
		grants, err = s.insertAndSwap(ctx, operations(claims, acquiring), swap)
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

	insert := s.sql["lock_insert_and_swap"]
	if swap.Next.Revision == swap.From {
		insert = s.sql["lock_insert_if_no_record"]
	}
	// The statement may wait for a connection, and this call may give up on it meanwhile.
	var sent time.Time
	var landBy atomic.Int64
	record, locks, lease := recordArgs(swap.From, swap.Next, swap.Keep), columns(ops), ops[0].lease
	rows, err := withConn(ctx, s, ops[0].deadline, func(ctx context.Context, q querier) ([]driver.Record, error) {
		sent = time.Now()
		landBy.Store(s.landBy())
		return collect(ctx, q, insert, scanRecord, slices.Concat(record, insertArgs(locks, lease, 0, landBy.Load()))...)
	})
	numbers := make(map[string]int64)
	for _, row := range rows {
		if row.State == driver.Absent { // see as_records
			numbers[row.Attempt] = row.Updated.UnixMicro()
		} else {
			swap.Answered, swap.Current = true, row
		}
	}
	noteSwap(swap, numbers)
	grants := make([]driver.Grant, len(ops))
	for i, op := range ops {
		switch c := op.claim; {
		case numbers[c.owner] > 0:
			c.footprint, c.granted, grants[i] = soleHolder, swap.Done(), c.grant(sent, numbers[c.owner])
		case inDoubt(err) && landBy.Load() != 0:
			c.footprint.noteStrayInsert(landBy.Load())
		}
	}
	return grants, err
}

// swapAndFree replaces a record, and if so frees those of the keys that nobody else wants.
func (s *Store) swapAndFree(ctx context.Context, ops []*operation, swap *driver.Swap) error {
	if none := (driver.Revision{}); s.dialect != Postgres || swap.From == none || swap.Next.Revision == none {
		return errors.ErrUnsupported
	}
	swap.Sent = true
	args := append(recordArgs(swap.From, swap.Next, swap.Keep), columns(ops)...)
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
