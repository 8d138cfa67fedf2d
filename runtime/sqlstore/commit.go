package sqlstore

import (
	"context"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// probe makes sure that the transaction is the one that was begun, and can commit.
// A body may have swallowed an error, after which PostgreSQL would turn COMMIT into
// a rollback, and MySQL may have begun another transaction.
func (t *transaction) probe() error {
	switch {
	case t.store.dialect == MySQL:
		return t.Exec("RELEASE " + marker)
	case t.store.dialect == Postgres && !t.scope.Verified():
		return t.Exec(marker)
	}
	return nil
}

func (t *transaction) commit() error {
	if err := t.probe(); err != nil {
		t.rollback()
		return fmt.Errorf("sqlstore: the transaction failed before its commit: %w", err)
	}
	// Nothing ever cancels a COMMIT. PostgreSQL would stop waiting for its synchronous
	// standby and show the transaction to a retry, though a failover can still lose it.
	// Left alone, a slow commit keeps its connection and its guards until it ends.
	ctx := context.WithoutCancel(t.life)
	err := t.end(func() (err error) {
		if t.store.dialect != SQLite {
			return t.exec(ctx, "COMMIT")
		}
		// Outside WAL mode a reader makes COMMIT fail, and it can be tried again.
		_ = driver.Retry(ctx, time.Time{}, driver.MaxReplyTimeout-time.Second, func() error { // err has the result
			if err = t.exec(ctx, "COMMIT"); err != nil && classify(err) == collided {
				return err
			}
			return nil
		})
		return err
	})
	switch {
	case err == nil:
		return nil
	case classify(err) == collided || classify(err) == rejected:
		return fmt.Errorf("sqlstore: the commit was refused, and the transaction rolled back: %w", err)
	default:
		return fmt.Errorf("sqlstore: %w: %w", driver.ErrCommitUnknown, err)
	}
}

var errRollBack = errors.New("roll back")

func (t *transaction) rollback() {
	_ = t.end(func() error { // if ROLLBACK fails, the connection is closed, and that rolls back too
		if t.scope.Drain() != nil {
			t.abandon()
		}
		return errRollBack
	})
}

// end calls finish, rolls back if that fails, and gives up the connection. If the
// database stays silent, all this goes on in the background.
func (t *transaction) end(finish func() error) error {
	result, closed := make(chan error, 1), make(chan struct{})
	go func() {
		defer close(closed)
		err := finish()
		result <- err
		t.close(err != nil)
	}()
	_, silence := driver.Await(context.Background(), t.store.monitor, time.Time{}, nil, closed)
	t.abandon()
	select {
	case err := <-result:
		return err
	default:
		return silence
	}
}

// close returns the connection to the pool, or drops it if its state is in doubt.
func (t *transaction) close(rollBack bool) {
	defer t.leave()
	defer t.conn.Close()

	ctx, sqlite := t.life, t.store.dialect == SQLite
	if sqlite { // a database in memory would go with its connection, so that is never dropped
		ctx = context.WithoutCancel(ctx)
	}
	err := ctx.Err()
	if err == nil && rollBack {
		err = t.exec(ctx, "ROLLBACK")
	}
	// Before the schema check has passed, this would hide a data source that has autocommit off.
	if err == nil && t.store.dialect == MySQL && t.store.scope.Load() != nil {
		err = t.exec(ctx, "SET autocommit = 1 + 0 * RELEASE_ALL_LOCKS()")
	}
	if t.onReplica {
		t.store.discard(ctx, t.conn)
		return
	}
	if err != nil && !sqlite {
		_ = t.conn.Raw(func(any) error { return sqldriver.ErrBadConn })
		return
	}
	for statement := range t.prepared {
		_ = statement.Close()
	}
}
