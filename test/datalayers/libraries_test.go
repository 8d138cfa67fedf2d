package datalayers

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"testing"

	entdialect "entgo.io/ent/dialect"
	entsql "entgo.io/ent/dialect/sql"
	"entgo.io/ent/dialect/sql/sqlgraph"
	"entgo.io/ent/schema/field"
	"github.com/jmoiron/sqlx"
	gormmysql "gorm.io/driver/mysql"
	gormpostgres "gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/lockgen/lockgen/runtime/sqlstore"
)

type entry struct {
	ID   int
	Note string
}

// A repository is written for a plain pool, and knows nothing of lockgen.
type repository struct {
	add   func(ctx context.Context, id int) error
	count func(context.Context) (int, error)

	// inTx runs work in a transaction of the library's own.
	inTx func(ctx context.Context, work func(add func(id int) error) error) error
}

var libraries = map[string]func(shop, *sql.DB) repository{
	"sql":           onSQL,
	"sqlx":          onSQLX,
	"gorm":          func(s shop, db *sql.DB) repository { return onGORM(s, db, false) },
	"gorm prepared": func(s shop, db *sql.DB) repository { return onGORM(s, db, true) },
	"ent":           onEnt,
}

func TestLibrariesJoinTheTransaction(t *testing.T) {
	onEachDatabase(t, func(s shop, db *sql.DB) {
		for name, open := range libraries {
			s.Run(name, func(t *testing.T) {
				s := s
				s.T = t
				s.exec("DELETE FROM entries")
				checkRepository(s, open(s, db))
			})
		}
	})
}

func checkRepository(s shop, r repository) {
	ownTransactions := func(ctx context.Context) error {
		s.must(r.add(ctx, 1))
		s.must(r.inTx(ctx, func(add func(int) error) error { return errors.Join(add(2), add(4)) }))
		s.want(r.inTx(ctx, func(add func(int) error) error { return errors.Join(add(8), errBody) }), errBody)
		if r.inTx(ctx, func(add func(int) error) error { return errors.Join(add(16), add(1)) }) == nil {
			s.Error("a duplicate was written")
		}
		if n, err := r.count(ctx); n != 3 || err != nil {
			s.Errorf("the body counts %d entries (error %v), want 3", n, err)
		}
		return r.add(ctx, 32)
	}
	s.wantAtomic(1+2+4+32, ownTransactions)

	// One repository calls another while its own transaction is open.
	s.wantAtomic(1+2+4, func(ctx context.Context) error {
		return r.inTx(ctx, func(add func(int) error) error {
			return errors.Join(add(1), r.inTx(ctx, func(add func(int) error) error { return add(2) }), r.add(ctx, 4))
		})
	})

	s.wantAtomic(1<<16-1, func(ctx context.Context) error {
		var all sync.WaitGroup
		errs := make([]error, 8)
		for i := range errs {
			all.Go(func() {
				_, errCount := r.count(ctx)
				errs[i] = errors.Join(errCount, r.add(ctx, 1<<i), r.inTx(ctx, func(add func(int) error) error { return add(256 << i) }))
			})
		}
		all.Wait()
		return errors.Join(errs...)
	})

	var late context.Context
	s.must(s.call(func(ctx context.Context) error { late = context.WithoutCancel(ctx); return r.add(ctx, 1) }))
	if r.add(late, 2) == nil || r.inTx(late, func(add func(int) error) error { return add(4) }) == nil {
		s.Error("a write went through after its call had ended")
	}
	s.must(r.add(sqlstore.WithoutTx(late), 8))
	s.wantSum(1 + 8)

	// With any other context, the handle is the pool.
	s.exec("DELETE FROM entries")
	s.must(ownTransactions(s.Context()))
	s.wantSum(1 + 2 + 4 + 32)
}

// finish ends a transaction as its work asks.
func finish(tx interface {
	Commit() error
	Rollback() error
}, err error,
) error {
	if err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}

// onSQL prepares its statement once, as sqlc's prepared queries do.
func onSQL(s shop, db *sql.DB) repository {
	placeholder := map[bool]string{true: "$1", false: "?"}[s.dialect == sqlstore.Postgres]
	insert, err := db.PrepareContext(s.Context(), "INSERT INTO entries (id) VALUES ("+placeholder+")")
	s.must(err)
	return repository{
		add: func(ctx context.Context, id int) error {
			_, err := insert.ExecContext(ctx, id)
			return err
		},
		count: func(ctx context.Context) (n int, err error) {
			err = db.QueryRowContext(ctx, "SELECT count(*) FROM entries").Scan(&n)
			return n, err
		},
		inTx: func(ctx context.Context, work func(func(int) error) error) error {
			tx, err := db.BeginTx(ctx, nil)
			if err != nil {
				return err
			}
			return finish(tx, work(func(id int) error {
				_, err := tx.Stmt(insert).Exec(id) //nolint:noctx // the transaction alone must be enough
				return err
			}))
		},
	}
}

func onSQLX(s shop, plain *sql.DB) repository {
	const insert = "INSERT INTO entries VALUES (:id, :note)"
	db := sqlx.NewDb(plain, string(s.dialect))
	return repository{
		add: func(ctx context.Context, id int) error {
			_, err := db.NamedExecContext(ctx, insert, entry{id, "plain"})
			return err
		},
		count: func(ctx context.Context) (int, error) {
			var all []entry
			err := db.SelectContext(ctx, &all, "SELECT * FROM entries")
			return len(all), err
		},
		inTx: func(ctx context.Context, work func(func(int) error) error) error {
			tx, err := db.BeginTxx(ctx, nil)
			if err != nil {
				return err
			}
			prepared, err := tx.PrepareNamedContext(ctx, insert)
			if err != nil {
				return finish(tx, err)
			}
			return finish(tx, work(func(id int) error {
				_, err := prepared.ExecContext(ctx, entry{id, "prepared"})
				return err
			}))
		},
	}
}

func onGORM(s shop, plain *sql.DB, prepare bool) repository {
	// GORM's own dialect for SQLite would compile the C library. These statements are the same in PostgreSQL's.
	dialect := gormpostgres.New(gormpostgres.Config{Conn: plain})
	if s.dialect == sqlstore.MySQL {
		dialect = gormmysql.New(gormmysql.Config{Conn: plain})
	}
	db, err := gorm.Open(dialect, &gorm.Config{PrepareStmt: prepare, Logger: logger.Discard})
	s.must(err)
	return repository{
		add: func(ctx context.Context, id int) error { return db.WithContext(ctx).Create(&entry{ID: id}).Error },
		count: func(ctx context.Context) (int, error) {
			var all []entry
			err := db.WithContext(ctx).Find(&all).Error
			return len(all), err
		},
		inTx: func(ctx context.Context, work func(func(int) error) error) error {
			return db.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
				return work(func(id int) error { return tx.Create(&entry{ID: id}).Error })
			})
		},
	}
}

// onEnt makes the calls that ent's generated clients make. UpdateNode, behind each
// UpdateOne, begins and commits a transaction of its own.
func onEnt(s shop, db *sql.DB) repository {
	name := map[sqlstore.Dialect]string{sqlstore.Postgres: entdialect.Postgres, sqlstore.MySQL: entdialect.MySQL, sqlstore.SQLite: entdialect.SQLite}
	client := entsql.OpenDB(name[s.dialect], db)
	add := func(ctx context.Context, on entdialect.Driver, id int) error {
		create := sqlgraph.NewCreateSpec("entries", &sqlgraph.FieldSpec{Column: "id", Type: field.TypeInt, Value: id})
		if err := sqlgraph.CreateNode(ctx, on, create); err != nil {
			return err
		}
		update := sqlgraph.NewUpdateSpec("entries", nil, &sqlgraph.FieldSpec{Column: "id", Type: field.TypeInt, Value: id})
		update.SetField("note", field.TypeString, fmt.Sprint(id))
		return sqlgraph.UpdateNode(ctx, on, update)
	}
	return repository{
		add: func(ctx context.Context, id int) error { return add(ctx, client, id) },
		count: func(ctx context.Context) (int, error) {
			return sqlgraph.CountNodes(ctx, client, sqlgraph.NewQuerySpec("entries", []string{"id"}, sqlgraph.NewFieldSpec("id", field.TypeInt)))
		},
		inTx: func(ctx context.Context, work func(func(int) error) error) error {
			tx, err := client.Tx(ctx)
			if err != nil {
				return err
			}
			return finish(tx, work(func(id int) error { return add(ctx, entTx{client, tx}, id) }))
		},
	}
}

// entTx is the driver of a transaction, as in a generated client.
type entTx struct {
	entdialect.Driver
	tx entdialect.Tx
}

func (d entTx) Exec(ctx context.Context, query string, args, v any) error {
	return d.tx.Exec(ctx, query, args, v)
}

func (d entTx) Query(ctx context.Context, query string, args, v any) error {
	return d.tx.Query(ctx, query, args, v)
}

func (d entTx) Tx(context.Context) (entdialect.Tx, error) { return entdialect.NopTx(d), nil }
