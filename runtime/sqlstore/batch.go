package sqlstore

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A batch is one statement that takes, renews or frees any number of keys, or else a
// poll of one key. An operation that the statement does not complete, mostly because
// somebody else is in the key's row, is left to a poll.
type batch struct {
	shape
	pollers []*poller
	pushed  bool         // it has joined the queue for a connection
	ops     []*operation // set when it starts
	abort   func()
}

// A shape is what the operations in one statement have in common.
type shape struct {
	store      *Store
	kind       kind
	lease      time.Duration
	ifNoRecord bool // see operation.recordKey
}

func (b *batch) run(ctx context.Context, q querier) error {
	s, sent := b.store, time.Now()
	switch b.kind {
	case acquiring:
		if b.ifNoRecord {
			return s.insertIfNoRecord(ctx, q, b.ops)
		}
		for _, p := range b.pollers {
			p.hint.hasRow = true
		}
		err := s.insert(ctx, q, b.ops)
		if err != nil || len(b.pollers) > 1 || b.ops[0].completed {
			return err
		}
		return b.pollers[0].joinQueue(ctx, q, b.ops[0])
	case renewing:
		renewed, err := s.change(ctx, q, "lock_renew", b.ops, leaseMicros(b.lease), s.serial.Add(1))
		for _, op := range b.ops {
			if renewed[op.claim.owner] > 0 {
				op.outcome = op.renewed(sent)
			} else if err == nil {
				op.claim.footprint.first = false
			}
		}
		return err
	case releasing:
		return s.free(ctx, q, "lock_release", b.ops, footprint{inRow: true, first: true})
	case vacating:
		return s.free(ctx, q, "lock_vacate", b.ops, footprint{inRow: true})
	default:
		return b.pollers[0].poll(ctx, q, b.ops)
	}
}

// free runs a statement that releases keys. The claims that it misses get the footprint missed.
func (s *Store) free(ctx context.Context, q querier, name string, ops []*operation, missed footprint) error {
	freed, err := s.change(ctx, q, name, ops)
	for _, op := range ops {
		op.claim.footprint = missed
		if freed[op.claim.owner] > 0 {
			op.claim.footprint = footprint{}
			op.complete(nil)
		}
	}
	return err
}

func (op *operation) renewed(sent time.Time) outcome {
	return outcome{completed: true, grant: driver.Grant{Term: driver.Term{Start: sent, Length: op.lease}}}
}

// column returns one value of each operation. They are in the order of the rows' ids,
// since statements that lock rows in the same order cannot deadlock.
func column(ops []*operation, value func(*operation) any) list {
	byID := func(a, b *operation) int { return bytes.Compare(a.claim.id, b.claim.id) }
	values := make(list, len(ops))
	for i, op := range slices.SortedFunc(slices.Values(ops), byID) {
		values[i] = value(op)
	}
	return values
}

// idsAndOwners returns the first two arguments of the statements about many keys.
func idsAndOwners(ops []*operation) []any {
	return []any{
		column(ops, func(op *operation) any { return op.claim.id }),
		column(ops, func(op *operation) any { return op.claim.owner }),
	}
}

// newRows returns the first four arguments of lock_insert.
func newRows(ops []*operation) []any {
	return append(idsAndOwners(ops),
		column(ops, func(op *operation) any { return []byte(op.claim.req.Key) }),
		column(ops, func(op *operation) any { return op.claim.labelJSON() }))
}

// insertArgs returns the arguments of lock_insert, for rows that stay until keepUntil.
func insertArgs(columns []any, lease time.Duration, keepUntil, notAfter int64) []any {
	_, _, othersJSON, _ := (&row{keepUntil: keepUntil}).split()
	// Revisions start at random, so that a write meant for an earlier row of the key does not match.
	return append(columns, rand.Int64N(1<<62), leaseMicros(lease), othersJSON, keepUntil, notAfter)
}

// notAfter is the database's time from which an insert that is sent now must do nothing.
// Without that limit, an insert that the network delays could take a key for a call that has left.
func (s *Store) notAfter() int64 { return s.clock.estimate() + driver.MaxReplyTimeout.Microseconds() }

// insert grants the keys that have no row. If there are several claims, none has been in a row yet.
func (s *Store) insert(ctx context.Context, q querier, ops []*operation) error {
	sent, notAfter := time.Now(), s.notAfter()
	tokens, err := s.insertRows(ctx, q, insertArgs(newRows(ops), ops[0].lease, ops[0].claim.footprint.notAfter, notAfter))
	noteInsert(ops, tokens, sent, notAfter, err)
	return err
}

// noteInsert grants the keys that an insert has returned tokens for.
func noteInsert(ops []*operation, tokens map[string]int64, sent time.Time, notAfter int64, err error) {
	for _, op := range ops {
		switch c := op.claim; {
		case tokens[c.owner] > 0:
			c.footprint = soleHolder
			op.outcome = outcome{completed: true, grant: c.grant(sent, tokens[c.owner])}
		case inDoubt(err):
			c.footprint.noteStrayInsert(notAfter)
		}
	}
}

func (f *footprint) noteStrayInsert(notAfter int64) {
	f.inRow, f.notAfter = true, max(f.notAfter, notAfter)
	f.strayInserts++
}

// insertRows runs lock_insert, and returns a token for the owner of each new row.
func (s *Store) insertRows(ctx context.Context, q querier, args []any) (map[string]int64, error) {
	if s.dialect != MySQL {
		return s.sql["lock_insert"].numbers(ctx, q, args...)
	}
	token, err := s.sql["lock_insert"].number(ctx, q, args...)
	if owners := args[1].(list); err != nil || len(owners) == 1 {
		return map[string]int64{owners[0].(string): token}, err
	}
	tokens, err := s.sql["lock_inserted"].numbers(ctx, q, args...)
	if err != nil {
		// Whatever kind of error this is, the insert has happened.
		return nil, errors.New("reading the new locks: " + err.Error())
	}
	return tokens, nil
}

// change runs the named statement on the rows of the operations' claims, and returns a positive
// number for the owner of each row that it changed.
//
// MySQL tells only how many those were. So there, a query first finds the rows that
// qualify, and if the statement then changes fewer, it counts as having missed them all.
func (s *Store) change(ctx context.Context, q querier, name string, ops []*operation, more ...any) (map[string]int64, error) {
	write, match := s.sql[name], s.sql[name+"_match"]
	args := func() []any { return append(idsAndOwners(ops), more...) }
	if s.dialect != MySQL {
		return write.numbers(ctx, q, args()...)
	}
	found := map[string]int64{ops[0].claim.owner: 1}
	if len(ops) > 1 {
		var err error
		found, err = match.numbers(ctx, q, args()...)
		if len(found) == 0 {
			return nil, err
		}
		ops = slices.DeleteFunc(slices.Clone(ops), func(op *operation) bool { return found[op.claim.owner] == 0 })
		for _, op := range ops {
			op.wasHeld = true
		}
	}
	n, err := write.affect(ctx, q, args()...)
	if int(n) < len(ops) {
		return nil, err
	}
	return found, nil
}
