package sqlstore

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A transaction takes the database's own lock on each of its keys. That keeps other
// transactions off the key even if the distributed lock was lost.
//
// These are named locks, and not locks on rows. A row would have to stay for each key,
// or be inserted by the transaction, and InnoDB turns a wait for such a row into a gap
// lock that stops unrelated keys. The names are a stored format: processes of
// different releases must agree on them.

// errLockTableFull goes away when other transactions end.
var errLockTableFull = errors.New("sqlstore: PostgreSQL has no room for a lock on each key of the transaction: " +
	"raise max_locks_per_transaction, or use shorter lists")

// openOnPostgres begins the transaction, takes its locks and, if it can, creates
// its record, all in one round trip.
func (t *transaction) openOnPostgres(ctx context.Context) error {
	begin, req := step{text: "BEGIN" + isolationClause(t.isolation)}, t.outermost
	swap := req.Swap
	if swap == nil || swap.From != (driver.Revision{}) || swap.Keep != 0 {
		return t.lockOnPostgres(ctx, t.store, req, begin)
	}
	err := t.tryLocks(ctx, req, begin, t.store.step("tx_lock_and_insert_record", append(recordArgs(swap.From, swap.Next, 0), txLockKeys(req))...))
	if errors.Is(err, driver.ErrBusy) { // a key is busy, or there is a record, which the body will find
		return t.lockOnPostgres(ctx, t.store, req)
	}
	t.createdRecord = err == nil
	return err
}

// lockOnPostgres makes one try at the request's locks in the schema of s, after the given statements.
func (t *transaction) lockOnPostgres(ctx context.Context, s *Store, req driver.TxRequest, first ...step) error {
	return t.tryLocks(ctx, req, append(first, s.step("check_writable"), s.step("tx_lock", txLockKeys(req)))...)
}

func txLockKeys(req driver.TxRequest) list {
	keys := make(list, len(req.Keys))
	for i, key := range req.Keys {
		keys[i] = []byte("\x00" + key)
	}
	return keys
}

// tryLocks runs a pipeline whose last statement affects one row if it gets the request's locks.
func (t *transaction) tryLocks(ctx context.Context, req driver.TxRequest, steps ...step) error {
	last, tryLock := &steps[len(steps)-1], "pg_try_advisory_xact_lock"
	if req.Mode == driver.Read {
		tryLock += "_shared"
	}
	last.text = strings.Replace(last.text, "<try_lock>", tryLock, 1)
	affected, err := t.pipeline(ctx, steps...)
	switch {
	case sqlState(err) == "53200": // out of memory
		return fmt.Errorf("%w: %w", errLockTableFull, err)
	case err == nil && affected != 1:
		return driver.ErrBusy
	}
	return err
}

// lockOnMySQL makes one try at the request's locks.
func (t *transaction) lockOnMySQL(ctx context.Context, req driver.TxRequest) error {
	names := make([]string, len(req.Keys))
	for i, key := range req.Keys {
		sum := sha256.Sum256([]byte(*t.store.database.Load() + "\x00" + key))
		names[i] = "SELECT 'lockgen:" + hex.EncodeToString(sum[:16]) + "' AS name"
	}
	text, _ := t.store.sql["tx_lock"].bind(nil)
	text = strings.Replace(text, "<take>", mysqlTake[req.Mode], 1)
	text = strings.Replace(text, "<names>", strings.Join(names, " UNION ALL "), 1)
	var busy, perhapsReplica bool
	err := t.conn.QueryRowContext(ctx, text).Scan(&busy, &perhapsReplica)
	if err == nil && perhapsReplica {
		_, err = t.store.sql["check_writable"].affect(ctx, t.conn)
	}
	if err == nil && busy {
		return driver.ErrBusy
	}
	return err
}

// MySQL's named locks have no shared mode. So a writer takes the name and then
// looks for readers, while a reader takes one of the name's slots and then looks
// for a writer. readerSlots is thus how many transactions can read one key at once.
const readerSlots = 32

var mysqlTake = [...]string{driver.Write: mysqlTakeForWriting(), driver.Read: mysqlTakeForReading()}

func readerSlot(number int) string { return fmt.Sprintf("CONCAT(name, '/%d')", number) }

func heldByAnother(name string) string {
	return "IFNULL(IS_USED_LOCK(" + name + "), CONNECTION_ID()) <> CONNECTION_ID()"
}

func mysqlTakeForWriting() string {
	readers := make([]string, readerSlots)
	for i := range readers {
		readers[i] = heldByAnother(readerSlot(i))
	}
	return "CASE WHEN IFNULL(GET_LOCK(name, 0), 0) = 0 THEN 0 WHEN " + strings.Join(readers, " OR ") +
		" THEN 0 * RELEASE_LOCK(name) ELSE 1 END"
}

func mysqlTakeForReading() string {
	var text strings.Builder
	text.WriteString("CASE")
	for i := range readerSlots {
		fmt.Fprintf(&text, " WHEN GET_LOCK(%s, 0) = 1 THEN IF(%s, 0 * RELEASE_LOCK(%[1]s), 1)", readerSlot(i), heldByAnother("name"))
	}
	return text.String() + " ELSE 0 END"
}

// retryWhileBusy repeats try while a lock is busy, until the deadline. A wait in the
// database could not be cancelled without losing the transaction.
func retryWhileBusy(ctx context.Context, deadline time.Time, try func() error) error {
	for tries := 0; ; tries++ {
		err := try()
		var pause time.Duration
		switch {
		case err != nil && ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, driver.ErrBusy):
			pause = driver.Backoff(min(tries+1, 6))
		case errors.Is(err, errLockTableFull):
			pause = driver.Backoff(tries + 8) // each try fills the table for a moment
		default:
			return err
		}
		if !deadline.IsZero() {
			pause = min(pause, time.Until(deadline))
		}
		if pause <= 0 {
			return err
		}
		if err := driver.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}
