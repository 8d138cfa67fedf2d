package sqlstore

import (
	"context"
	"database/sql"
	"encoding/hex"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A querier is a connection or a transaction.
type querier interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
}

// A statement is SQL cut at its parameters, $1 and so on. They may repeat and
// come in any order. What stands between << and >> is written once for each item
// of the lists in it, with commas in between.
type statement struct {
	dialect  Dialect
	pieces   []piece
	insertID bool // yields its number through LAST_INSERT_ID
}

// A piece is text, followed by a parameter or a part that repeats.
type piece struct {
	text      string
	parameter int // counted from 1, or zero for none
	repeated  []piece
}

// A list is an argument that stands for several. Outside << and >> it is an array
// of PostgreSQL, where a text that never changes stays prepared.
type list []any

var placeholder = regexp.MustCompile(`\$(\d+)|<<(.*?)>>`)

// parsePieces cuts text first and then calls qualify, so that no name is taken for a parameter.
func parsePieces(text string, qualify func(string) string) (pieces []piece) {
	found := placeholder.FindAllStringSubmatch(text, -1)
	for i, between := range placeholder.Split(text, -1) {
		p := piece{text: qualify(between)}
		if i < len(found) {
			p.parameter, _ = strconv.Atoi(found[i][1])
			if p.parameter == 0 {
				p.repeated = parsePieces(found[i][2], qualify)
			}
		}
		pieces = append(pieces, p)
	}
	return pieces
}

// bind returns the text and the arguments that the database's driver takes. MySQL's
// would spend a further round trip on preparing a statement that has arguments.
func (st *statement) bind(args []any) (string, []any) { return st.write(args, st.dialect == MySQL) }

// write returns the text, with the arguments in it as literals if inline is set.
func (st *statement) write(args []any, inline bool) (text string, bound []any) {
	b := binder{dialect: st.dialect, inline: inline, args: args, text: make([]byte, 0, 1024)}
	b.write(st.pieces, -1)
	return string(b.text), b.bound
}

type binder struct {
	dialect     Dialect
	inline      bool
	args, bound []any
	text        []byte
}

// write adds the pieces, with the given item of each list unless that is negative.
// It reports whether the lists have further items.
func (b *binder) write(pieces []piece, item int) (more bool) {
	for _, p := range pieces {
		b.text = append(b.text, p.text...)
		for i, again := 0, p.repeated != nil; again; i++ {
			if i > 0 {
				b.text = append(b.text, ',')
			}
			again = b.write(p.repeated, i)
		}
		if p.parameter == 0 {
			continue
		}
		value := b.args[p.parameter-1]
		if values, isList := value.(list); isList && item >= 0 {
			value, more = values[item], item+1 < len(values)
		} else if isList && !b.inline {
			value = values.array()
		}
		switch {
		case b.inline:
			b.writeLiteral(value)
		case b.dialect == Postgres:
			b.bound = append(b.bound, value)
			b.text = strconv.AppendInt(append(b.text, '$'), int64(len(b.bound)), 10)
		default:
			b.bound, b.text = append(b.bound, value), append(b.text, '?')
		}
	}
	return more
}

// array writes a list as text, the one form of an array that every driver takes.
// Its strings are the names of owners, which the store makes from ASCII.
func (l list) array() string {
	var text []byte
	for _, item := range l {
		text = append(text, ',')
		if bytes, ok := item.([]byte); ok {
			text = hex.AppendEncode(append(text, `\\x`...), bytes)
		} else {
			text = strconv.AppendQuote(text, item.(string))
		}
	}
	return "{" + strings.TrimPrefix(string(text), ",") + "}"
}

// writeLiteral writes a value for MySQL or PostgreSQL. Text goes as hex digits, so no
// key, character set or setting can turn it into SQL.
func (b *binder) writeLiteral(value any) {
	switch v := value.(type) {
	case nil:
		b.text = append(b.text, "NULL"...)
	case int, int64:
		b.text = fmt.Append(b.text, v)
	case []byte:
		switch {
		case v == nil:
			b.writeLiteral(nil)
		case b.dialect == MySQL:
			b.text = fmt.Appendf(b.text, "x'%x'", v)
		default:
			b.text = fmt.Appendf(b.text, `E'\\x%x'`, v)
		}
	case string:
		if b.dialect == MySQL {
			b.writeLiteral([]byte(v))
			return
		}
		b.text = append(b.text, "E'"...)
		for i := range len(v) {
			b.text = hex.AppendEncode(append(b.text, `\x`...), []byte{v[i]})
		}
		b.text = append(b.text, '\'')
	case list:
		b.text = append(b.text, "ARRAY["...)
		for i, item := range v {
			if i > 0 {
				b.text = append(b.text, ',')
			}
			b.writeLiteral(item)
		}
		b.text = append(b.text, ']')
	default:
		panic(fmt.Sprintf("sqlstore: no literal for a %T", value))
	}
}

// affect runs the statement and counts the rows that it changed.
func (st *statement) affect(ctx context.Context, q querier, args ...any) (int64, error) {
	text, bound := st.bind(args)
	result, err := q.ExecContext(ctx, text, bound...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// each runs the statement and scans its rows. It always reads to the end: a
// write can return a row and then fail to commit.
func (st *statement) each(ctx context.Context, q querier, scan func(*sql.Rows) error, args ...any) error {
	text, bound := st.bind(args)
	rows, err := q.QueryContext(ctx, text, bound...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// number runs a statement that yields a number, and returns zero if it gave none.
func (st *statement) number(ctx context.Context, q querier, args ...any) (int64, error) {
	if st.insertID {
		text, _ := st.bind(args)
		result, err := q.ExecContext(ctx, text)
		if err != nil {
			return 0, err
		}
		return result.LastInsertId()
	}
	var n int64
	if err := st.each(ctx, q, func(rows *sql.Rows) error { return rows.Scan(&n) }, args...); err != nil {
		return 0, err
	}
	return n, nil
}

// numbers runs a statement that returns a name and a number in each row.
func (st *statement) numbers(ctx context.Context, q querier, args ...any) (map[string]int64, error) {
	numbers := make(map[string]int64)
	var name string
	var n int64
	err := st.each(ctx, q, func(rows *sql.Rows) error {
		err := rows.Scan(&name, &n)
		numbers[name] = n
		return err
	}, args...)
	if err != nil {
		return nil, err
	}
	return numbers, nil
}

// collect runs a query and returns what scan makes of each row.
func collect[T any](ctx context.Context, q querier, st *statement, scan func(*sql.Rows) (T, error), args ...any) ([]T, error) {
	var all []T
	err := st.each(ctx, q, func(rows *sql.Rows) error {
		item, err := scan(rows)
		all = append(all, item)
		return err
	}, args...)
	if err != nil {
		return nil, err
	}
	return all, nil
}

func scanValue[T any](rows *sql.Rows) (value T, err error) {
	err = rows.Scan(&value)
	return value, err
}
