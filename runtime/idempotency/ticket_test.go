//go:build go1.26

package idempotency_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
)

// withTicket returns a call with a new ticket, and with a record if key is set.
func (f *fixture) withTicket(key string) idempotency.Call {
	ticket, err := idempotency.Issue(f.Context(), f.m, time.Minute)
	f.check(err, nil)
	call := payCall()
	call.Key, call.NeedsTicket, call.Ticket = key, true, ticket
	return call
}

func TestTicketIsSpentWhenTheBodyStarts(t *testing.T) {
	simulate(t, func(f *fixture) {
		call := f.withTicket("")
		f.check(f.m.Do(f.Context(), call.Lock.Key, func(context.Context) error {
			f.expect(call, succeed, 0, lock.ErrBusy)
			return nil
		}), nil)
		f.expect(call, failWith(errDeclined), 1, errDeclined)
		f.expect(call, succeed, 0, lock.ErrBadTicket)
	})
}

func TestTicketMustBeIssuedAndFresh(t *testing.T) {
	simulate(t, func(f *fixture) {
		for _, key := range []string{"", "pay:1"} {
			call := f.withTicket(key)
			time.Sleep(time.Minute)
			for _, call.Ticket = range []string{call.Ticket, "", "guess", strings.Repeat("x", 1<<20)} {
				f.expect(call, succeed, 0, lock.ErrBadTicket)
			}
		}
		f.expect(f.withTicket("pay:1"), succeed, 1, nil)
	})
}

func TestTicketServesTheRetriesOfOneRecord(t *testing.T) {
	simulate(t, func(f *fixture) {
		call := f.withTicket("pay:1")
		f.expect(call, failWith(errTryAgain), 1, errDeclined)
		f.expect(call, succeed, 2, nil)
		f.expect(call, succeed, 2, nil)

		other := call
		other.Key = "pay:2"
		f.expect(other, succeed, 0, lock.ErrBadTicket)
		time.Sleep(call.Keep)
		f.expect(call, succeed, 0, lock.ErrBadTicket)
	})
}

func TestTicketSurvivesALostReply(t *testing.T) {
	simulate(t, func(f *fixture) {
		call := f.withTicket("")
		f.inject(func(_ context.Context, _ driver.Record, swap func()) error {
			swap()
			f.inject(nil)
			return errDown
		})
		f.expect(call, succeed, 1, nil)
	})
}

func TestCallerThatLeavesWhileTheTicketIsSpentCanRetry(t *testing.T) {
	simulate(t, func(f *fixture) {
		call := f.withTicket("pay:1")
		ctx, cancel := context.WithCancel(f.Context())
		defer cancel()
		f.inject(func(_ context.Context, next driver.Record, swap func()) error {
			swap()
			if next.State == driver.Spent {
				cancel()
			}
			return nil
		})
		_, err := f.do(ctx, call, context.Context.Err)
		f.check(err, context.Canceled)
		f.expect(call, succeed, 1, nil)
	})
}

// The first try spends the ticket, so a call that gave up would leave it spent without a body.
func TestTicketSurvivesABriefOutageAfterTheWait(t *testing.T) {
	simulate(t, func(f *fixture) {
		call := f.withTicket("")
		call.Lock.Wait = 0
		backAt := time.Now().Add(driver.DeadlineGrace / 2)
		f.inject(func(_ context.Context, _ driver.Record, swap func()) error {
			swap()
			if time.Now().Before(backAt) {
				return errDown
			}
			return nil
		})
		f.expect(call, succeed, 1, nil)
	})
}
