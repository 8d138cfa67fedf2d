package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/txscope"
)

// A transaction owns a connection from its BEGIN until the session is as it was.
//
// It sends BEGIN and COMMIT as statements, and does not use a sql.Tx. That would
// cost a round trip before the locks, roll back in the background when a context
// ends, and let the driver cancel the commit.
type transaction struct {
	store     *Store
	conn      *sql.Conn
	release   func() // frees its slots in txLimit and fileWriter
	scope     *txscope.Scope
	outermost driver.TxRequest

	isolation       sql.IsolationLevel
	raisedForBinlog bool // MySQL does not allow the isolation level that was asked for
	onReplica       bool // the connection leads to a server that takes no writes
	createdRecord   bool // the record of the outermost request went with the BEGIN

	// ctx is the context of the store's own statements. It is not the caller's,
	// since drivers close the connection of a statement that is cut short.
	ctx    context.Context
	cancel context.CancelFunc

	prepared map[*sql.Stmt]bool // the body's open statements, only for the user of the connection
}

func transactionOf(scope *txscope.Scope) *transaction { return scope.Conn().(*transaction) }

// openSavepoint is a savepoint whose absence shows that the transaction has ended.
const openSavepoint = "SAVEPOINT lockgen_open"

// errEndedEarly is in doubt because the cause may have been a commit, by a
// statement of the body or by DDL on MySQL.
var errEndedEarly = fmt.Errorf("sqlstore: %w: the transaction ended in the middle of the body", driver.ErrCommitUnknown)

// tryBegin makes one try at a transaction that has the request's keys.
func (s *Store) tryBegin(ctx context.Context, req driver.TxRequest) (*transaction, error) {
	if err := s.fileWriter.AcquireBy(ctx, req.Deadline); err != nil {
		return nil, err
	}
	s.moveLimit()
	releaseSlot, err := s.acquireTxSlot(ctx)
	if err != nil {
		s.fileWriter.Release()
		return nil, err
	}
	release := func() {
		releaseSlot()
		s.fileWriter.Release()
	}
	conn, err := s.borrow(ctx, ctx)
	if err != nil {
		release()
		return nil, err
	}
	t := &transaction{store: s, conn: conn, release: release, outermost: req, isolation: s.isolation, prepared: map[*sql.Stmt]bool{}}
	t.ctx, t.cancel = context.WithCancel(context.WithoutCancel(ctx))
	t.scope = txscope.New(t, s.db, req.Used)
	var deadline time.Time
	if req.Swap != nil && s.dialect == Postgres {
		deadline = req.Deadline // the record may have to wait for a duplicate's transaction
	}
	if err := t.request(ctx, deadline, t.open); err != nil {
		t.onReplica = classify(err) == readOnly
		t.rollback()
		if classify(err) == conflict {
			return nil, driver.ErrBusy
		}
		return nil, err
	}
	return t, nil
}

func (t *transaction) open(ctx context.Context) error {
	if t.store.dialect == SQLite {
		restore, err := suspendBusyTimeout(ctx, t.conn)
		if err != nil {
			return err
		}
		defer restore()
	}
	if err := t.store.checkSchemaOnce(ctx, t.conn); err != nil {
		return err
	}
	switch t.store.dialect {
	case Postgres:
		return t.openOnPostgres(ctx)
	case MySQL:
		return t.openOnMySQL(ctx)
	default:
		return t.exec(ctx, "BEGIN IMMEDIATE") // the file's one write lock covers every key
	}
}

func (t *transaction) openOnMySQL(ctx context.Context) error {
	if t.store.logsStatements.Load() == nil {
		var logs bool
		err := t.conn.QueryRowContext(ctx, "SELECT @@log_bin AND @@sql_log_bin AND @@binlog_format = 'STATEMENT'").Scan(&logs)
		if err != nil {
			return err
		}
		t.store.logsStatements.Store(&logs)
	}
	// Such a server fails every write below REPEATABLE READ. That level is as safe for
	// the outermost call, whose snapshot is taken at its first read, after its locks.
	if *t.store.logsStatements.Load() && t.isolation != sql.LevelDefault && t.isolation < sql.LevelRepeatableRead {
		t.isolation, t.raisedForBinlog = sql.LevelRepeatableRead, true
	}
	// Unlike START TRANSACTION, this keeps what the body writes after a deadlock from committing by itself.
	err := t.exec(ctx, "SET autocommit = 0")
	if err == nil && t.isolation != sql.LevelDefault {
		err = t.exec(ctx, "SET TRANSACTION"+isolationClause(t.isolation))
	}
	if err == nil {
		err = t.lockOnMySQL(ctx, t.outermost)
	}
	if err == nil {
		err = t.exec(ctx, openSavepoint)
	}
	return err
}

func isolationClause(level sql.IsolationLevel) string {
	switch level {
	case sql.LevelDefault:
		return ""
	case sql.LevelSnapshot:
		level = sql.LevelRepeatableRead
	default:
	}
	return " ISOLATION LEVEL " + strings.ToUpper(level.String())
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

func (t *transaction) exec(ctx context.Context, text string) error {
	_, err := t.conn.ExecContext(ctx, text)
	return err
}

// request runs statements of the store. If ctx ends first or the database stays
// silent, it cuts them short, and the transaction can only be rolled back. The
// deadline is that of the call's wait, or zero.
func (t *transaction) request(ctx context.Context, deadline time.Time, statements func(context.Context) error) error {
	replies := make(chan error, 1)
	go func() { replies <- statements(t.ctx) }()
	reply, err := driver.Await(ctx, t.store.monitor, deadline, nil, replies)
	if err != nil {
		t.cancel()
		t.scope.Abort(err)
		if t.store.dialect == SQLite {
			<-replies // the connection will be used again, so a BEGIN must not follow its ROLLBACK
		}
		return err
	}
	if reply == nil {
		t.store.monitor.Answered()
	}
	return reply
}

// Exec implements [txscope.Conn].
func (t *transaction) Exec(text string) error {
	err := t.request(context.Background(), time.Time{}, func(ctx context.Context) error { return t.exec(ctx, text) })
	if err != nil && (classify(err) == missingSavepoint || sqlState(err) == "25P01") { // no transaction is active
		return fmt.Errorf("%w: %w", errEndedEarly, err)
	}
	return err
}

// CheckOpen implements [txscope.Conn]. SQLite answers some errors, such as a full
// disk, by rolling the transaction back, and then carries on without one.
func (t *transaction) CheckOpen() error {
	if t.store.dialect != SQLite {
		return nil
	}
	if err := t.exec(context.Background(), "BEGIN"); err == nil { // it fails inside a transaction
		return errEndedEarly
	}
	return nil
}

// Raw implements [txscope.Conn].
func (t *transaction) Raw(use func(any) error) error { return t.conn.Raw(use) }
