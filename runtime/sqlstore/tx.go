package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/txscope"
)

// Tx returns the transaction of the innermost tx=true call that ctx comes from,
// or nil if there is none. The store ends it: do not call its Commit or Rollback.
// Code that is given a *sql.DB joins the same transaction through [Store.DB].
func Tx(ctx context.Context) *sql.Tx {
	scope := txscope.Of(ctx, nil)
	if scope == nil {
		return nil
	}
	scope.Rely()
	return scope.Handle(func() (any, func()) { return openCallTx(scope) }).(*sql.Tx)
}

// AfterCommit calls fn once the transaction of ctx has committed, for work such as
// a message that must not go out before then. If ctx has no transaction, it calls
// fn at once.
//
// The functions run in the order in which they were given, before the outermost
// call frees its keys and returns. Their context has the values of ctx, but not its
// transaction or its cancellation. They do not run after a rollback, a commit that
// got no answer, or a crash, nor for a replay.
func AfterCommit(ctx context.Context, fn func(context.Context)) { txscope.AfterCommit(ctx, fn) }

// WithoutTx returns ctx without its transaction. Statements that [Store.DB] runs
// under it commit by themselves, on another connection.
func WithoutTx(ctx context.Context) context.Context { return txscope.Without(ctx) }

// Transact implements [driver.Transactor].
func (s *Store) Transact(ctx context.Context, req driver.TxRequest, body func(context.Context) error) error {
	for parent := txscope.Joined(ctx, s.db).Running(); parent != nil; parent = parent.Running() {
		nested, err := parent.Nest(ctx, req, func() error { return s.lockNested(ctx, parent, req) }, body)
		if nested {
			return err
		}
	}
	if caller := txscope.Of(ctx, s.db).Running(); caller != nil && transactionOf(caller).blocks(req) {
		return driver.Refuse("sqlstore: this call must commit apart from an enclosing tx=true call, since an idempotent " +
			"method without tx=true stands between them, and it would wait for that call's lock: give that method tx=true too")
	}
	t, err := s.begin(ctx, req)
	if err != nil {
		return s.explain(err)
	}
	if t.createdRecord {
		req.Swap.Answered, req.Swap.Current = true, req.Swap.Next
	}
	s.pruneIfDue()
	if err := t.scope.Run(ctx, body, t.commit, t.rollback); err != nil {
		return err
	}
	t.scope.Committed()
	return nil
}

// begin waits for a transaction that has the request's keys.
func (s *Store) begin(ctx context.Context, req driver.TxRequest) (t *transaction, err error) {
	if s.dialect == SQLite && !req.Deadline.IsZero() {
		// SQLite's one lock covers every key. A call that tries only once should
		// still get past a brief transaction on another.
		req.Deadline = req.Deadline.Add(driver.DeadlineGrace / 2)
	}
	// Between tries the connection goes back to the pool, and a new snapshot follows.
	err = retryWhileBusy(ctx, req.Deadline, func() (err error) {
		_ = driver.Retry(ctx, req.Deadline, driver.RetryLimit, func() error { // err has the result
			t, err = s.tryBegin(ctx, req)
			// After a failover, pooled connections may lead to a primary that has been demoted.
			// Each try drops one, and the last is sure to be on a new one.
			for old := s.db.Stats().OpenConnections; old >= 0 && classify(err) == readOnly; old-- {
				t, err = s.tryBegin(ctx, req)
			}
			if errors.Is(err, driver.ErrNoReply) || errors.Is(err, errLockTableFull) {
				return nil // no stale connection causes these
			}
			err = s.explain(err)
			return err
		})
		return err
	})
	return t, err
}

// lockNested takes the keys of a nested call for the transaction of parent. Another store
// on the pool may have begun that, and its locks are not those of s if its schema differs.
func (s *Store) lockNested(ctx context.Context, parent *txscope.Scope, req driver.TxRequest) error {
	t := transactionOf(parent)
	if s.dialect == SQLite || s.schema == t.store.schema && t.beganWith(req) {
		return nil
	}
	if t.raisedForBinlog {
		return driver.Refuse("sqlstore: binlog_format=STATEMENT rules out READ COMMITTED, so a nested tx=true call " +
			"could read data that is older than its lock: set binlog_format to ROW or MIXED, or give the outermost call its keys too")
	}
	return retryWhileBusy(ctx, req.Deadline, func() error {
		return parent.Do(ctx, func() error {
			return t.request(context.Background(), time.Time{}, func(ctx context.Context) error {
				if s.dialect == MySQL {
					return t.lockOnMySQL(ctx, req)
				}
				if err := s.checkSchemaOnce(ctx, t.conn); err != nil {
					return s.explain(err)
				}
				err := t.lockOnPostgres(ctx, s, req)
				if errors.Is(err, errLockTableFull) {
					return errors.New(err.Error()) // the error has aborted the transaction, so no other try follows
				}
				return err
			})
		})
	})
}

// beganWith reports whether the outermost call's locks cover those of req.
func (t *transaction) beganWith(req driver.TxRequest) bool {
	lacks := func(key string) bool { return !t.beganWithKey(key) }
	return (t.outermost.Mode == driver.Write || req.Mode == driver.Read) && !slices.ContainsFunc(req.Keys, lacks)
}

// blocks reports whether the outermost call's locks keep another transaction from those of req.
func (t *transaction) blocks(req driver.TxRequest) bool {
	eitherWrites := t.outermost.Mode == driver.Write || req.Mode == driver.Write
	return t.store.dialect == SQLite || eitherWrites && slices.ContainsFunc(req.Keys, t.beganWithKey)
}

func (t *transaction) beganWithKey(key string) bool {
	_, found := slices.BinarySearch(t.outermost.Keys, key)
	return found
}
