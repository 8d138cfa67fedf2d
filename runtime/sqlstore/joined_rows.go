package sqlstore

import (
	"cmp"
	"database/sql"
	sqldriver "database/sql/driver"
	"io"
	"reflect"
	"sync"

	"github.com/lockgen/lockgen/runtime/internal/txscope"
)

// joinedRows passes on the rows of a real query as they are asked for.
//
// Code that was written for a pool may run a statement while it has rows open. A
// transaction has only one connection, so the remaining rows then move to memory.
type joinedRows struct {
	scope *txscope.Scope // nil outside tx=true

	mu      sync.Mutex
	live    *sql.Rows    // nil once it has been read to its end
	sets    []*resultSet // the first is the reader's, and the last is where live is
	targets []any        // reused for each Scan
	err     error        // what ended live
}

type resultSet struct {
	columns []string
	types   []*sql.ColumnType // nil until needed, since they cost more than a small query
	rows    [][]any           // fetched, and not yet passed on
}

func (r *joinedRows) startSet() {
	columns, err := r.live.Columns()
	r.sets = append(r.sets, &resultSet{columns: columns})
	if err != nil {
		r.finish(err)
	}
}

func (r *joinedRows) finish(err error) {
	r.err = cmp.Or(r.live.Err(), err, r.live.Close())
	r.live = nil
	if r.err != nil {
		r.scope.Rely()
	}
}

// loadTypes keeps the column types of the set where live is. They are lost once live has left it.
func (r *joinedRows) loadTypes() {
	if set := r.sets[len(r.sets)-1]; set.types == nil && r.live != nil {
		set.types, _ = r.live.ColumnTypes() // fails only if live has ended, which the reader finds out
	}
}

// fetch takes one step through the real rows.
func (r *joinedRows) fetch() {
	if !r.live.Next() {
		r.loadTypes()
		if r.live.Err() == nil && r.live.NextResultSet() {
			r.startSet()
		} else {
			r.finish(nil)
		}
		return
	}
	set := r.sets[len(r.sets)-1]
	row := make([]any, len(set.columns))
	r.targets = r.targets[:0]
	for i := range row {
		r.targets = append(r.targets, &row[i])
	}
	if err := r.live.Scan(r.targets...); err != nil {
		r.finish(err)
		return
	}
	set.rows = append(set.rows, row)
}

// readAhead frees the connection. An error is left for the reader to find.
func (r *joinedRows) readAhead() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.live != nil {
		r.loadTypes()
		r.fetch()
	}
	return nil
}

func (r *joinedRows) Next(into []sqldriver.Value) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	set := r.sets[0]
	if len(set.rows) == 0 && len(r.sets) == 1 && r.live != nil {
		r.fetch()
	}
	switch {
	case len(set.rows) > 0:
		for i, value := range set.rows[0] {
			into[i] = value
		}
		set.rows[0], set.rows = nil, set.rows[1:]
		return nil
	case len(r.sets) == 1 && r.err != nil:
		return r.err
	}
	return io.EOF
}

// HasNextResultSet is called only at the end of a set.
func (r *joinedRows) HasNextResultSet() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.sets) > 1
}

func (r *joinedRows) NextResultSet() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.sets) == 1 && r.live != nil {
		r.sets[0].rows = nil
		r.fetch()
	}
	if len(r.sets) == 1 {
		return cmp.Or(r.err, io.EOF)
	}
	r.sets = r.sets[1:]
	return nil
}

// Close reports a failure that came after the rows that were read, as when an
// INSERT returns a row and then cannot commit.
func (r *joinedRows) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.live != nil {
		r.finish(nil)
	}
	return r.err
}

func (r *joinedRows) Columns() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.sets[0].columns
}

func (r *joinedRows) column(i int) *sql.ColumnType {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.loadTypes()
	if types := r.sets[0].types; types != nil {
		return types[i]
	}
	return new(sql.ColumnType) // the query's context has ended
}

func (r *joinedRows) ColumnTypeScanType(i int) reflect.Type   { return r.column(i).ScanType() }
func (r *joinedRows) ColumnTypeDatabaseTypeName(i int) string { return r.column(i).DatabaseTypeName() }
func (r *joinedRows) ColumnTypeLength(i int) (int64, bool)    { return r.column(i).Length() }
func (r *joinedRows) ColumnTypeNullable(i int) (bool, bool)   { return r.column(i).Nullable() }

func (r *joinedRows) ColumnTypePrecisionScale(i int) (int64, int64, bool) {
	return r.column(i).DecimalSize()
}
