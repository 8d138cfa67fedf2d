package idempotency

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/core"
	"github.com/lockgen/lockgen/runtime/internal/id"
	"github.com/lockgen/lockgen/runtime/lock"
)

// keepSpent outlasts any late copy of the request that issued a ticket, which
// would issue it again if nothing were in its place.
const keepSpent = time.Hour

var issued = driver.Revision{Attempt: "ticket", State: driver.Issued}

// Issue returns a ticket for a method with ticket=. It can be spent once within
// the given time, on any such method: it stops a form from being submitted
// twice, and says nothing about who may submit it.
func Issue(ctx context.Context, m *lock.Manager, validFor time.Duration) (string, error) {
	c, err := newRecordClient(ctx, m, "idempotency.Issue", defaultWait)
	if err != nil {
		return "", err
	}
	if validFor <= 0 {
		return "", c.fail(ctx, lock.ErrRefused, fmt.Errorf("a ticket cannot be valid for %v", validFor))
	}
	if err := c.open(); err != nil {
		return "", c.fail(ctx, lock.ErrRefused, err)
	}
	ticket := id.New()
	record := driver.Record{Revision: issued, Key: c.ticketKey(ticket), Name: c.name}
	if _, err := c.swap(ctx, driver.Revision{}, record, validFor); err != nil {
		return "", err
	}
	return ticket, nil
}

// ticketKey is a hash, so that the store never has a usable ticket, and text of any length fits.
func (c *recordClient) ticketKey(ticket string) string {
	return fmt.Sprintf("%sticket:%x", reserved, sha256.Sum256([]byte(c.prefix+ticket)))
}

// spendTicket uses up the call's ticket. If the call has a record, the ticket stays valid
// for all attempts at that record. Otherwise the retry of a failed attempt could never run.
func (a *attempt) spendTicket(ctx context.Context) error {
	tickets := core.Lock.Records(a.records.m)
	if tickets == nil {
		return a.records.fail(ctx, lock.ErrRefused, errNoRecords)
	}
	spent := driver.Record{
		Revision: driver.Revision{Attempt: a.id, State: driver.Spent},
		Key:      a.records.ticketKey(a.Ticket),
		Name:     a.Lock.Name,
	}
	keep := keepSpent
	if a.Key != "" {
		owner := sha256.Sum256([]byte(a.Key))
		// The spent ticket expires before the record does, so it cannot run the body again afterwards.
		spent.Fingerprint, keep = owner[:], a.Keep
	}
	// A try without an answer may have spent the ticket, on a body that would never start if
	// the call gave up now. So the tries go on for a while after the wait or ctx has ended.
	lasting, cancel := outlast(ctx, driver.MaxReplyTimeout)
	defer cancel()
	until := time.Now().Add(driver.ReplyTimeout(a.records.deadline))
	var current driver.Record
	err := a.records.retry(lasting, until, driver.MaxReplyTimeout, func(ctx context.Context) (err error) {
		current, err = tickets.SwapRecord(ctx, issued, spent, keep)
		return err
	})
	switch {
	case err != nil:
		return a.records.storeError(ctx, err)
	case current.Revision == spent.Revision, a.Key != "" && bytes.Equal(current.Fingerprint, spent.Fingerprint):
		return nil
	}
	return a.records.fail(ctx, lock.ErrBadTicket, nil)
}

// outlast returns a context that ends d after ctx does.
func outlast(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(d, cancel) })
	return lasting, func() { stop(); cancel() }
}
