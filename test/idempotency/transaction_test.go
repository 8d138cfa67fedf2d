package idempotency_test

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	_ "github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/memstore"
	"github.com/lockgen/lockgen/runtime/sqlstore"
	"github.com/lockgen/lockgen/runtime/storetest/faultnet"
	"github.com/lockgen/lockgen/test/testserver"
)

var (
	postgres = testserver.Share(func(tb testing.TB) *testserver.Postgres { return testserver.StartPostgres(tb) })
	mariaDB  = testserver.Share(func(tb testing.TB) *testserver.MariaDB { return testserver.StartMariaDB(tb) })
)

// patient lets the tests read a SQLite file while an outcome is stored after its call.
const patient = "?_pragma=busy_timeout(10000)"

// A bank keeps a row for each charge.
type bank struct {
	*testing.T
	db      *sql.DB
	dialect sqlstore.Dialect
	store   *sqlstore.Store
}

func newBank(t *testing.T, db *sql.DB, dialect sqlstore.Dialect) bank {
	t.Cleanup(func() { _ = db.Close() })
	b := bank{t, db, dialect, sqlstore.New(db, dialect)}
	_, err := db.ExecContext(t.Context(), "CREATE TABLE charges (cents INT)")
	if err := errors.Join(err, b.store.Migrate(t.Context())); err != nil {
		t.Fatal(err)
	}
	return b
}

func forEachDatabase(t *testing.T, test func(bank)) {
	t.Parallel()
	for dialect, locate := range map[sqlstore.Dialect]func(*testing.T) (driver, source string){
		sqlstore.Postgres: func(t *testing.T) (string, string) { return "pgx", postgres(t).NewDatabase(t) },
		sqlstore.MySQL:    func(t *testing.T) (string, string) { return "mysql", mariaDB(t).NewDatabase(t) },
		sqlstore.SQLite:   func(t *testing.T) (string, string) { return "sqlite", filepath.Join(t.TempDir(), "bank.db") + patient },
	} {
		t.Run(string(dialect), func(t *testing.T) {
			t.Parallel()
			db, err := sql.Open(locate(t))
			if err != nil {
				t.Fatal(err)
			}
			test(newBank(t, db, dialect))
		})
	}
}

// process returns a manager whose locks exclude nobody else, as if they had all
// been lost.
func (b bank) process(opts ...lock.Option) *lock.Manager {
	return lock.NewManager(memstore.New(), append(opts, quiet, lock.WithTransactions(b.store))...)
}

func txCall() idempotency.Call {
	call := payCall()
	call.Lock.Tx, call.Lock.Wait = true, time.Minute
	return call
}

// charge writes a row and then goes on to end.
func charge(ctx context.Context, m *lock.Manager, call idempotency.Call, end func(context.Context) error) (receipt string, err error) {
	call.Results = []any{&receipt}
	err = idempotency.Do(ctx, m, call, func(ctx context.Context) error {
		if _, err := sqlstore.Tx(ctx).ExecContext(ctx, "INSERT INTO charges VALUES (100)"); err != nil {
			return err
		}
		receipt = "charged"
		return end(ctx)
	})
	return receipt, err
}

// expect makes a call, and counts the charges after it.
func (b bank) expect(m *lock.Manager, call idempotency.Call, end func(context.Context) error, want error, wantCharges int) {
	b.Helper()
	if receipt, err := charge(b.Context(), m, call, end); !errors.Is(err, want) || err == nil && receipt != "charged" {
		b.Errorf("got %q and %v, want error %v", receipt, err, want)
	}
	var charges int
	if err := b.db.QueryRowContext(b.Context(), "SELECT COUNT(*) FROM charges").Scan(&charges); err != nil || charges != wantCharges {
		b.Errorf("there are %d charges (error %v), want %d", charges, err, wantCharges)
	}
}

func TestRollbackLetsARetryRun(t *testing.T) {
	forEachDatabase(t, func(b bank) {
		b.expect(b.process(), txCall(), failWith(errDeclined), errDeclined, 0)
		b.expect(b.process(), txCall(), failWith(context.DeadlineExceeded), context.DeadlineExceeded, 0)
		func() {
			defer func() { _ = recover() }()
			b.expect(b.process(), txCall(), func(context.Context) error { panic("boom") }, nil, 0)
		}()
		ctx, cancel := context.WithCancel(b.Context())
		if receipt, err := charge(ctx, b.process(), txCall(), func(context.Context) error { cancel(); return nil }); receipt != "" || err == nil {
			b.Errorf("a call that did not commit returned %q and %v", receipt, err)
		}
		b.expect(b.process(), txCall(), succeed, nil, 1)
		b.expect(b.process(), txCall(), succeed, nil, 1)
	})
}

func TestDuplicatesChargeOnceWithoutAnyLock(t *testing.T) {
	forEachDatabase(t, func(b bank) {
		var all sync.WaitGroup
		for i := range 8 {
			all.Go(func() {
				call := txCall()
				call.Lock.Key += strconv.Itoa(i / 2) // half of them do not even share a row lock
				b.expect(b.process(), call, func(context.Context) error { time.Sleep(100 * time.Millisecond); return nil }, nil, 1)
			})
		}
		all.Wait()
	})
}

func TestUnknownOutlastsTheRollback(t *testing.T) {
	forEachDatabase(t, func(b bank) {
		b.expect(b.process(), txCall(), failWith(lock.Unknown(errDown)), errDown, 0)
		b.expect(b.process(), txCall(), succeed, lock.ErrOutcomeUnknown, 0)
		if err := resolve(b.Context(), b.process(), idempotency.NotDone()); err != nil {
			b.Fatal(err)
		}
		b.expect(b.process(), txCall(), succeed, nil, 1)
	})
}

func TestDuplicateUnderAnotherKeyDoesNotSlipInAtTheRollback(t *testing.T) {
	forEachDatabase(t, func(b bank) {
		m, elsewhere := b.process(), txCall()
		elsewhere.Lock.Key = "elsewhere"
		var duplicate sync.WaitGroup
		_, _ = charge(b.Context(), m, txCall(), func(context.Context) error {
			duplicate.Go(func() { b.expect(m, elsewhere, succeed, lock.ErrOutcomeUnknown, 0) })
			time.Sleep(300 * time.Millisecond)
			return lock.Unknown(errDown)
		})
		duplicate.Wait()
	})
}

// awaitRecord waits for a record that follows its caller's transaction, which was in its way.
func (b bank) awaitRecord(m *lock.Manager) {
	for end := time.Now().Add(20 * time.Second); time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
		if record, _ := idempotency.Lookup(b.Context(), m, "pay:1"); record.Attempt != "" {
			return
		}
	}
}

func TestUnknownOutlastsItsCallersTransaction(t *testing.T) {
	forEachDatabase(t, func(b bank) {
		m := b.process()
		err := m.Do(b.Context(), "checkout", func(ctx context.Context) error {
			_, err := charge(ctx, m, txCall(), failWith(lock.Unknown(errDown)))
			return err
		}, lock.InTransaction(), lock.Wait(time.Minute))
		if !errors.Is(err, errDown) {
			b.Fatal(err)
		}
		b.awaitRecord(m)
		b.expect(m, txCall(), succeed, lock.ErrOutcomeUnknown, 0)
	})
}

func TestNestedRecordRollsBackWithItsCaller(t *testing.T) {
	forEachDatabase(t, func(b bank) {
		m, outer := b.process(), txCall()
		outer.Key = "checkout:1"
		b.expect(m, outer, func(ctx context.Context) error {
			_, first := charge(ctx, m, txCall(), succeed)
			_, replay := charge(ctx, m, txCall(), failWith(errDown))
			if err := errors.Join(first, replay); err != nil {
				return err
			}
			return errDeclined
		}, errDeclined, 0)
		b.expect(m, txCall(), succeed, nil, 1)
	})
}

func TestRecordOfAnOutsideEffectSurvivesItsCallersRollback(t *testing.T) {
	forEachDatabase(t, func(b bank) {
		m, email, sent := b.process(lock.WithRecords(b.store)), payCall(), 0
		email.Key, email.Lock.Wait = "email:1", time.Second
		send := func(ctx context.Context) error {
			return idempotency.Do(ctx, m, email, func(context.Context) error { sent++; return nil })
		}
		want, wantSent := errDeclined, 1
		if b.dialect == sqlstore.SQLite { // its one writer is the caller
			want, wantSent = lock.ErrUnavailable, 0
		}
		for range 2 {
			b.expect(m, txCall(), func(ctx context.Context) error { return errors.Join(send(ctx), errDeclined) }, want, 0)
		}
		if sent != wantSent {
			b.Errorf("%d emails were sent, want %d", sent, wantSent)
		}
	})
}

// ticketCall returns a call without a record, whose ticket is in the database.
func (b bank) ticketCall() (*lock.Manager, idempotency.Call) {
	m, call := b.process(lock.WithRecords(b.store)), txCall()
	ticket, err := idempotency.Issue(b.Context(), m, time.Hour)
	if err != nil {
		b.Fatal(err)
	}
	call.Key, call.NeedsTicket, call.Ticket = "", true, ticket
	return m, call
}

func TestTicketInTheDatabaseRollsBackWithTheBody(t *testing.T) {
	forEachDatabase(t, func(b bank) {
		m, call := b.ticketCall()
		b.expect(m, call, failWith(errDeclined), errDeclined, 0)
		b.expect(m, call, succeed, nil, 1)
		b.expect(m, call, succeed, lock.ErrBadTicket, 1)
	})
}

func TestTicketStaysSpentAfterAnUnknownOutcome(t *testing.T) {
	forEachDatabase(t, func(b bank) {
		m, call := b.ticketCall()
		b.expect(m, call, failWith(lock.Unknown(errDown)), errDown, 0)
		b.expect(m, call, succeed, lock.ErrBadTicket, 0)
	})
}

func TestRetrySettlesAnyLostReply(t *testing.T) {
	t.Parallel()
	config, err := pgx.ParseConfig(postgres(t).NewDatabase(t))
	if err != nil {
		t.Fatal(err)
	}
	link := faultnet.NewLink()
	config.DialFunc = link.Dial
	b := newBank(t, stdlib.OpenDB(*config), sqlstore.Postgres)
	m, ambiguous := b.process(), false
	for reply := 1; ; reply++ {
		call := txCall()
		call.Key = "pay:" + strconv.Itoa(reply)
		link.DropReply(reply)
		_, err := charge(t.Context(), m, call, succeed)
		if link.Armed() {
			break // the call has fewer replies
		}
		ambiguous = ambiguous || errors.Is(err, lock.ErrOutcomeUnknown)
		b.expect(m, call, succeed, nil, reply)
	}
	if !ambiguous {
		t.Error("no lost reply was that of the commit")
	}
}

type eventCount struct {
	kind  lock.EventKind
	count atomic.Int64
}

func (c *eventCount) Observe(_ context.Context, e lock.Event) {
	if e.Kind == c.kind {
		c.count.Add(1)
	}
}

// An ending is that of a body which has acted where no rollback reaches.
type ending struct {
	end          func(hangUp func()) error
	first, retry error
	runs         int
}

var outsideEffects = map[string]ending{
	"hang-up":   {func(hangUp func()) error { hangUp(); return nil }, nil, nil, 1},
	"error":     {func(func()) error { return errDeclined }, errDeclined, errDeclined, 1},
	"timeout":   {func(func()) error { return context.DeadlineExceeded }, context.DeadlineExceeded, lock.ErrOutcomeUnknown, 1},
	"panic":     {func(func()) error { panic("boom") }, nil, lock.ErrOutcomeUnknown, 1},
	"retryable": {func(func()) error { return lock.Retryable(errDown) }, errDown, errDown, 2},
}

// wantSettled makes a call and its retry.
func (b bank) wantSettled(m *lock.Manager, name string, c ending, start func(context.Context)) {
	b.Helper()
	call, runs := txCall(), 0
	call.Key = name
	for _, want := range []error{c.first, c.retry} {
		ctx, hangUp := context.WithCancel(b.Context())
		var err error
		func() {
			defer func() { _ = recover() }()
			err = idempotency.Do(ctx, m, call, func(ctx context.Context) error { runs++; start(ctx); return c.end(hangUp) })
		}()
		hangUp()
		if !errors.Is(err, want) && (err == nil || want == nil || err.Error() != want.Error()) {
			b.Errorf("%s: got error %v, want %v", name, err, want)
		}
	}
	if runs != c.runs {
		b.Errorf("%s: the body ran %d times, want %d", name, runs, c.runs)
	}
}

func TestBodyThatIgnoresItsTransactionRunsOnce(t *testing.T) {
	forEachDatabase(t, func(b bank) {
		for name, c := range outsideEffects {
			unused := &eventCount{kind: lock.TxUnused}
			b.wantSettled(b.process(lock.WithObserver(unused)), name, c, func(context.Context) {})
			if counted := int(unused.count.Load()); counted != c.runs {
				b.Errorf("%s: %d of %d runs were counted", name, counted, c.runs)
			}
		}

		unused := &eventCount{kind: lock.TxUnused}
		m, call := b.ticketCall()
		_ = idempotency.Do(b.Context(), m, call, failWith(errDeclined))
		b.expect(b.process(lock.WithRecords(b.store), lock.WithObserver(unused)), call, succeed, lock.ErrBadTicket, 0)
		b.expect(b.process(lock.WithObserver(unused)), txCall(), succeed, nil, 1)
		if n := unused.count.Load(); n != 0 {
			b.Errorf("%d calls were counted that ran no body or used their transaction", n)
		}
	})
}

func TestRecordOfANestedBodyThatIgnoresItsTransactionSurvivesTheRollback(t *testing.T) {
	forEachDatabase(t, func(b bank) {
		m, outer, runs := b.process(), txCall(), 0
		outer.Key = "checkout:1"
		for range 2 {
			b.expect(m, outer, func(ctx context.Context) error {
				return errors.Join(idempotency.Do(ctx, m, txCall(), func(context.Context) error { runs++; return nil }), errDeclined)
			}, errDeclined, 0)
			b.awaitRecord(m)
		}
		if runs != 1 {
			b.Errorf("the nested body ran %d times", runs)
		}
	})
}

func TestWritesOfABodyWithoutTxSurviveWithItsRecord(t *testing.T) {
	forEachDatabase(t, func(b bank) {
		if b.dialect == sqlstore.SQLite {
			return // its one writer is the caller
		}
		m, gateway := b.process(lock.WithRecords(b.store)), payCall()
		gateway.Key = "gateway:1"
		for range 2 {
			b.expect(m, txCall(), func(ctx context.Context) error {
				return errors.Join(errDeclined, idempotency.Do(ctx, m, gateway, func(ctx context.Context) error {
					_, err := b.store.DB().ExecContext(ctx, "INSERT INTO charges VALUES (1)")
					return err
				}))
			}, errDeclined, 1)
		}
	})
}

func TestOneLockIsEnoughWhereTheKeyIsPartOfTheRequest(t *testing.T) {
	forEachDatabase(t, func(b bank) {
		taken := &eventCount{kind: lock.Acquired}
		m, call := b.process(lock.WithObserver(taken)), txCall()
		call.SameKeys = true
		var duplicate sync.WaitGroup
		_, _ = charge(b.Context(), m, call, func(context.Context) error {
			if n := taken.count.Load(); n != 1 {
				b.Errorf("the call took %d locks", n)
			}
			duplicate.Go(func() { b.expect(m, call, succeed, lock.ErrOutcomeUnknown, 0) })
			time.Sleep(100 * time.Millisecond)
			return lock.Unknown(errDown)
		})
		duplicate.Wait()
	})
}
