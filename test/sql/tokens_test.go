package sql_test

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/sqlstore"
)

// A tokenLog checks the grants of one key, which are noted while they are held.
type tokenLog struct {
	mu   sync.Mutex
	last int64
}

func (l *tokenLog) note(tb testing.TB, grant driver.Grant) {
	tb.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	if grant.Token <= l.last {
		tb.Errorf("token %d follows %d", grant.Token, l.last)
	}
	l.last = grant.Token + int64(grant.ReservedTokens)
}

func (l *tokenLog) pass(tb testing.TB, store driver.Store, req driver.Request) error {
	tb.Helper()
	req.ReservedTokens = 1000
	claim := store.Claim(req)
	grant, err := claim.Acquire(tb.Context())
	if err == nil {
		l.note(tb, grant)
	}
	return errors.Join(err, claim.Release(tb.Context()))
}

// A trigger stalls one insert after its values have been worked out. If another
// holder can come and go meanwhile, a token among those values is out of date.
func TestTokensRiseWhenAnInsertIsOvertaken(t *testing.T) {
	stall := map[sqlstore.Dialect][]string{
		sqlstore.Postgres: {
			`CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(1); RETURN NEW; END $$`,
			`CREATE TRIGGER stall BEFORE INSERT ON lockgen_locks FOR EACH ROW WHEN (NEW.label LIKE '%"slow"%') EXECUTE FUNCTION stall()`,
		},
		sqlstore.MySQL: {
			`CREATE TRIGGER stall BEFORE INSERT ON lockgen_locks FOR EACH ROW SET @slept = SLEEP(NEW.label LIKE '%"slow"%')`,
		},
	}
	on(t, servers, func(t *testing.T, d database) {
		d.exec(t, stall[d.dialect]...)
		var log tokenLog
		slow, quick := d.store(t, client{}), d.store(t, client{})
		done := make(chan error)
		go func() {
			req := request("k")
			req.Name = "slow"
			done <- log.pass(t, slow, req)
		}()
		time.Sleep(400 * time.Millisecond)
		must(t, log.pass(t, quick, request("k")))
		must(t, <-done)
	})
}

func TestTokensRiseAmongRivalsThatNeverQueue(t *testing.T) {
	on(t, allDialects, func(t *testing.T, d database) {
		var log tokenLog
		var rivals sync.WaitGroup
		for range 4 {
			store := d.store(t, client{})
			rivals.Go(func() {
				for wins := 0; wins < 15 && t.Context().Err() == nil; {
					req := request("k")
					req.Deadline = time.Now()
					switch err := log.pass(t, store, req); {
					case err == nil:
						wins++
					case errors.Is(err, driver.ErrRefused), errors.Is(err, driver.ErrLost):
						t.Error(err)
						return
					}
				}
			})
		}
		rivals.Wait()
	})
}

func TestTokensRiseAfterTheTablesAreMadeAnew(t *testing.T) {
	on(t, allDialects, func(t *testing.T, d database) {
		var log tokenLog
		store := d.store(t, client{})
		must(t, log.pass(t, store, request("k")))
		d.exec(t, "DELETE FROM lockgen_locks")
		must(t, log.pass(t, store, request("k")))
		must(t, log.pass(t, newDatabase(t, d.dialect).store(t, client{}), request("k")))
	})
}
