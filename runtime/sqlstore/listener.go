package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

const (
	// listenerIdle is how long a listener waits for another waiter, and after a failure.
	listenerIdle = 2 * time.Second

	// listenerLife bounds the time for which a connection that died in silence slows hand-offs.
	listenerLife = time.Minute
)

// A notifier is the driver of a *sql.DB that can receive PostgreSQL's notifications.
// Package pgxstore has one.
type notifier interface {
	// Listen calls ready once it listens, and then deliver for each notification, until
	// ctx ends or it fails. It returns [errors.ErrUnsupported] if it will never work.
	Listen(ctx context.Context, channel string, ready func(), deliver func(payload string)) error
}

// A listener receives the notifications about keys that are handed to this process's waiters.
//
// A writer that releases a key makes the first waiter its holder, if that one asked for it,
// until the time at which its place would have ended. The waiter knows that time from its
// last poll, so it needs no statement to start. If the notification is lost, its next
// poll finds it among the holders.
type listener struct {
	running, ready atomic.Bool
	wanted         atomic.Bool // a claim has waited since the last look
}

// A handOff is the content of a notification. Without a token it only says that the key is free.
type handOff struct {
	until int64 // tells this place in the queue from an earlier one of the claim
	token int64
}

// channel is the name under which an owner's process listens. lock_vacate repeats the rule.
func channel(owner string) string {
	process, _, _ := strings.Cut(owner, ":")
	return process
}

// keepListening starts the listener or keeps it going, if the driver can listen.
func (s *Store) keepListening() {
	source, ok := s.db.Driver().(notifier)
	if !ok {
		return
	}
	s.listener.wanted.Store(true)
	if s.listener.running.CompareAndSwap(false, true) {
		go s.listen(source)
	}
}

func (s *Store) listen(source notifier) {
	l := &s.listener
	ctx, cancel := context.WithTimeout(context.Background(), listenerLife)
	defer cancel()
	go func() {
		for ctx.Err() == nil && l.wanted.Swap(false) {
			_ = driver.Sleep(ctx, listenerIdle)
		}
		cancel()
	}()
	err := source.Listen(ctx, channel(s.ownerPrefix), func() { l.ready.Store(true) }, s.notify)
	l.ready.Store(false)
	if !errors.Is(err, errors.ErrUnsupported) {
		_ = driver.Sleep(ctx, listenerIdle)
		l.running.Store(false)
	}
}

// notification returns the channel and the payload that wake a row's first waiter,
// if the key is free and that waiter listens.
func (r *row) notification() (to, payload string) {
	if len(r.holders) > 0 || len(r.waiters) == 0 || r.waiters[0].HandOff == nil {
		return "", ""
	}
	return channel(r.waiters[0].Owner), fmt.Sprintf("%x %s 0 0", r.key, r.waiters[0].Owner)
}

// notify passes a notification to the waiter that it is for.
func (s *Store) notify(payload string) {
	var key, owner string
	var received handOff
	if _, err := fmt.Sscanf(payload, "%x %s %d %d", &key, &owner, &received.until, &received.token); err != nil {
		return
	}
	d := &s.dispatcher
	d.mu.Lock()
	defer d.dispatchAndUnlock()
	p := s.pollers[key]
	if p == nil {
		return
	}
	if i := slices.IndexFunc(p.ops, func(op *operation) bool { return op.claim.owner == owner }); i >= 0 {
		p.ops[i].notified = &received
		d.schedule(p)
	}
}

// acceptHandOff completes a waiter that has been handed its key. After any other
// notification, or one that leaves little time for a renewal, the waiter polls.
func (p *poller) acceptHandOff(op *operation) {
	received := op.notified
	if received == nil || op.completed {
		return
	}
	op.notified = nil
	if !op.waiting || received.until != op.placeUntil || time.Until(op.place.End()) < placeLife/2 {
		p.hint.pollAt = time.Time{}
		return
	}
	op.claim.footprint = footprint{inRow: true, first: true}
	op.outcome = outcome{completed: true, grant: op.claim.grant(op.place.Start, received.token)}
	op.grant.Term = op.place
}
