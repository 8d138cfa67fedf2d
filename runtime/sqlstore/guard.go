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

// A guard is the database's own lock on a key, which keeps other transactions off
// it even if the distributed lock was lost.
//
// Guards are named locks rather than locks on rows. A row would have to stay for
// each key, or be inserted by the transaction, and InnoDB turns a wait for such a
// row into a gap lock that stops unrelated keys. The names are a stored format:
// processes of different releases must agree on them.

// text returns a statement that has no parameters, but may have <blanks>.
func (s *Store) text(name string) string {
	text, _ := s.sql[name].bind(nil)
	return text
}

// fill fills in the blanks of a statement.
func fill(text string, blanksAndTexts ...string) string {
	for i := 0; i < len(blanksAndTexts); i += 2 {
		text = strings.ReplaceAll(text, blanksAndTexts[i], blanksAndTexts[i+1])
	}
	return text
}

// errLockTableFull passes once other transactions have ended.
var errLockTableFull = errors.New("sqlstore: PostgreSQL has no room for a lock on each key of the transaction; " +
	"raise max_locks_per_transaction, or use shorter lists")

// openOnPostgres begins the transaction, takes its guards and, if it can, creates
// its record, all in one round trip.
func (t *transaction) openOnPostgres(ctx context.Context) error {
	begin, swap := "BEGIN"+isolationClause(t.isolation)+"; ", t.outermost.Swap
	if swap == nil || swap.From != (driver.Revision{}) || swap.Keep != 0 {
		return t.guardOnPostgres(ctx, begin+t.store.text("guard"), t.outermost)
	}
	err := t.guardOnPostgres(ctx, begin+fill(t.store.text("guard_and_insert"), "<record>", postgresValues(swap.Next)), t.outermost)
	if errors.Is(err, driver.ErrBusy) { // or else there is a record, which the body will find
		return t.guardOnPostgres(ctx, t.store.text("guard"), t.outermost)
	}
	t.swapped = err == nil
	return err
}

// postgresValues writes the first columns of a record.
func postgresValues(r driver.Record) string {
	return strings.Join([]string{
		byteaLiteral([]byte(r.Key)), textLiteral(r.Attempt), textLiteral(string(r.State)),
		byteaLiteral([]byte(r.Name)), byteaLiteral(r.Fingerprint), byteaLiteral(r.Result),
	}, ", ")
}

// These literals hold hex digits, so no value or setting can turn them into SQL.

func byteaLiteral(value []byte) string {
	if value == nil {
		return "NULL"
	}
	return `E'\\x` + hex.EncodeToString(value) + "'"
}

func textLiteral(value string) string {
	text := []byte("E'")
	for i := range len(value) {
		text = hex.AppendEncode(append(text, `\x`...), []byte{value[i]})
	}
	return string(text) + "'"
}

// guardOnPostgres makes one try at the request's guards, with statements that affect
// one row if they get them. Drivers allow several at once where there is no argument.
func (t *transaction) guardOnPostgres(ctx context.Context, statements string, req driver.TxRequest) error {
	keys := make([]string, len(req.Keys))
	for i, key := range req.Keys {
		keys[i] = byteaLiteral([]byte("\x00" + key))
	}
	tryLock := "pg_try_advisory_xact_lock"
	if req.Mode == driver.Read {
		tryLock += "_shared"
	}
	result, err := t.conn.ExecContext(ctx, fill(statements, "<keys>", strings.Join(keys, ","), "<try_lock>", tryLock))
	if sqlState(err) == "53200" { // out of memory
		return fmt.Errorf("%w: %w", errLockTableFull, err)
	}
	if err != nil {
		return err
	}
	taken, err := result.RowsAffected()
	if err == nil && taken != 1 {
		return driver.ErrBusy
	}
	return err
}

// guardOnMySQL makes one try at the request's guards.
func (t *transaction) guardOnMySQL(ctx context.Context, req driver.TxRequest) error {
	names := make([]string, len(req.Keys))
	for i, key := range req.Keys {
		sum := sha256.Sum256([]byte(*t.store.scope.Load() + "\x00" + key))
		names[i] = "SELECT 'lockgen:" + hex.EncodeToString(sum[:16]) + "' AS name"
	}
	text := fill(t.store.text("guard"), "<names>", strings.Join(names, " UNION ALL "), "<take>", mysqlTake[req.Mode])
	var busy, perhapsReplica bool
	err := t.conn.QueryRowContext(ctx, text).Scan(&busy, &perhapsReplica)
	if err == nil && perhapsReplica {
		err = t.exec(ctx, t.store.text("check_writable"))
	}
	if err == nil && busy {
		return driver.ErrBusy
	}
	return err
}

// MySQL's named locks have no shared mode. So a writer takes the name and then
// looks for readers, while a reader takes one of the name's seats and then looks
// for a writer. readerSeats is thus how many transactions can read one key at once.
const readerSeats = 32

var mysqlTake = [...]string{driver.Write: mysqlTakeForWriting(), driver.Read: mysqlTakeForReading()}

func seat(number int) string { return fmt.Sprintf("CONCAT(name, '/%d')", number) }

func heldByAnother(name string) string {
	return "IFNULL(IS_USED_LOCK(" + name + "), CONNECTION_ID()) <> CONNECTION_ID()"
}

func mysqlTakeForWriting() string {
	readers := make([]string, readerSeats)
	for i := range readers {
		readers[i] = heldByAnother(seat(i))
	}
	return "CASE WHEN IFNULL(GET_LOCK(name, 0), 0) = 0 THEN 0 WHEN " + strings.Join(readers, " OR ") +
		" THEN 0 * RELEASE_LOCK(name) ELSE 1 END"
}

func mysqlTakeForReading() string {
	var text strings.Builder
	text.WriteString("CASE")
	for i := range readerSeats {
		fmt.Fprintf(&text, " WHEN GET_LOCK(%s, 0) = 1 THEN IF(%s, 0 * RELEASE_LOCK(%[1]s), 1)", seat(i), heldByAnother("name"))
	}
	return text.String() + " ELSE 0 END"
}

// pollGuards repeats try while a guard is busy, until the deadline. A wait in the
// database could not be cancelled without losing the transaction.
func pollGuards(ctx context.Context, deadline time.Time, try func() error) error {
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

// sqlState returns PostgreSQL's code for an error, or nothing.
func sqlState(err error) string {
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) {
		return coded.SQLState()
	}
	return ""
}
