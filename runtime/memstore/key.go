package memstore

import (
	"container/list"
	"slices"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A keyState is a key that is held. The store's mutex guards it.
type keyState struct {
	name      string
	holders   []*claim // one writer, or readers and permits
	oneHolder [1]*claim
	checkAt   time.Time  // no lease of a holder ends before this
	queue     *list.List // of *claim
}

func (k *keyState) first() *claim {
	if k.queue == nil || k.queue.Len() == 0 {
		return nil
	}
	return k.queue.Front().Value.(*claim)
}

func (k *keyState) admits(c *claim) bool {
	return len(k.holders) == 0 || k.holders[0].req.Mode != driver.Write && c.req.Admits(len(k.holders))
}

// wakeFirst has the first waiter set its timer again. Only that waiter watches for
// the end of the holders' leases.
func (k *keyState) wakeFirst() {
	if c := k.first(); c != nil {
		c.wake()
	}
}

// setTerm gives a holder a new term.
func (k *keyState) setTerm(c *claim, term driver.Term) {
	c.term = term
	if len(k.holders) == 1 || term.End().Before(k.checkAt) {
		k.checkAt = term.End()
	}
}

func (k *keyState) remove(c *claim) {
	last := len(k.holders) - 1
	k.holders[c.index], k.holders[last].index = k.holders[last], c.index
	k.holders[last], k.holders = nil, k.holders[:last]
}

// dropExpired looks at every holder, but only once a lease may have ended.
func (k *keyState) dropExpired(now time.Time) {
	if now.Before(k.checkAt) {
		return
	}
	k.checkAt = time.Time{}
	for _, c := range slices.Backward(k.holders) {
		if end := c.term.End(); !now.Before(end) {
			k.remove(c)
		} else if k.checkAt.IsZero() || end.Before(k.checkAt) {
			k.checkAt = end
		}
	}
}

func (s *Store) grant(k *keyState, c *claim, now time.Time) {
	c.key, c.granted = k, now
	c.token = s.lastToken + 1
	s.lastToken = c.token + int64(c.req.ReservedTokens)
	c.index, k.holders = len(k.holders), append(k.holders, c)
	k.setTerm(c, driver.Term{Start: now, Length: c.req.Lease})
}

// serveQueue drops the leases of k that ran out, serves its queue in order, and
// forgets k if it is free.
func (s *Store) serveQueue(k *keyState, now time.Time) {
	k.dropExpired(now)
	for c := k.first(); c != nil && k.admits(c); c = k.first() {
		k.queue.Remove(c.place)
		c.place = nil
		s.grant(k, c, now)
		c.wake()
		k.wakeFirst()
	}
	if len(k.holders) == 0 {
		delete(s.keys, k.name)
	}
}
