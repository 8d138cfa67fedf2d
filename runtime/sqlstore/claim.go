package sqlstore

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A claim hands its work to its key's poller, and waits for the outcome.
type claim struct {
	store *Store
	req   driver.Request
	owner string

	// Acquire and Release own these.
	granted, releasing, lost bool

	// first is a hint that the claim is its row's first holder, which a single
	// statement can renew or release.
	first atomic.Bool

	traces traces // the poller owns these

	mu       sync.Mutex
	promised time.Time   // the end of the latest term
	retained *time.Timer // ends the claim's call on the pool's spare connection
	over     bool
}

// traces is what a claim may have left in the database, or on the way to it.
type traces struct {
	inRow bool // it may be among the row's holders or waiters

	strayInserts int   // inserts of it that went unanswered
	landBy       int64 // the time from which none of them has any effect
	strayWrite   bool  // an update or delete that concerned it went unanswered
	strayRelease bool  // and that was to release it
}

func (t traces) none() bool { return t == traces{} }

// Claim implements [driver.Store].
func (s *Store) Claim(req driver.Request) driver.Claim {
	return &claim{store: s, req: req, owner: s.ownerPrefix + strconv.FormatInt(s.serial.Add(1), 10)}
}

func (c *claim) read() bool { return c.req.Mode == driver.Read }

func (c *claim) entry(since, until int64) entry {
	process := driver.ThisProcess()
	return entry{
		label: label{Read: c.read(), Name: c.req.Name, Host: process.Host, PID: process.PID},
		Owner: c.owner, Since: since, Until: until,
	}
}

func (c *claim) grant(sent time.Time, token int64) driver.Grant {
	grant := driver.Grant{Term: driver.Term{Start: sent, Length: c.req.Lease}, Token: token}
	if !c.read() {
		grant.ReservedTokens = min(c.req.ReservedTokens, tokenBlock-1)
	}
	return grant
}

func (c *claim) Acquire(ctx context.Context) (driver.Grant, error) {
	if ctx.Err() != nil {
		return driver.Grant{}, ctx.Err()
	}
	grant, err := c.send(acquiring, c.req.Lease).wait(ctx, c.req.Deadline)
	c.granted = c.granted || err == nil
	return grant, err
}

func (c *claim) Release(ctx context.Context) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	called, again := time.Now(), c.releasing
	c.releasing = true
	_, err := c.send(releasing, 0).wait(ctx, time.Time{})
	if errors.Is(err, driver.ErrLost) {
		// A lease that ran out during the release was good when the body ended.
		end := c.termEnd()
		lapsedMeanwhile := called.Before(end) && !time.Now().Before(end)
		c.lost, err = c.granted && !again && !lapsedMeanwhile, nil
	}
	if c.lost {
		return driver.ErrLost
	}
	return err
}

func (c *claim) termEnd() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.promised
}

// hold notes a new term, and keeps a connection within reach for its length. A
// timer ends that, since a claim need never be released.
func (c *claim) hold(term driver.Term) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.promised = term.End()
	pool := c.store.pool
	if c.over || !pool.canSpare() {
		return
	}
	if c.retained == nil || !c.retained.Stop() {
		pool.retain()
	}
	c.retained = time.AfterFunc(time.Until(c.promised), pool.release)
}

// end undoes hold for good.
func (c *claim) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.over = true
	if c.retained != nil && c.retained.Stop() {
		c.store.pool.release()
	}
}
