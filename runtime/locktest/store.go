package locktest

import (
	"context"
	"errors"
	"iter"
	"sync"
	"sync/atomic"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/memstore"
)

// A store is a memstore with faults. It is not a [driver.Batcher], so that every key
// and record passes through the methods here.
type store struct {
	memory             *memstore.Store
	busy, down         switches
	commits, rollbacks atomic.Int64
}

func newStore() *store { return &store{memory: memstore.New()} }

// A downError matches [errors.ErrUnsupported], which keeps the manager from retrying.
type downError struct{}

func (downError) Error() string        { return "locktest: the store is down" }
func (downError) Is(target error) bool { return target == errors.ErrUnsupported }

func (s *store) ping(context.Context) error {
	if s.down.isOn("") {
		return driver.Down(downError{})
	}
	return nil
}

// Monitor returns a new monitor each time, which has no memory of an earlier outage.
func (s *store) Monitor(string) *driver.Monitor { return driver.NewMonitor(s.ping) }

func (s *store) Capabilities() driver.Capabilities { return s.memory.Capabilities() }

// A claim's Release always works, or an outage would leave its key taken for a whole lease.
type claim struct {
	driver.Claim
	store *store
	key   string
}

func (s *store) Claim(req driver.Request) driver.Claim {
	req.ReservedTokens = 0 // a local hand-off would bypass the faults
	return claim{s.memory.Claim(req), s, req.Key}
}

func (c claim) Acquire(ctx context.Context) (driver.Grant, error) {
	if err := c.store.ping(ctx); err != nil {
		return driver.Grant{}, err
	}
	if c.store.busy.isOn(c.key) {
		return driver.Grant{}, driver.ErrBusy
	}
	return c.Claim.Acquire(ctx)
}

func (s *store) Renew(ctx context.Context, renewals []driver.Renewal) {
	for i, r := range renewals {
		inner := []driver.Renewal{{Claim: r.Claim.(claim).Claim, Lease: r.Lease, Last: r.Last}}
		s.memory.Renew(ctx, inner)
		renewals[i].Term, renewals[i].Err = inner[0].Term, inner[0].Err
	}
}

func (s *store) Record(ctx context.Context, key string) (driver.Record, error) {
	if err := s.ping(ctx); err != nil {
		return driver.Record{}, err
	}
	return s.memory.Record(ctx, key)
}

func (s *store) AllRecords(ctx context.Context) iter.Seq2[driver.Record, error] {
	return s.memory.AllRecords(ctx)
}

// switches counts, for each name, the faults that were added and not yet removed.
type switches struct {
	mu sync.Mutex
	on map[string]int
}

func (s *switches) add(name string) (remove func()) {
	s.change(name, 1)
	return sync.OnceFunc(func() { s.change(name, -1) })
}

func (s *switches) isOn(name string) bool { return s.change(name, 0) > 0 }

func (s *switches) change(name string, by int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.on == nil {
		s.on = map[string]int{}
	}
	s.on[name] += by
	return s.on[name]
}
