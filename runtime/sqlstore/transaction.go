package sqlstore

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// staleConns is how many connections are tried if they prove to be closed.
const staleConns = 3

// A transaction owns a connection from its BEGIN until the session is as it was.
type transaction struct {
	store *Store
	conn  *sql.Conn
	tx    *sql.Tx

	// sever ends the context of tx. That is not the caller's, under which
	// database/sql would roll back in the background, perhaps after the unlock.
	sever context.CancelFunc

	seat           int  // the reader's seat that it tries first on MySQL, so that retries take no more
	sessionChanged bool // MySQL's autocommit is off, and it may have named locks

	aborted atomic.Pointer[error] // why a nested call had to end the transaction
}

// begin makes one try at a transaction that has the request's keys.
func (s *Store) begin(ctx context.Context, req driver.TxRequest) (*transaction, error) {
	for try := 1; ; try++ {
		conn, err := s.pool.borrow(ctx)
		if err != nil {
			return nil, err
		}
		life, sever := context.WithCancel(context.WithoutCancel(ctx))
		t := &transaction{store: s, conn: conn, sever: sever, seat: rand.N(readerSeats)}
		if err = t.open(ctx, life, req); err == nil {
			return t, nil
		}
		t.rollback()
		if classify(err) == collided {
			return nil, driver.ErrBusy
		}
		if try == staleConns || !errors.Is(err, sqldriver.ErrBadConn) {
			return nil, err
		}
	}
}

func (t *transaction) open(ctx, life context.Context, req driver.TxRequest) (err error) {
	s := t.store
	limited, cancel := context.WithTimeout(ctx, driver.MaxReplyTimeout)
	defer cancel()
	stop := context.AfterFunc(limited, t.sever)
	defer func() {
		if !stop() {
			err = errNoReply
		}
	}()

	if s.dialect == SQLite {
		restore, err := suspendBusyTimeout(life, t.conn)
		if err != nil {
			return err
		}
		defer restore()
	}
	err = s.checkSchemaOnce(limited, t.conn)
	if err == nil && s.dialect == MySQL {
		// Otherwise what the body writes after a deadlock would commit by itself.
		t.sessionChanged = true
		_, err = t.conn.ExecContext(limited, "SET autocommit = 0")
	}
	if err == nil {
		t.tx, err = t.conn.BeginTx(life, &sql.TxOptions{Isolation: s.isolation})
	}
	if err == nil {
		err = t.guard(limited, req)
	}
	if err == nil {
		err = newLevel(t, nil).mark(limited)
	}
	return err
}

// suspendBusyTimeout keeps SQLite from sleeping past a deadline.
func suspendBusyTimeout(ctx context.Context, conn *sql.Conn) (restore func(), err error) {
	ctx = context.WithoutCancel(ctx)
	var millis int
	if err := conn.QueryRowContext(ctx, "PRAGMA busy_timeout").Scan(&millis); err != nil {
		return nil, err
	}
	set := func(millis int) { _, _ = conn.ExecContext(ctx, "PRAGMA busy_timeout = "+strconv.Itoa(millis)) }
	set(0)
	return func() { set(millis) }, nil
}

// exec runs one of the store's own statements in the transaction.
func (t *transaction) exec(ctx context.Context, text string) error {
	limited, cancel := context.WithTimeout(ctx, driver.MaxReplyTimeout)
	defer cancel()
	_, err := t.tx.ExecContext(limited, text)
	if err != nil && limited.Err() != nil {
		return errNoReply
	}
	return err
}

// execOrAbort runs a statement without which the transaction must not go on.
func (t *transaction) execOrAbort(ctx context.Context, text string) error {
	err := t.exec(ctx, text)
	if err != nil && t.aborted.CompareAndSwap(nil, &err) {
		_ = t.tx.Rollback() // from here on the outer body's statements fail
	}
	return err
}

func (t *transaction) commit(ctx context.Context) error {
	err := t.end(ctx, func() error {
		if t.store.dialect != SQLite {
			return t.tx.Commit()
		}
		// Outside WAL mode a reader makes COMMIT fail. It can be tried again,
		// but not through sql.Tx, which is only told of the end afterwards.
		defer t.tx.Rollback() //nolint:errcheck // nothing is left to undo after a commit
		giveUp := time.Now().Add(driver.MaxReplyTimeout)
		for try := 0; ; try++ {
			_, err := t.tx.ExecContext(context.WithoutCancel(ctx), "COMMIT")
			if err == nil || classify(err) != collided || time.Now().After(giveUp) || driver.Sleep(ctx, driver.Backoff(min(try, 6))) != nil {
				return err
			}
		}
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

func (t *transaction) rollback() {
	over, cancel := context.WithCancel(context.Background())
	cancel()
	// If it fails, the connection is closed, and that rolls back too.
	_ = t.end(over, func() error {
		if t.tx == nil {
			return nil
		}
		return t.tx.Rollback()
	})
}

// end commits or rolls back, and gives up the connection. Once ctx is over it
// waits for driver.MaxReplyTimeout more: not every driver can interrupt either.
func (t *transaction) end(ctx context.Context, finish func() error) error {
	defer t.sever()
	result, closed := make(chan error, 1), make(chan struct{})
	go func() {
		defer close(closed)
		err := finish()
		result <- err
		t.close(context.WithoutCancel(ctx), err != nil)
	}()
	select {
	case <-closed:
	case <-ctx.Done():
		select {
		case <-closed:
		case <-time.After(driver.MaxReplyTimeout):
		}
	}
	select {
	case err := <-result:
		return err
	default:
		return errNoReply
	}
}

// close returns the connection to the pool, or drops it if its state is in doubt.
func (t *transaction) close(ctx context.Context, doubtful bool) {
	if t.sessionChanged && !doubtful {
		ctx, cancel := context.WithTimeout(ctx, driver.MaxReplyTimeout)
		defer cancel()
		_, err := t.conn.ExecContext(ctx, "SET autocommit = 1 + 0 * RELEASE_ALL_LOCKS()")
		doubtful = err != nil
	}
	if doubtful && t.store.dialect != SQLite { // a database in memory would go with its connection
		_ = t.conn.Raw(func(any) error { return sqldriver.ErrBadConn })
	}
	_ = t.conn.Close() // fails only if it is closed already
}
