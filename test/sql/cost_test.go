package sql_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/sqlstore"
	"github.com/lockgen/lockgen/runtime/storetest/faultnet"
)

func nothing(context.Context) error { return nil }

func TestFreeKeyCostsTwoStatements(t *testing.T) {
	on(t, allDialects, func(t *testing.T, d database) {
		link, tap := faultnet.NewLink(), new(tap)
		t.Cleanup(link.Cut)
		store := d.store(t, client{dial: link.Dial, tap: tap, conns: 4})
		pruneNever(store)
		m := newManager(t, store)
		must(t, m.Do(t.Context(), "warm-up", nothing))

		for mode, options := range map[string][]lock.CallOption{"write": nil, "read": {lock.Shared()}} {
			statements, trips := tap.statements(), link.Requests()
			must(t, m.Do(t.Context(), "k", nothing, options...))
			statements, trips = tap.statements()-statements, link.Requests()-trips
			if statements != 2 || trips != 2 && d.dialect != sqlstore.SQLite {
				t.Errorf("a %s took %d statements and %d round trips, want 2 of each", mode, statements, trips)
			}
		}
	})
}

// MySQL has to ask which rows a statement wrote, unless it was only one.
func statementsPerBatch(dialect sqlstore.Dialect) int {
	if dialect == sqlstore.MySQL {
		return 2
	}
	return 1
}

func TestListOfFreeKeysSharesStatements(t *testing.T) {
	on(t, allDialects, func(t *testing.T, d database) {
		store, tap := d.tapped(t)
		keys := make([]string, 100)
		for i := range keys {
			keys[i] = strconv.Itoa(i)
		}
		before := tap.statements()
		must(t, newManager(t, store).Do(t.Context(), keys[0], nothing, lock.AlsoKeys(keys...)))
		if n, want := tap.statements()-before, 2*statementsPerBatch(d.dialect); n != want || d.keyRows(t) != 0 {
			t.Errorf("100 keys took %d statements, want %d, and left %d rows", n, want, d.keyRows(t))
		}
	})
}

func TestConcurrentCallsShareStatements(t *testing.T) {
	on(t, allDialects, func(t *testing.T, d database) {
		tap := &tap{before: func(string) { time.Sleep(50 * time.Millisecond) }}
		m := newManager(t, d.store(t, client{tap: tap, conns: 2}))
		var calls sync.WaitGroup
		for i := range 200 {
			calls.Go(func() {
				if err := m.Do(t.Context(), strconv.Itoa(i), nothing); err != nil {
					t.Error(err)
				}
			})
		}
		calls.Wait()
		if n := tap.statements(); n > 50 {
			t.Errorf("200 calls took %d statements", n)
		}
	})
}

func idempotent(key string) idempotency.Call {
	return idempotency.Call{Key: key, Keep: time.Hour, Lock: lock.Call{Name: "Pay", Wait: patience, Lease: lock.Watchdog}}
}

func TestIdempotentCallCostsTwoStatementsOnPostgres(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, d database) {
		store, tap := d.tapped(t)
		for run, want := range []int{2, 1} { // the second is a replay
			before := tap.statements()
			must(t, idempotency.Do(t.Context(), newManager(t, store), idempotent("pay:1"), nothing))
			if n := tap.statements() - before; n != want || d.keyRows(t) != 0 {
				t.Errorf("run %d took %d statements, want %d, and left %d rows", run, n, want, d.keyRows(t))
			}
		}
	})
}

func TestConcurrentLooksAtRecordsShareStatements(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, d database) {
		// Every third call has a record, some of them large, and every fifth a busy key.
		other, stored := d.store(t, client{}), make([]driver.Record, 90)
		for i := range stored {
			stored[i].Key = fmt.Sprint("pay:", i)
			if i%3 == 0 {
				stored[i] = succeeded(stored[i].Key)
				stored[i].Result = make([]byte, 1+i/80*100_000)
				_, err := other.SwapRecord(t.Context(), driver.Revision{}, stored[i], 0)
				must(t, err)
			}
			if i%5 == 0 {
				take(t, other, request(strconv.Itoa(i)))
			}
		}
		var inserts atomic.Int64
		store := d.store(t, client{conns: 2, tap: &tap{before: func(text string) {
			if strings.Contains(text, insertLock) {
				inserts.Add(1)
				time.Sleep(100 * time.Millisecond)
			}
		}}})
		var calls sync.WaitGroup
		for i, record := range stored {
			calls.Go(func() {
				look := &driver.Swap{Next: driver.Record{Key: record.Key}}
				grants, err := store.AcquireAll(t.Context(), []driver.Claim{store.Claim(request(strconv.Itoa(i)))}, look)
				switch {
				case err != nil:
					t.Error(err)
				case (grants[0].Token > 0) != (i%3 != 0 && i%5 != 0):
					t.Errorf("call %d got the grant %+v", i, grants[0])
				case !look.Answered || look.Current.Revision != record.Revision || len(look.Current.Result) != len(record.Result):
					t.Errorf("call %d found the record %+v, want %+v", i, look.Current.Revision, record.Revision)
				}
			})
		}
		calls.Wait()
		if n, rows := inserts.Load(), d.keyRows(t); n > 30 || rows != 18+48 {
			t.Errorf("90 calls took %d inserts, and %d keys are held, want 66", n, rows)
		}
	})
}

func TestWriterThatWaitedLeavesWithOneStatement(t *testing.T) {
	on(t, allDialects, func(t *testing.T, d database) {
		store, tap := d.tapped(t)
		other := d.store(t, client{})
		first, _ := take(t, other, request("k"))
		claims, granted := []driver.Claim{store.Claim(request("k")), other.Claim(request("k"))}, make(chan error)
		for i, claim := range claims {
			go func() {
				_, err := claim.Acquire(t.Context())
				granted <- err
			}()
			eventually(t, "the claim is queued", func() bool { return inspect(t, other, "k").Waiters == i+1 })
		}
		must(t, errors.Join(first.Release(t.Context()), <-granted))
		before := tap.statements()
		must(t, errors.Join(claims[0].Release(t.Context()), <-granted, claims[1].Release(t.Context())))
		if n := tap.statements() - before; n != 1 || d.keyRows(t) != 0 {
			t.Errorf("the release took %d statements, want 1, and %d rows are left", n, d.keyRows(t))
		}
	})
}

func TestRenewalsShareStatements(t *testing.T) {
	on(t, allDialects, func(t *testing.T, d database) {
		store, tap := d.tapped(t)
		renewals := make([]driver.Renewal, 100)
		for i := range renewals {
			claim, _ := take(t, store, request(strconv.Itoa(i)))
			renewals[i] = driver.Renewal{Claim: claim, Lease: time.Minute}
		}
		renew := func(most int) (lost []int) {
			before := tap.statements()
			store.Renew(t.Context(), renewals)
			if n := tap.statements() - before; n > most {
				t.Errorf("100 renewals took %d statements, want at most %d", n, most)
			}
			for i, r := range renewals {
				if errors.Is(r.Err, driver.ErrLost) {
					lost = append(lost, i)
				} else {
					must(t, r.Err)
				}
			}
			return lost
		}
		if lost := renew(statementsPerBatch(d.dialect)); lost != nil {
			t.Errorf("claims %v were lost", lost)
		}
		_, err := store.Evict(t.Context(), "37", inspect(t, store, "37").Holders[0].Owner)
		must(t, err)
		if lost := renew(4); !slices.Equal(lost, []int{37}) {
			t.Errorf("claims %v were lost, want only 37", lost)
		}
	})
}

// BenchmarkFreeKey takes turns between a locked call and a bare insert and delete
// on the same connections, so that both meet the same noise. "synced" is each
// database's default durability; "unsynced" leaves the disk out.
func BenchmarkFreeKey(b *testing.B) {
	for _, dialect := range allDialects {
		b.Run(string(dialect)+"/synced", func(b *testing.B) { benchmarkFreeKey(b, syncedDatabase(b, dialect), "") })
		b.Run(string(dialect)+"/unsynced", func(b *testing.B) { benchmarkFreeKey(b, newDatabase(b, dialect), "") })
	}
	b.Run("mysql/unsynced+interpolateParams", func(b *testing.B) {
		benchmarkFreeKey(b, newDatabase(b, sqlstore.MySQL), "interpolateParams=true")
	})
}

func syncedDatabase(b *testing.B, dialect sqlstore.Dialect) database {
	if dialect == sqlstore.SQLite {
		return database{dialect, "file:" + b.TempDir() + "/locks.db?_pragma=journal_mode(wal)"}.migrated(b)
	}
	d, _ := ownServer(b, dialect)
	return d
}

func benchmarkFreeKey(b *testing.B, d database, settings string) {
	d.exec(b, "CREATE TABLE bare (lock_key VARCHAR(255) PRIMARY KEY, owner VARCHAR(64), expires_at BIGINT)")
	insert, remove := "INSERT INTO bare VALUES (?, ?, ?)", "DELETE FROM bare WHERE lock_key = ? AND owner = ?"
	if d.dialect == sqlstore.Postgres {
		insert, remove = "INSERT INTO bare VALUES ($1, $2, $3)", "DELETE FROM bare WHERE lock_key = $1 AND owner = $2"
	}
	db := d.open(b, client{settings: settings})
	store := sqlstore.New(db, d.dialect)
	pruneNever(store)
	m, ctx := newManager(b, store), b.Context()

	var locked, bare []time.Duration
	for i := 0; b.Loop(); i++ {
		key := fmt.Sprint("order:", i)
		start := time.Now()
		must(b, m.Do(ctx, key, nothing))
		between := time.Now()
		_, errInsert := db.ExecContext(ctx, insert, key, "owner", start.UnixMicro())
		_, errDelete := db.ExecContext(ctx, remove, key, "owner")
		locked, bare = append(locked, between.Sub(start)), append(bare, time.Since(between))
		must(b, errors.Join(errInsert, errDelete))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(locked), "locked-µs")
	b.ReportMetric(median(bare), "bare-µs")
	b.ReportMetric(median(locked)/median(bare), "ratio")
}

func median(times []time.Duration) (micros float64) {
	slices.Sort(times)
	return float64(times[len(times)/2]) / float64(time.Microsecond)
}
