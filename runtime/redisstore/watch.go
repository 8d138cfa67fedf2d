package redisstore

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A server without an append-only file or a replica forgets its keys when it is
// killed. It then grants nothing for startGrace, and by that time every holder has
// either seen the new server or given up on the old one.
const (
	startGrace = 1700 * time.Millisecond

	// giveUpAfter leaves room for one tick of the watch, and for a late timer.
	giveUpAfter = startGrace - driver.WatchEvery - 200*time.Millisecond

	// firstCheck is the time that the server gets when a watch begins, or when the
	// process runs again after a pause. A grant that took longer than freshGrant to
	// arrive would leave too little of startGrace for that, and is asked for again.
	firstCheck = 450 * time.Millisecond
	freshGrant = 750 * time.Millisecond

	// revokeFor is how long after the end of a tenure its holds are looked for. One
	// may have been on its way to the manager.
	revokeFor = 2 * time.Second

	unvouched = "Redis has no replica, and nothing vouches that it is still the primary"
)

// A tenure is the time in which a node's grants can be relied on.
type tenure struct {
	ended atomic.Pointer[error]
	until moment // the end of the latest term
}

func (t *tenure) err() error {
	if t != nil && t.ended.Load() != nil {
		return *t.ended.Load()
	}
	return nil
}

// A moment is a time that only moves forward, and is safe for concurrent use.
type moment struct{ sinceLoad atomic.Int64 }

var loaded = time.Now().Add(-time.Hour) // so that the zero moment is long ago

func (m *moment) get() time.Time { return loaded.Add(time.Duration(m.sinceLoad.Load())) }

func (m *moment) advance(to time.Time) {
	for next, last := int64(to.Sub(loaded)), m.sinceLoad.Load(); next > last && !m.sinceLoad.CompareAndSwap(last, next); {
		last = m.sinceLoad.Load()
	}
}

// A watch is what a node's holders know of whether it is still the same server.
type watch struct {
	confirmed moment // when the latest request was sent that it answered

	mu       sync.Mutex
	ticked   time.Time
	allowed  time.Time // stands for confirmed when the watch begins
	accepted time.Time // when it was dialed for a check that has not failed
}

func (w *watch) confirm(asked time.Time) { w.confirmed.advance(asked) }

func (n *node) revoke(t *tenure, why string) {
	err := fmt.Errorf("%w: %s", driver.ErrLost, why)
	if t.ended.CompareAndSwap(nil, &err) {
		n.store.revoked.advance(time.Now())
	}
}

// Watch implements [driver.Watcher].
func (s *Store) Watch(revoke func(lost func(driver.Claim) error)) {
	report := func() {
		if time.Since(s.revoked.get()) < revokeFor {
			revoke(func(c driver.Claim) error {
				if c, ok := c.(*claim); ok {
					return c.tenure.Load().err()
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
		if info := n.info.Load(); info.watched() && info.tenure.err() == nil && time.Now().Before(info.tenure.until.get()) {
			n.tick(info, report)
		}
	}
	report()
}

// tick ends the tenure if the server has been out of reach for too long, and
// otherwise sees to it that the server is asked.
func (n *node) tick(info *serverInfo, report func()) {
	w, now := &n.watch, time.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	sinceTick := now.Sub(w.ticked)
	if sinceTick > 2*driver.WatchEvery {
		w.allowed = now.Add(firstCheck - giveUpAfter)
	}
	recent := func(t time.Time) bool { return now.Sub(t) <= giveUpAfter }
	// A server that takes connections and says nothing is stalled, and grants to
	// nobody else either. That is no comfort if a replica can take its place.
	stalled := !info.alone && recent(w.accepted)
	switch confirmed := w.confirmed.get(); {
	case info.byWitness && !n.witness.vouches():
		n.revoke(info.tenure, unvouched)
	case !recent(confirmed) && !recent(w.allowed) && !stalled:
		n.revoke(info.tenure, "Redis cannot be reached, and may have lost the key: it has neither an append-only file nor a replica that is in step")
	case sinceTick > driver.WatchEvery*3/4:
		w.ticked = now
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
		n.watch.mu.Lock()
		defer n.watch.mu.Unlock()
		n.watch.accepted = t
	}
	err := n.onOwnConnection(ctx, func(conn *ownConnection) error {
		if conn.dialed.After(began) {
			setAccepted(began)
		}
		return refresh(ctx, conn.Client)
	})
	if err != nil && !timedOut(err) && ctx.Err() == nil {
		setAccepted(time.Time{})               // a proxy may accept a connection that leads nowhere
		_ = refresh(shared.ctx, shared.client) // a server with too many clients still serves those it has
	}
}
