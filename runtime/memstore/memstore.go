// Package memstore keeps locks and records in the memory of one process.
//
// It needs no server, and excludes nobody outside the process. Use it for a
// single instance, and in tests, where several managers on one store behave as
// processes do on Redis.
package memstore

import (
	"context"
	"sync"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A Store is a lock store in memory. It is safe for concurrent use.
type Store struct {
	epoch   time.Time
	records recordTable
	monitor *driver.Monitor

	mu        sync.Mutex
	keys      map[string]*keyState
	lastToken int64
	sweeping  bool
}

var (
	_ driver.Store     = (*Store)(nil)
	_ driver.Inspector = (*Store)(nil)
)

// New returns an empty store.
func New() *Store {
	now := time.Now()
	alwaysUp := driver.NewMonitor(func(context.Context) error { return nil })
	// Tokens start from the clock, so that they still rise after a restart.
	return &Store{epoch: now, monitor: alwaysUp, keys: map[string]*keyState{}, lastToken: now.UnixNano()}
}

// Capabilities implements [driver.Store].
func (s *Store) Capabilities() driver.Capabilities {
	return driver.Capabilities{AtLeast: true, Permits: true}
}

// Monitor implements [driver.Store]. A store in memory is never down.
func (s *Store) Monitor(string) *driver.Monitor { return s.monitor }

// Claim implements [driver.Store].
func (s *Store) Claim(req driver.Request) driver.Claim { return &claim{store: s, req: req} }

// Renew implements [driver.Store].
func (s *Store) Renew(_ context.Context, renewals []driver.Renewal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	for i := range renewals {
		r := &renewals[i]
		c := r.Claim.(*claim)
		if !c.holds(now) {
			r.Err = driver.ErrLost
			continue
		}
		c.key.setTerm(c, driver.Term{Start: now, Length: r.Lease})
		r.Term, r.Err = c.term, nil
		c.key.wakeFirst() // the lease may have become shorter
	}
}

// now reads only the monotonic clock, which takes half as long as time.Now.
func (s *Store) now() time.Time { return s.epoch.Add(time.Since(s.epoch)) }

// sweepEvery is how long a lease that ran out unreleased may take up memory.
const sweepEvery = time.Second

// sweepLater keeps a timer running that drops expired leases, as long as any key is held.
// The caller holds s.mu.
func (s *Store) sweepLater() {
	if s.sweeping || len(s.keys) == 0 {
		return
	}
	s.sweeping = true
	time.AfterFunc(sweepEvery, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		now := s.now()
		for _, k := range s.keys {
			s.serveQueue(k, now)
		}
		s.sweeping = false
		s.sweepLater()
	})
}
