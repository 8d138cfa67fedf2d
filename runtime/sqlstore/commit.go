package sqlstore

import (
	"context"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// checkIntact makes sure that the transaction is the one that was begun, and can commit.
// A body may have swallowed an error, after which PostgreSQL would turn COMMIT into
// a rollback, and MySQL may have begun another transaction.
func (t *transaction) checkIntact() error {
	switch {
	case t.store.dialect == MySQL:
		return t.Exec("RELEASE " + openSavepoint)
	case t.store.dialect == Postgres && !t.scope.Verified():
		return t.Exec(openSavepoint)
	}
	return nil
}

func (t *transaction) commit() error {
	if err := t.checkIntact(); err != nil {
		t.rollback()
		return fmt.Errorf("sqlstore: the transaction failed before its commit: %w", err)
	}
	// Nothing ever cancels a COMMIT. PostgreSQL would stop waiting for its synchronous
	// standby and show the transaction to a retry, though a failover can still lose it.
	// Left alone, a slow commit keeps its connection and its locks until it ends.
	ctx := context.WithoutCancel(t.ctx)
	err := t.end(func() (err error) {
		if t.store.dialect != SQLite {
			return t.exec(ctx, "COMMIT")
		}
		// Outside WAL mode a reader makes COMMIT fail, and it can be tried again.
		_ = driver.Retry(ctx, time.Time{}, driver.MaxReplyTimeout-time.Second, func() error { // err has the result
			err = t.exec(ctx, "COMMIT")
			if classify(err) == conflict {
				return err
			}
			return nil
		})
		return err
	})
	switch {
	case err == nil:
		return nil
	case classify(err) == conflict || classify(err) == rejected:
		return fmt.Errorf("sqlstore: the commit was refused, and the transaction rolled back: %w", err)
	default:
		return fmt.Errorf("sqlstore: %w: %w", driver.ErrCommitUnknown, err)
	}
}

var errRollBack = errors.New("roll back")

func (t *transaction) rollback() {
	_ = t.end(func() error { // if ROLLBACK fails, the connection is closed, and that rolls back too
		if err := t.scope.Drain(); err != nil {
			t.cancel()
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
	t.cancel()
	select {
	case err := <-result:
		return err
	default:
		return silence
	}
}

// close returns the connection to the pool, or drops it if its state is in doubt.
func (t *transaction) close(rollBack bool) {
	defer t.release()
	defer t.conn.Close()

	ctx, sqlite := t.ctx, t.store.dialect == SQLite
	if sqlite { // a database in memory would go with its connection, so that is never dropped
		ctx = context.WithoutCancel(ctx)
	}
	err := ctx.Err()
	if err == nil && rollBack {
		err = t.exec(ctx, "ROLLBACK")
	}
	// Until the schema check has passed, autocommit stays as it is: the check must see if it is off.
	if err == nil && t.store.dialect == MySQL && t.store.database.Load() != nil {
		err = t.exec(ctx, "SET autocommit = 1 + 0 * RELEASE_ALL_LOCKS()") // both in one round trip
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
