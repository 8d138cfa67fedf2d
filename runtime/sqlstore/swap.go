package sqlstore

import (
	"context"
	"errors"
	"slices"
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
	repeat, deadline := claims[0].(*claim).asked, claims[0].(*claim).req.Deadline
	var grants []driver.Grant
	var err error
	if !repeat {
		if grants, err = s.insertAndSwap(ctx, operations(claims, acquiring), swap); err != nil || swap.Done() {
			return grants, err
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
	return make([]driver.Grant, len(claims)), errors.Join(s.ReleaseAll(ctx, claims, nil)...)
}

// insertAndSwap makes the first try for new claims, which no poller knows yet.
func (s *Store) insertAndSwap(ctx context.Context, ops []*operation, swap *driver.Swap) ([]driver.Grant, error) {
	s.dispatcher.lockForCaller()
	for _, op := range ops {
		s.dispatcher.setActive(op.claim, true)
	}
	s.dispatcher.dispatch()

	sent, landBy := time.Now(), s.landBy()
	insert := s.sql["lock_insert_and_swap"]
	if swap.Next.Revision == swap.From {
		insert = s.sql["lock_insert_if_no_record"]
	}
	tokens, err := s.swapWith(ctx, insert, ops[0].deadline, swap, insertArgs(columns(ops), ops[0].lease, 0, landBy))
	grants := make([]driver.Grant, len(ops))
	for i, op := range ops {
		switch c := op.claim; {
		case tokens[c.owner] > 0:
			c.footprint, c.granted, grants[i] = soleHolder, swap.Done(), c.grant(sent, tokens[c.owner])
		case inDoubt(err):
			c.footprint.noteStrayInsert(landBy)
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
	freed, err := s.swapWith(ctx, s.sql["swap_and_lock_release"], time.Time{}, swap, columns(ops))
	for _, op := range ops {
		op.moot = freed[op.claim.owner] > 0
	}
	if err == nil && !swap.Done() {
		return errors.New("sqlstore: the record has changed, so the keys were kept")
	}
	return err
}

func (s *Store) swapWith(ctx context.Context, st *statement, deadline time.Time, swap *driver.Swap, lockArgs []any) (map[string]int64, error) {
	args := append(recordArgs(swap.From, swap.Next, swap.Keep), lockArgs...)
	numbers, err := withConn(ctx, s, deadline, func(ctx context.Context, q querier) (map[string]int64, error) {
		return st.numbers(ctx, q, args...)
	})
	if updated := numbers[swapped]; updated > 0 {
		swap.Answered, swap.Current = true, swap.Next
		swap.Current.Updated = time.UnixMicro(updated)
	}
	return numbers, err
}
