package pgxstore

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/lockgen/lockgen/runtime/internal/txscope"
)

// rows are the results of a query in a call's transaction.
//
// Code that was written for a pool may run a statement while it has rows open. A
// transaction has only one connection, so the remaining rows then move to memory.
type rows struct {
	scope *txscope.Scope

	mu       sync.Mutex
	pgx.Rows // pgx's own, and after readAhead a *storedRows
	onRow    bool
	done     bool
	scanErr  error
}

// readAhead frees the connection. An error is left for the reader to find.
func (r *rows) readAhead() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.done {
		return nil
	}
	live := r.Rows
	stored := &storedRows{fields: slices.Clone(live.FieldDescriptions()), types: pgtype.NewMap()}
	stored.types.TryWrapScanPlanFuncs = live.Conn().TypeMap().TryWrapScanPlanFuncs
	for _, field := range stored.fields {
		if t, ok := live.Conn().TypeMap().TypeForOID(field.DataTypeOID); ok {
			register(stored.types, t)
		}
	}
	if r.onRow {
		stored.current = cloneRow(live.RawValues())
	}
	for live.Next() {
		stored.rest = append(stored.rest, cloneRow(live.RawValues()))
	}
	stored.tag, stored.errAtEnd = live.CommandTag(), live.Err()
	r.Rows = stored
	return nil
}

func cloneRow(values [][]byte) [][]byte {
	clone := make([][]byte, len(values))
	for i, value := range values {
		clone[i] = bytes.Clone(value)
	}
	return clone
}

// register adds t and its parts to types. The connection's own map cannot decode
// stored rows, because it is not safe for use while the connection is.
func register(types *pgtype.Map, t *pgtype.Type) {
	switch codec := t.Codec.(type) {
	case *pgtype.EnumCodec: // has a cache
		t = &pgtype.Type{Name: t.Name, OID: t.OID, Codec: new(pgtype.EnumCodec)}
	case *pgtype.ArrayCodec:
		register(types, codec.ElementType)
	case *pgtype.RangeCodec:
		register(types, codec.ElementType)
	case *pgtype.MultirangeCodec:
		register(types, codec.ElementType)
	case *pgtype.CompositeCodec:
		for _, field := range codec.Fields {
			register(types, field.Type)
		}
	}
	types.RegisterType(t)
}

func (r *rows) Next() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.onRow = r.Rows.Next()
	if !r.onRow {
		r.finish()
	}
	return r.onRow
}

func (r *rows) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Rows.Close()
	r.finish()
}

func (r *rows) finish() {
	r.onRow, r.done = false, true
	if r.Rows.Err() != nil {
		r.scope.Rely()
	}
}

func (r *rows) Scan(into ...any) (err error) {
	if scanner, ok := soleScanner(into); ok {
		err = scanner.ScanRow(r) // calls back, so it runs without the mutex
	} else {
		r.mu.Lock()
		err = r.Rows.Scan(into...)
		r.mu.Unlock()
	}
	if err != nil {
		r.Close()
		r.scanErr = cmp.Or(r.scanErr, err)
	}
	return err
}

func soleScanner(into []any) (scanner pgx.RowScanner, ok bool) {
	if len(into) == 1 {
		scanner, ok = into[0].(pgx.RowScanner)
	}
	return scanner, ok
}

func (r *rows) Values() ([]any, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.Rows.Values()
}

func locked[T any](r *rows, get func(pgx.Rows) T) T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return get(r.Rows)
}

func (r *rows) Err() error                    { return cmp.Or(r.scanErr, locked(r, pgx.Rows.Err)) }
func (r *rows) CommandTag() pgconn.CommandTag { return locked(r, pgx.Rows.CommandTag) }
func (r *rows) Conn() *pgx.Conn               { return locked(r, pgx.Rows.Conn) }

// TypeMap is called only where pgx has it among the methods of its rows.
func (r *rows) TypeMap() *pgtype.Map {
	return locked(r, func(rows pgx.Rows) *pgtype.Map { return rows.(interface{ TypeMap() *pgtype.Map }).TypeMap() })
}

// RawValues and FieldDescriptions return copies, since pgx reuses their memory
// for the next statement, which may come from another goroutine.

func (r *rows) RawValues() [][]byte {
	return locked(r, func(rows pgx.Rows) [][]byte { return cloneRow(rows.RawValues()) })
}

func (r *rows) FieldDescriptions() []pgconn.FieldDescription {
	return locked(r, func(rows pgx.Rows) []pgconn.FieldDescription { return slices.Clone(rows.FieldDescriptions()) })
}

// storedRows are rows in memory.
type storedRows struct {
	pgx.Rows // nil, as in tx

	fields        []pgconn.FieldDescription
	types         *pgtype.Map
	current       [][]byte
	rest          [][][]byte
	tag           pgconn.CommandTag
	err, errAtEnd error
}

func failedRows(err error) pgx.Rows {
	return &storedRows{types: pgtype.NewMap(), err: err, errAtEnd: err}
}

func (s *storedRows) Next() bool {
	if len(s.rest) == 0 {
		s.Close()
		return false
	}
	s.current, s.rest[0], s.rest = s.rest[0], nil, s.rest[1:]
	return true
}

func (s *storedRows) Close() { s.current, s.rest, s.err = nil, nil, s.errAtEnd }

func (s *storedRows) Scan(into ...any) error {
	return cmp.Or(s.err, pgx.ScanRow(s.types, s.fields, s.current, into...))
}

func (s *storedRows) Values() ([]any, error) {
	if s.current == nil {
		return nil, cmp.Or(s.err, errors.New("pgxstore: there is no current row"))
	}
	values := make([]any, len(s.fields))
	for i, field := range s.fields {
		t, known := s.types.TypeForOID(field.DataTypeOID)
		switch raw := s.current[i]; {
		case raw == nil:
		case known:
			var err error
			if values[i], err = t.Codec.DecodeValue(s.types, field.DataTypeOID, field.Format, raw); err != nil {
				return nil, err
			}
		case field.Format == pgx.TextFormatCode:
			values[i] = string(raw)
		default:
			values[i] = raw
		}
	}
	return values, nil
}

func (s *storedRows) Err() error                                   { return s.err }
func (s *storedRows) CommandTag() pgconn.CommandTag                { return s.tag }
func (s *storedRows) FieldDescriptions() []pgconn.FieldDescription { return s.fields }
func (s *storedRows) RawValues() [][]byte                          { return s.current }
func (s *storedRows) TypeMap() *pgtype.Map                         { return s.types }
func (s *storedRows) Conn() *pgx.Conn                              { return nil }

// A row is the first of some rows.
type row struct{ rows pgx.Rows }

func (r row) Scan(into ...any) error {
	if !r.rows.Next() {
		return cmp.Or(r.rows.Err(), pgx.ErrNoRows)
	}
	err := r.rows.Scan(into...)
	r.rows.Close()
	return cmp.Or(err, r.rows.Err())
}
