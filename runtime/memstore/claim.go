package memstore

import (
	"container/list"
	"context"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A claim is one owner's place among a key's holders or in its queue.
// The store's mutex guards it.
type claim struct {
	store *Store
	req   driver.Request

	key     *keyState // set from the grant to the release
	index   int       // among its holders
	granted time.Time
	term    driver.Term
	token   int64
	evicted bool

	place *list.Element
	woken chan struct{}

	newKey keyState // saves an allocation if the key is free
}

func (c *claim) holds(now time.Time) bool { return c.key != nil && now.Before(c.term.End()) }

func (c *claim) wake() {
	select {
	case c.woken <- struct{}{}:
	default:
	}
}

func (c *claim) Acquire(ctx context.Context) (driver.Grant, error) {
	s := c.store
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	if !c.canTake(now) {
		c.key = nil
		if err := c.queue(ctx, s.keys[c.req.Key], now); err != nil {
			return driver.Grant{}, err
		}
		return c.currentGrant(), nil
	}
	return c.take(now), nil
}

// canTake reports whether c holds its key, or could without waiting. The caller holds s.mu.
func (c *claim) canTake(now time.Time) bool {
	k := c.store.keys[c.req.Key]
	if k == nil || c.holds(now) {
		return true
	}
	c.store.serveQueue(k, now)
	return k.first() == nil && k.admits(c)
}

// take grants the key to c. The caller holds s.mu, and canTake has returned true.
func (c *claim) take(now time.Time) driver.Grant {
	if !c.holds(now) {
		c.store.grant(c.keyState(), c, now)
	}
	return c.currentGrant()
}

func (c *claim) currentGrant() driver.Grant {
	return driver.Grant{Term: c.term, Token: c.token, ReservedTokens: c.req.ReservedTokens}
}

// keyState returns the state of c's key, and creates it if the key is free. The
// caller holds s.mu, and must grant the key before it unlocks.
func (c *claim) keyState() *keyState {
	s, key := c.store, c.req.Key
	k := s.keys[key]
	if k != nil {
		return k
	}
	k = &c.newKey
	*k = keyState{name: key}
	k.holders = k.oneHolder[:0]
	s.keys[key] = k
	s.sweepLater()
	return k
}

// queue waits for k. The caller holds s.mu, which queue unlocks while it sleeps.
func (c *claim) queue(ctx context.Context, k *keyState, now time.Time) error {
	s := c.store
	if k.queue == nil {
		k.queue = list.New()
	}
	c.place, c.woken = k.queue.PushBack(c), make(chan struct{}, 1)
	for c.place != nil {
		err := ctx.Err()
		if err == nil && c.req.Expired(now) {
			err = driver.ErrBusy
		}
		if err != nil {
			k.queue.Remove(c.place)
			c.place = nil
			s.serveQueue(k, now) // a writer may have held readers back
			k.wakeFirst()
			return err
		}

		wakeAt := c.req.Deadline
		if k.first() == c && (wakeAt.IsZero() || k.checkAt.Before(wakeAt)) {
			wakeAt = k.checkAt
		}
		s.mu.Unlock()
		c.sleep(ctx, wakeAt)
		s.mu.Lock()
		now = s.now()
		if c.place != nil {
			s.serveQueue(k, now)
		}
	}
	return nil
}

func (c *claim) sleep(ctx context.Context, until time.Time) {
	var timeout <-chan time.Time
	if !until.IsZero() {
		timeout = time.After(time.Until(until))
	}
	select {
	case <-c.woken:
	case <-timeout:
	case <-ctx.Done():
	}
}

func (c *claim) Release(context.Context) error {
	s := c.store
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	if c.evicted || c.key != nil && !c.holds(now) {
		// serveQueue removes a holder whose lease ran out, and may have done so already.
		// To remove c again would take another holder's entry.
		return driver.ErrLost
	}
	if c.key != nil {
		s.release(c, now)
	}
	return nil
}

func (s *Store) release(c *claim, now time.Time) {
	k := c.key
	k.remove(c)
	c.key = nil
	s.serveQueue(k, now)
	k.wakeFirst()
}
