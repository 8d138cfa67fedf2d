package etcdstore

import (
	"context"
	"maps"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lockgen/lockgen/runtime/driver"
)

// Granting an etcd lease is a write, so keys that are to expire at about the same
// time share one. The lease of a holder is never kept alive: a renewal moves the
// entry to a newer lease. Unlike a keep-alive, that needs a quorum, so a leader that
// has been deposed without knowing it cannot promise a term.

const (
	// leaseMargin is added to a lease before it is rounded down to whole seconds.
	// What remains of it is the time for which the lease can be shared.
	leaseMargin = 1500 * time.Millisecond

	// maxLeaseUses bounds the keys that etcd must delete in one step.
	maxLeaseUses = 1000

	maxLease = 200 * 365 * 24 * time.Hour // etcd allows little more
)

// A leaseKind says which keys may share a lease.
type leaseKind struct {
	seconds   int64
	keptAlive bool
}

func kindFor(length, margin time.Duration) leaseKind {
	return leaseKind{seconds: int64((min(length, maxLease) + margin) / time.Second)}
}

type lease struct {
	end  time.Time // etcd keeps it at least until then
	uses int

	granted chan struct{} // closed once id or err is set
	id      clientv3.LeaseID
	err     error
}

// left goes by both clocks, since the monotonic one stops while the machine is suspended.
func (l *lease) left(now time.Time) time.Duration {
	return min(l.end.Sub(now), l.end.Round(0).Sub(now))
}

// forgetLeases makes the next requests use new leases.
func (s *Store) forgetLeases() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.leases)
}

// lease returns the newest lease of a kind and its term, or a new lease if less than need is left of that one.
func (s *Store) lease(ctx context.Context, deadline time.Time, kind leaseKind, need time.Duration) (clientv3.LeaseID, driver.Term, error) {
	s.mu.Lock()
	now, l := time.Now(), s.leases[kind]
	if l == nil || l.left(now) < need || l.uses >= maxLeaseUses {
		maps.DeleteFunc(s.leases, func(_ leaseKind, old *lease) bool { return old.left(now) < 0 })
		l = &lease{end: now.Add(time.Duration(kind.seconds) * time.Second), granted: make(chan struct{})}
		s.leases[kind] = l
		go s.grant(l, kind)
	}
	l.uses++
	s.mu.Unlock()

	if _, err := driver.Await(ctx, s.monitor, deadline, s.monitor, l.granted); err != nil {
		return 0, driver.Term{}, err
	}
	return l.id, driver.Term{Start: now, Length: l.left(now)}, l.err
}

// grant asks etcd for l. Several calls may wait for it, so it uses the context of none of them.
func (s *Store) grant(l *lease, kind leaseKind) {
	defer close(l.granted)
	reply, err := call(context.Background(), s, new(request), func(ctx context.Context) (*clientv3.LeaseGrantResponse, error) {
		return s.client.Grant(ctx, kind.seconds)
	})
	if err != nil {
		l.err = err
		s.forgetLeases()
		return
	}
	l.id = reply.ID
}
