//go:build go1.26

package idempotency_test

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"math/big"
	"reflect"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
)

// What the first release stored for a call that was given newInvoice(), set its ID to 7
// and its Balance to 10, and returned firstResult. Trace had no tag then.
const (
	firstWithInvoice = "01e5380bb2ce3c490dd2ae665e868c8ed6499d3fbae73676f2ce53b3668e55fa98"
	firstWithCents   = "010cd60f8b9a1a905c79304885712f7f650dea9d023a0f9e9a670ac2c8d115c522" // same= lists only the number 10
	firstWithNothing = "016290bf2987e522f6fe8213e6796d06a729d6d7ace7ddb80bf6c54f016ad49856"
	firstPending     = "p\x80\x80\xc5\x8b\xc6\xd1\x01order:1"
	firstOutcome     = "r\x01l\x00\x00\x02l\x00\x00\x01*\x00\x00\x01l\x00\x00\x01r\x00\x00\x06i\x02ID\x109007199254740993\x00" +
		"0\aBalance\x00\x000\x06Status\x00\x000\x05Trace\x00\x00d\x03Due\x141000000000 5 0 \"UTC\"\x00m\x04Tags\x00\x01i\x05s\x00\x01a\x00\x011\x00" +
		"~\x00\x00\x01~\x010\x00\x01~\x00\x00\x02i\x02ID\x017\x00i\aBalance\x0210\x00"
)

type invoice struct {
	ID, Balance int
	Status      string
	Trace       string `lock:"-"`
	Due         time.Time
	Tags        map[string]int
}

func newInvoice() *invoice { return &invoice{Balance: 5, Status: "open", Trace: "t1"} }

var firstResult = []invoice{{ID: 1<<53 + 1, Due: time.Unix(1e9, 5).UTC(), Tags: map[string]int{"a": 1}}}

func (f *fixture) plant(state driver.State, fingerprint, result string) {
	record := driver.Record{
		Revision: driver.Revision{Attempt: "6KQ2JXW4N7TBMZ5RHD3YFVCA2E", State: state},
		Key:      "pay:1", Name: "Orders.Pay", Result: []byte(result),
	}
	record.Fingerprint, _ = hex.DecodeString(fingerprint)
	_, err := f.store.SwapRecord(f.Context(), driver.Revision{}, record, 0)
	f.check(err, nil)
}

func TestResultOfTheFirstReleaseReplays(t *testing.T) {
	for _, c := range []struct {
		fingerprint          string
		balance, wantBalance int
	}{
		{firstWithInvoice, 5, 10},
		{firstWithCents, 100, 100},
		{firstWithNothing, 100, 100}, // the record does not say what the first call found
	} {
		simulate(t, func(f *fixture) {
			f.plant(driver.Succeeded, c.fingerprint, firstOutcome)
			var result []invoice
			argument, call := newInvoice(), payCall()
			argument.Balance, call.Arguments, call.Results = c.balance, []any{argument}, []any{&result}
			switch c.fingerprint {
			case firstWithInvoice:
				call.Same, call.SameKeys = []any{argument}, true
			case firstWithCents:
				call.Same = []any{10}
			}
			f.check(idempotency.Do(f.Context(), f.m, call, failWith(errDeclined)), nil)
			if !reflect.DeepEqual(result, firstResult) || argument.ID != 7 || argument.Balance != c.wantBalance {
				f.Errorf("got %+v, and left %+v", result, argument)
			}
		})
	}
}

func TestOtherRecordsOfTheFirstRelease(t *testing.T) {
	for _, c := range []struct {
		state  driver.State
		result string
		run    int32
		err    error
	}{
		{driver.Failed, "", 1, nil},
		{driver.Processing, firstPending, 0, lock.ErrOutcomeUnknown},
		{driver.Unknown, firstPending, 0, lock.ErrOutcomeUnknown},
		{driver.Succeeded, "o", 0, lock.ErrNoResult},
		{driver.Succeeded, "nit takes too many bytes", 0, lock.ErrNoResult},
	} {
		simulate(t, func(f *fixture) {
			f.plant(c.state, firstWithNothing, c.result)
			f.expect(payCall(), succeed, c.run, c.err)
		})
	}
}

func TestAttemptOfTheFirstReleaseIsGivenTheDefaultLease(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.plant(driver.Unknown, firstWithNothing, firstPending)
		start := time.Now()
		f.check(resolve(f.Context(), f.m, idempotency.NotDone()), nil)
		if time.Since(start) != lease {
			f.Errorf("it was resolved after %v", time.Since(start))
		}
		f.expect(payCall(), succeed, 1, nil)
	})
}

func TestRecordThatCannotBeReadNeverRunsTheBody(t *testing.T) {
	for _, c := range []struct {
		state  driver.State
		result string
		err    error
	}{
		{"later", "", lock.ErrOutcomeUnknown},
		{driver.Succeeded, "z", lock.ErrNoResult},
		{driver.Succeeded, "r\x09", lock.ErrNoResult},
		{driver.Succeeded, "x\xff", lock.ErrNoResult},
		{driver.Errored, firstOutcome, lock.ErrRefused},
		{driver.Processing, "", lock.ErrRefused},
	} {
		simulate(t, func(f *fixture) {
			f.plant(c.state, firstWithNothing, c.result)
			f.expect(payCall(), succeed, 0, c.err)
		})
	}
}

// Records outlive releases: a change here needs a new version or tag. This record
// has an identity, a result as JSON, a change to an argument, and an error.
func TestFormatIsStable(t *testing.T) {
	const want = "eN0BIFCcrk5Zj90sX7RJhyaY6eCKj/0ZZad+e3L6F19XmWB3XWwhAeUCIgfC3lEUgQ2h8UoeWBm+mL85NnGjhLHIUs/JdiOOIQGV0Zn1thtJH9ZB3f26SSls" +
		"8gg0ngEg8nKinFoiJRjhIwFyAAACMANuZWcAAGwDYWJzAAFpAAEzAF1sIQGEtKNEcoMNCqsiwYlS7sIRn7tk4lJ3xcsJQ+qfT+97yyEBl400x+eMiG6hiVVx" +
		"+vds8EmtXUjMmelDgbhiP7XPQ9QBcgAAAjADbmVnAABsA2FicwABaQABMwByAmwAAANsAAABagABMQB+AAABfgEwAAF+AAABIQdCYWxhbmNlEJBraHLApKHk" +
		"zBkGdWuVb6wBaQdCYWxhbmNlAjEwAGUaZXJyb3JzICplcnJvcnMuZXJyb3JTdHJpbmcIZGVjbGluZWQDcwAAAGwAAABsAAAA"
	simulateOn(t, true, func(f *fixture) {
		a, call := &account{Balance: 5}, payCall()
		call.Same, call.SameKeys, call.Arguments, call.Format = []any{a, big.NewInt(3)}, true, []any{a}, idempotency.JSON
		f.expect(call, func(context.Context) error { a.Balance = 10; return errDeclined }, 1, errDeclined)
		record, err := f.store.Record(f.Context(), "pay:1")
		if got := base64.StdEncoding.EncodeToString(record.Result); err != nil || got != want {
			f.Errorf("got %s and %v", got, err)
		}
	})
}
