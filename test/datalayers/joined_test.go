package datalayers

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/memstore"
	"github.com/lockgen/lockgen/runtime/sqlstore"
)

type execer interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
}

func add(ctx context.Context, on execer, id int) error {
	_, err := on.ExecContext(ctx, fmt.Sprintf("INSERT INTO entries (id) VALUES (%d)", id))
	return err
}

func (s shop) wantText(err error, text string) {
	s.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		s.Fatalf("got error %v, want one that says %q", err, text)
	}
}

func TestStatementsRunWhileRowsAreOpen(t *testing.T) {
	onEachDatabase(t, func(s shop, db *sql.DB) {
		s.wantAtomic(1<<6-1, func(ctx context.Context) error {
			s.must(errors.Join(add(ctx, db, 1), add(ctx, db, 2), add(ctx, sqlstore.Tx(ctx), 4)))
			rows, err := db.QueryContext(ctx, "SELECT id FROM entries ORDER BY id")
			s.must(err)
			defer rows.Close()
			for rows.Next() {
				var id int
				s.must(rows.Scan(&id))
				s.must(add(ctx, db, id<<3))
			}
			return rows.Err()
		})

		var forgotten *sql.Rows
		s.must(s.call(func(ctx context.Context) (err error) {
			s.must(errors.Join(add(ctx, db, 1), add(ctx, db, 2)))
			forgotten, err = db.QueryContext(context.WithoutCancel(ctx), "SELECT id FROM entries ORDER BY id") //nolint:rowserrcheck // describe does
			return err
		}))
		s.wantSum(1 + 2)
		if got := describe(s, forgotten); !strings.HasSuffix(got, "[1][2]") {
			s.Errorf("rows that outlived their call are %s", got)
		}
	})
}

// describe prints all that a caller can learn from rows.
func describe(s shop, rows *sql.Rows) string {
	defer rows.Close()
	var text strings.Builder
	for more := true; more; more = rows.NextResultSet() {
		columns, err := rows.ColumnTypes()
		s.must(err)
		values, targets := make([]any, len(columns)), make([]any, len(columns))
		for i, column := range columns {
			targets[i] = &values[i]
			fmt.Fprint(&text, column.Name(), column.DatabaseTypeName(), column.ScanType())
			fmt.Fprintln(&text, fmt.Sprint(column.Length()), fmt.Sprint(column.Nullable()), fmt.Sprint(column.DecimalSize()))
		}
		for rows.Next() {
			s.must(rows.Scan(targets...))
			for _, value := range values {
				if _, isNumber := value.(int64); !isNumber {
					fmt.Fprint(&text, reflect.TypeOf(value))
				}
			}
			fmt.Fprint(&text, values)
		}
	}
	s.must(rows.Err())
	return text.String()
}

func TestResultsAreThoseOfThePool(t *testing.T) {
	onEachDatabase(t, func(s shop, db *sql.DB) {
		s.exec("INSERT INTO entries VALUES (1, NULL), (2, ''), (4, 'four')")
		query, args := "SELECT id, note, 1.5, CAST(2.25 AS DECIMAL(5, 2)) FROM entries ORDER BY id", []any(nil)
		switch s.dialect {
		case sqlstore.MySQL:
			query += "; SELECT id FROM entries WHERE id > 9; SELECT 'last'"
		case sqlstore.Postgres: // an argument that only pgx can convert
			query, args = strings.Replace(query, "ORDER", "WHERE id = ANY($1) ORDER", 1), []any{[]int{1, 2, 4}}
		case sqlstore.SQLite:
			query, args = strings.Replace(query, "ORDER", "WHERE id >= :least ORDER", 1), []any{sql.Named("least", 1)}
		}
		read := func(ctx context.Context, db *sql.DB, meanwhile func()) string {
			rows, err := db.QueryContext(ctx, query, args...)
			s.must(err)
			meanwhile()
			return describe(s, rows)
		}
		want := read(s.Context(), s.pool, func() {})
		got := []string{read(s.Context(), db, func() {})}
		s.must(s.call(func(ctx context.Context) error {
			got = append(got, read(ctx, db, func() {}), read(ctx, db, func() { s.must(add(ctx, db, 8)) }))
			return nil
		}))
		if want := []string{want, want, want}; !slices.Equal(got, want) {
			s.Errorf("outside, inside and from memory, got\n%q, want\n%q", got, want)
		}
		if s.pool.Stats().InUse > 0 {
			s.Error("a connection was not given back")
		}
	})
}

func TestConnKeepsItsSession(t *testing.T) {
	onEachDatabase(t, func(s shop, db *sql.DB) {
		s.pool.SetMaxIdleConns(0)
		conn, err := db.Conn(s.Context())
		s.must(err)
		for _, statement := range []string{"CREATE TEMPORARY TABLE mine (n INTEGER)", "INSERT INTO mine VALUES (1)"} {
			_, err = conn.ExecContext(s.Context(), statement)
			s.must(err)
		}
		s.wantAtomic(1, func(ctx context.Context) error { return add(ctx, conn, 1) })
		s.must(errors.Join(conn.Close(), db.Close()))
		if s.pool.PingContext(s.Context()) == nil {
			s.Error("the pool is open after its handle was closed")
		}
	})
}

func TestWhatCannotJoinIsAnError(t *testing.T) {
	onEachDatabase(t, func(s shop, db *sql.DB) {
		foreign, err := db.BeginTx(s.Context(), nil)
		s.must(err)
		s.wantText(s.call(func(ctx context.Context) error { return add(ctx, foreign, 1) }), "begin that transaction with the body's context")
		s.must(foreign.Commit())

		// The rollback would undo a write that is not the savepoint's own.
		s.wantText(s.call(func(ctx context.Context) error {
			tx, err := db.BeginTx(ctx, nil)
			s.must(errors.Join(err, add(ctx, tx, 1), add(ctx, db, 2)))
			_ = tx.Rollback()
			return nil
		}), "statements that ran beside it")

		s.wantText(s.call(func(ctx context.Context) error {
			s.must(add(ctx, db, 1))
			_ = sqlstore.Tx(ctx).Commit()
			return nil
		}), "return nil to commit")

		if s.dialect != sqlstore.SQLite {
			s.wantText(s.call(func(ctx context.Context) error {
				_, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelSerializable})
				return err
			}), "WithIsolation")
		} else { // this rolls everything back, as a full disk does
			s.want(s.call(func(ctx context.Context) error {
				_, _ = db.ExecContext(ctx, "INSERT OR ROLLBACK INTO entries (id) VALUES (1), (1)")
				_ = add(ctx, db, 2)
				return nil
			}), lock.ErrOutcomeUnknown)
		}
		s.wantSum(0)
	})
}

func TestTransactionLeftOpenIsNotCommitted(t *testing.T) {
	onEachDatabase(t, func(s shop, db *sql.DB) {
		var open *sql.Tx
		s.must(s.call(func(ctx context.Context) (err error) {
			s.must(add(ctx, db, 1))
			open, err = db.BeginTx(context.WithoutCancel(ctx), nil)
			s.must(err)
			return add(ctx, open, 2)
		}))
		s.want(add(s.Context(), open, 4), sql.ErrTxDone)
		s.want(open.Commit(), sql.ErrTxDone)
		s.wantSum(1)
	})
}

func TestWritesThatRaceWithTheEndOfTheCall(t *testing.T) {
	onEachDatabase(t, func(s shop, db *sql.DB) {
		for _, outcome := range []error{errBody, nil} {
			var writers sync.WaitGroup
			errs := make([]error, 16)
			s.want(s.call(func(ctx context.Context) error {
				ctx = context.WithoutCancel(ctx)
				for i := range errs {
					writers.Go(func() { errs[i] = add(ctx, db, 2<<i) })
				}
				return errors.Join(add(ctx, db, 1), outcome)
			}), outcome)
			writers.Wait()
			sum := 1
			for i, err := range errs {
				if err == nil {
					sum += 2 << i
				} else {
					s.want(err, sql.ErrTxDone)
				}
			}
			s.wantSum(map[error]int{nil: sum}[outcome])
		}
	})
}

func TestAfterCommit(t *testing.T) {
	onEachDatabase(t, func(s shop, db *sql.DB) {
		var sent []string
		send := func(ctx context.Context, message string) {
			sqlstore.AfterCommit(ctx, func(context.Context) { sent = append(sent, message) })
		}
		send(s.Context(), "at once")
		var committed, rolledBack context.Context
		s.want(s.call(func(ctx context.Context) error { rolledBack = ctx; send(ctx, "rolled back"); return errBody }), errBody)
		s.must(s.call(func(ctx context.Context) error {
			committed = ctx
			send(ctx, "first")
			_ = s.callOn(ctx, "undone", func(ctx context.Context) error { send(ctx, "undone"); return errBody })
			s.must(s.callOn(ctx, "kept", func(ctx context.Context) error { send(ctx, "nested"); return nil }))
			sqlstore.AfterCommit(ctx, func(ctx context.Context) {
				s.wantSum(1)
				s.want(s.locks.Do(s.Context(), "k", func(context.Context) error { return nil }, lock.Wait(0)), lock.ErrBusy)
				s.must(add(ctx, db, 2))
			})
			sent = append(sent, "end of body")
			return add(ctx, db, 1)
		}))
		send(rolledBack, "late and rolled back")
		send(committed, "late")
		if want := []string{"at once", "end of body", "first", "nested", "late"}; !slices.Equal(sent, want) {
			s.Errorf("sent %q, want %q", sent, want)
		}
		s.wantSum(1 + 2)
	})
}

// A service that changes one line goes on to set its limit on the handle, and may
// give the handle to a second store.
func TestHandleStandsInForThePool(t *testing.T) {
	t.Parallel()
	s, _ := newShop(t, sqlstore.Postgres)
	store := sqlstore.New(s.pool, s.dialect)
	db := store.DB()
	db.SetMaxOpenConns(4)
	s.manage(sqlstore.New(db, s.dialect), store)
	var callers sync.WaitGroup
	for i := range 12 {
		callers.Go(func() {
			err := s.callOn(s.Context(), fmt.Sprint(i), func(ctx context.Context) error {
				time.Sleep(10 * time.Millisecond)
				return errors.Join(add(ctx, db, 1<<i), add(sqlstore.WithoutTx(ctx), db, 1<<12<<i))
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	s.wantSum(1<<24 - 1)
	if limit := s.pool.Stats().MaxOpenConnections; limit != 4 {
		t.Errorf("the pool's limit is %d, want 4", limit)
	}

	s.manage(memstore.New(), store)
	s.must(s.call(func(ctx context.Context) error {
		s.must(db.Close())
		return add(ctx, sqlstore.Tx(ctx), 0)
	}))
}

// A cache of statements prepares each on the handle, at its first use.
func TestPreparingIsNoWorkThatARollbackCouldUndo(t *testing.T) {
	onEachDatabase(t, func(s shop, db *sql.DB) {
		s.wantAtomic(2, func(ctx context.Context) error {
			tx, err := db.BeginTx(ctx, nil)
			s.must(err)
			statement, err := db.PrepareContext(ctx, "INSERT INTO entries (id) VALUES (1)")
			s.must(err)
			_, err = tx.StmtContext(ctx, statement).ExecContext(ctx)
			return errors.Join(err, statement.Close(), tx.Rollback(), add(ctx, db, 2))
		})
	})
}

func TestStatementCannotEndTheTransaction(t *testing.T) {
	onEachDatabase(t, func(s shop, db *sql.DB) {
		for _, text := range []string{"BEGIN", "start transaction", "/* done */ COMMIT;", "ROLLBACK"} {
			err := s.call(func(ctx context.Context) error {
				s.must(add(ctx, db, 1))
				_, _ = db.ExecContext(ctx, text)
				return add(ctx, db, 2)
			})
			s.wantText(err, "BeginTx")
			s.wantSum(0)
		}
		s.wantAtomic(2, func(ctx context.Context) error {
			_, errSet := db.ExecContext(ctx, "SAVEPOINT mine")
			errAdd := add(ctx, db, 1)
			_, errUndo := db.ExecContext(ctx, "ROLLBACK TO SAVEPOINT mine")
			return errors.Join(errSet, errAdd, errUndo, add(ctx, db, 2))
		})
	})
}
