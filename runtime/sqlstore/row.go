package sqlstore

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"slices"

	"github.com/lockgen/lockgen/runtime/driver"
)

// tokenBlock is how many fencing tokens one draw reserves. The schema repeats it.
const tokenBlock = 32

// A row is all that the database knows of one key, less what has run out. It is
// read, changed in memory, and written back if its revision is still the same.
//
// The first holder has columns of its own, so that one statement can take a free
// key, renew it or free it. The others share a column of JSON.
type row struct {
	key      string
	exists   bool
	revision int64
	now      int64 // the database's time at the read

	holders []entry // one writer, or those who share the key
	waiters []entry // in order of arrival

	// keepUntil keeps the row, even empty, so that an unanswered insert which
	// arrives late finds a row and does nothing.
	keepUntil int64

	stale     bool // something had run out
	changed   bool
	durable   bool // somebody relies on the change, so it must survive a crash
	newWriter bool // the change grants the key to a writer, who needs a token
}

// An entry is one claim in a row.
type entry struct {
	label
	Owner   string `json:"owner"`
	Since   int64  `json:"since,omitempty"`
	Until   int64  `json:"until"`
	Renewal int64  `json:"renewal,omitempty"`

	// HandOff is the label that a waiter wants if the key is handed to it: see [listener].
	// PostgreSQL's lock_vacate relies on the order of these fields.
	HandOff []byte `json:"handOff,omitempty"`
}

// A label is the part of an entry that never changes.
//
// A permit is stored as a reader while it holds, and as a writer while it waits, since
// nobody may pass it. So code that knows no permits, and drops the field, does no harm.
type label struct {
	Read   bool   `json:"read,omitempty"`
	Permit bool   `json:"permit,omitempty"` // only for operators
	Name   string `json:"name,omitempty"`
	Host   string `json:"host,omitempty"`
	PID    int    `json:"pid,omitempty"`
}

// others is the JSON of the column of that name.
type others struct {
	Readers   []entry `json:"readers,omitempty"`
	Waiters   []entry `json:"waiters,omitempty"`
	KeepUntil int64   `json:"keepUntil,omitempty"`
}

func rowID(key string) []byte {
	sum := sha256.Sum256([]byte(key))
	return sum[:]
}

func scanRow(rows *sql.Rows) (*row, error) { return scanRowAnd(rows) }

// scanRowAnd scans lock_columns and any that follow them.
func scanRowAnd(rows *sql.Rows, more ...any) (*row, error) {
	var (
		r                          = &row{exists: true}
		first                      entry
		rest                       others
		key, labelJSON, othersJSON []byte
		othersUntil                int64
	)
	err := rows.Scan(append([]any{&key, &r.revision, &first.Owner, &labelJSON, &first.Since, &first.Until, &first.Renewal,
		&othersJSON, &othersUntil, &r.now}, more...)...)
	if err != nil {
		return nil, err
	}
	r.key = string(key)
	if err = json.Unmarshal(labelJSON, &first.label); err == nil {
		err = json.Unmarshal(othersJSON, &rest)
	}
	if err != nil {
		return nil, driver.Refuse("sqlstore: the row of key %q in lockgen_locks is damaged: delete it: %w", key, err)
	}
	if first.Owner != "" {
		r.holders = []entry{first}
	}
	r.holders, r.waiters = r.live(append(r.holders, rest.Readers...)), r.live(rest.Waiters)
	if rest.KeepUntil > r.now {
		r.keepUntil = rest.KeepUntil
	}
	return r, nil
}

func (r *row) live(entries []entry) []entry {
	kept := slices.DeleteFunc(entries, func(e entry) bool { return e.Until <= r.now })
	r.stale = r.stale || len(kept) < len(entries)
	return kept
}

// split encodes the row for its columns.
func (r *row) split() (first entry, labelJSON, othersJSON []byte, othersUntil int64) {
	rest := others{Waiters: r.waiters, KeepUntil: r.keepUntil}
	if len(r.holders) > 0 {
		first, rest.Readers = r.holders[0], r.holders[1:]
	}
	othersUntil = r.keepUntil
	for _, e := range slices.Concat(rest.Readers, rest.Waiters) {
		othersUntil = max(othersUntil, e.Until)
	}
	labelJSON, _ = json.Marshal(first.label) // strings and numbers always encode
	othersJSON, _ = json.Marshal(rest)
	return first, labelJSON, othersJSON, othersUntil
}

func (r *row) empty() bool { return len(r.holders) == 0 && len(r.waiters) == 0 && r.keepUntil == 0 }

func indexOf(entries []entry, owner string) int {
	return slices.IndexFunc(entries, func(e entry) bool { return e.Owner == owner })
}

// admits reports whether a claim may have the key now: nobody who holds it, or
// has waited longer, is in its way.
func (r *row) admits(owner string, req *driver.Request) bool {
	ahead := r.waiters
	if place := indexOf(ahead, owner); place >= 0 {
		ahead = ahead[:place]
	}
	writes := func(e entry) bool { return !e.Read }
	mayPass := len(ahead) == 0 || req.Mode == driver.Read && !slices.ContainsFunc(ahead, writes)
	return mayPass && !slices.ContainsFunc(r.holders, writes) && req.Admits(len(r.holders))
}

// remove takes a claim out of the row.
func (r *row) remove(owner string) {
	for _, entries := range []*[]entry{&r.holders, &r.waiters} {
		if i := indexOf(*entries, owner); i >= 0 {
			*entries, r.changed = slices.Delete(*entries, i, i+1), true
		}
	}
}

// loadRow reads a key's row, which need not exist, and the database's time.
func (s *Store) loadRow(ctx context.Context, q querier, key string) (*row, error) {
	return s.queryRow(ctx, q, key, s.sql["lock_select"], scanRow)
}

// takeOrLoadRow is loadRow for a writer that waits on PostgreSQL. If the writer is first in
// the queue and the key is free, the same statement grants the key and returns a token.
// That saves a round trip, in which a rival would often change the row.
func (s *Store) takeOrLoadRow(ctx context.Context, q querier, op *operation) (r *row, token int64, err error) {
	c := op.claim
	place, _ := json.Marshal(c.waiter(op.placeUntil)) // strings and numbers always encode
	scan := func(rows *sql.Rows) (*row, error) { return scanRowAnd(rows, &token) }
	r, err = s.queryRow(ctx, q, c.req.Key, s.sql["lock_take_or_select"], scan,
		c.owner, c.labelJSON(), leaseMicros(op.lease), op.placeUntil, append([]byte(`{"waiters":[`), place...))
	return r, token, err
}

// queryRow runs a statement whose arguments are the id of the key's row and more.
func (s *Store) queryRow(ctx context.Context, q querier, key string, st *statement, scan func(*sql.Rows) (*row, error), more ...any) (*row, error) {
	r := &row{key: key}
	found, err := collect(ctx, q, st, scan, append([]any{rowID(key)}, more...)...)
	if len(found) > 0 {
		r = found[0]
	} else if err == nil {
		r.now, err = s.sql["time"].number(ctx, q)
	}
	if err == nil {
		s.clock.observe(r.now)
	}
	return r, err
}

// saveRow writes back a row's changes, or returns errRowChanged if somebody else wrote
// first. If the row has a new writer, it returns a block of tokens.
func (s *Store) saveRow(ctx context.Context, q querier, r *row) (token int64, err error) {
	id := rowID(r.key)
	switch {
	case !r.changed || !r.exists && r.empty():
		return 0, nil
	case !r.exists: // the new row has no holder, and only keeps a stray insert out
		var tokens map[string]int64
		tokens, err = s.insertRows(ctx, q, insertArgs([]any{list{id}, list{""}, list{[]byte(r.key)}, list{[]byte("{}")}}, 0, r.keepUntil, s.notAfter()))
		token = tokens[""]
	case r.empty():
		token, err = s.sql["lock_delete"].affect(ctx, q, id, r.revision)
	default:
		token, err = s.updateRow(ctx, q, id, r)
	}
	if err == nil && token == 0 {
		return 0, errRowChanged
	}
	return token, err
}

// updateRow returns a positive number if it changed the row, and for a new writer its token.
func (s *Store) updateRow(ctx context.Context, q querier, id []byte, r *row) (token int64, err error) {
	first, labelJSON, othersJSON, othersUntil := r.split()
	args := []any{id, r.revision, first.Owner, labelJSON, first.Since, first.Until, first.Renewal, othersJSON, othersUntil}
	if s.dialect == Postgres {
		channel, payload := r.notification()
		return s.sql["lock_update_and_draw"].number(ctx, q, append(args, r.newWriter, r.durable, channel, payload)...)
	}
	token = 1
	if r.newWriter {
		// Drawn between the read and the write, the token is the newest if
		// the write succeeds: no other grant can have come in between.
		if token, err = s.sql["draw"].number(ctx, q, id); err != nil {
			return 0, err
		}
		if token <= 0 {
			return 0, driver.Refuse("sqlstore: the counter of fencing tokens is gone: %s", s.migrationAdvice())
		}
	}
	n, err := s.sql["lock_update"].affect(ctx, q, args...)
	if n == 0 {
		return 0, err
	}
	return token, nil
}
