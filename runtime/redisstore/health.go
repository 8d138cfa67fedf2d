package redisstore

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/errtree"
)

// A server without an append-only file or a replica forgets its keys when it is
// killed. It then grants nothing for startGrace, and by that time every holder has
// either seen the new server or given up on the old one.
const (
	startGrace = 1700 * time.Millisecond

	// giveUpAfter leaves room for one round of Watch, and for a late timer.
	giveUpAfter = startGrace - driver.WatchEvery - 200*time.Millisecond

	// firstCheck is the time that the server gets when the checks begin, or when the
	// process runs again after a pause. A grant that took longer than freshGrant to
	// arrive would leave too little of startGrace for that, and is asked for again.
	firstCheck = 450 * time.Millisecond
	freshGrant = 750 * time.Millisecond

	// revokeFor is how long after the end of an incarnation its holds are looked for.
	// A grant may have been on its way to the manager.
	revokeFor = 2 * time.Second

	noQuorum = "Redis has no replica, and no quorum confirms that it is still the primary"
)

// An incarnation is the time in which a node is known to be one and the same primary.
// When it ends, the node may have forgotten its grants, and so they are all lost.
type incarnation struct {
	ended atomic.Pointer[error]
	until atomicTime // the end of the latest term
}

func (i *incarnation) err() error {
	if i != nil && i.ended.Load() != nil {
		return *i.ended.Load()
	}
	return nil
}

// An atomicTime is a time that only moves forward, and is safe for concurrent use.
type atomicTime struct{ sinceLoad atomic.Int64 }

var loaded = time.Now().Add(-time.Hour) // so that the zero moment is long ago

func (t *atomicTime) get() time.Time { return loaded.Add(time.Duration(t.sinceLoad.Load())) }

func (t *atomicTime) advance(to time.Time) {
	for next, last := int64(to.Sub(loaded)), t.sinceLoad.Load(); next > last && !t.sinceLoad.CompareAndSwap(last, next); {
		last = t.sinceLoad.Load()
	}
}

// health says how recently a node has shown that it is still the same server.
type health struct {
	confirmed atomicTime // when the latest request was sent that it answered

	mu       sync.Mutex
	ticked   time.Time
	allowed  time.Time // takes the place of confirmed when the checks begin
	accepted time.Time // when it took a connection for a check that has not failed
}

func (h *health) confirm(asked time.Time) { h.confirmed.advance(asked) }

func (n *node) revoke(i *incarnation, why string) {
	err := fmt.Errorf("redisstore: %w: %s", driver.ErrLost, why)
	first := i.ended.CompareAndSwap(nil, &err)
	if first {
		n.store.revoked.advance(time.Now())
	}
}

// Watch implements [driver.Watcher].
func (s *Store) Watch(revoke func(lost func(driver.Claim) error)) {
	report := func() {
		if time.Since(s.revoked.get()) < revokeFor {
			revoke(func(c driver.Claim) error {
				if c, ok := c.(*claim); ok {
					return c.incarnation.Load().err()
				}
				return nil
			})
		}
	}
	nodes := []*node{s.single}
	if s.cluster != nil {
		nodes = s.cluster.known()
	}
	for _, n := range nodes {
		if info := n.info.Load(); info.mayForget() && info.incarnation.err() == nil && time.Now().Before(info.incarnation.until.get()) {
			n.tick(info, report)
		}
	}
	report()
}

// tick ends the incarnation if the server has been out of reach for too long, and
// otherwise starts a check if one is due.
func (n *node) tick(info *serverInfo, report func()) {
	h, now := &n.health, time.Now()
	h.mu.Lock()
	defer h.mu.Unlock()
	sinceTick := now.Sub(h.ticked)
	if sinceTick > 2*driver.WatchEvery {
		h.allowed = now.Add(firstCheck - giveUpAfter)
	}
	recent := func(t time.Time) bool { return now.Sub(t) <= giveUpAfter }
	// A server that takes connections and says nothing is stalled, and grants to
	// nobody else either. Its holders may go on, unless a replica can take its place.
	stalled := !info.alone && recent(h.accepted)
	switch confirmed := h.confirmed.get(); {
	case info.byQuorum && !n.quorum.confirms():
		n.revoke(info.incarnation, noQuorum)
	case !recent(confirmed) && !recent(h.allowed) && !stalled:
		n.revoke(info.incarnation, "Redis cannot be reached, and may have lost the key: it has neither an append-only file nor a replica that is in step")
	case sinceTick > driver.WatchEvery*3/4:
		h.ticked = now
		if now.Sub(confirmed) > driver.WatchEvery/2 {
			go func() {
				n.check(info, now)
				report()
			}()
		}
	}
}

// check refreshes the node's info.
func (n *node) check(info *serverInfo, began time.Time) {
	shared := new(timedClient).get(n.client, giveUpAfter, began)
	refresh := func(ctx context.Context, client *redis.Client) error {
		_, err := n.refresh(ctx, client)
		return err
	}
	if info.alone {
		n.onFreeConnection(shared, refresh)
		return
	}
	// While earlier checks hang, each dials anew, which shows whether the server takes connections.
	ctx, cancel := context.WithTimeout(context.Background(), startGrace)
	defer cancel()
	setAccepted := func(t time.Time) {
		n.health.mu.Lock()
		defer n.health.mu.Unlock()
		n.health.accepted = t
	}
	err := n.onOwnConnection(ctx, func(conn *ownConnection) error {
		if conn.dialed.After(began) {
			setAccepted(began)
		}
		return refresh(ctx, conn.Client)
	})
	if err != nil && !errtree.HasTimeout(err) && ctx.Err() == nil {
		setAccepted(time.Time{})               // a proxy may accept a connection that leads nowhere
		_ = refresh(shared.ctx, shared.client) // a server with too many clients still serves those it has
	}
}
