//go:build go1.26

package storetest

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
)

func leaderIsReplaced(w *world) {
	a, b := w.processWithLease(w.ShortLease), w.processWithLease(w.ShortLease)
	var leader atomic.Pointer[process]
	campaign := func(p *process) {
		p.waiting.Go(func() {
			_ = p.Lead(p.ctx, key, func(ctx context.Context) error {
				if !leader.CompareAndSwap(nil, p) {
					w.Error("two instances lead at once")
				}
				<-ctx.Done()
				leader.CompareAndSwap(p, nil)
				return nil
			})
		})
	}
	awaitLeader := func(p *process) {
		w.Helper()
		w.eventually(func() error {
			if leader.Load() != p {
				return errors.New("the instance does not lead")
			}
			return nil
		})
	}
	campaign(a)
	awaitLeader(a)
	campaign(b)
	a.link.Cut()
	awaitLeader(b)
	a.link.Heal()
	b.cancel()
	awaitLeader(a)
}

func namespacesAreSeparate(w *world) {
	type tenantKey struct{}
	p := w.process()
	m := newManager(p.store, longLease, lock.WithNamespace(func(ctx context.Context) string { return ctx.Value(tenantKey{}).(string) }))
	take := func(tenant, key string, wait time.Duration) (*lock.Hold, error) {
		return m.Lock(context.WithValue(p.ctx, tenantKey{}, tenant), key, lock.Wait(wait))
	}
	for _, pair := range [][2]string{{"a", "b/c"}, {"a/b", "c"}, {"a%2Fb", "c"}, {"{a}", "c"}, {"A", "b/c"}} {
		hold, err := take(pair[0], pair[1], waitLimit)
		w.must("taking "+pair[1]+" under "+pair[0], err)
		defer func() { w.must("unlocking", hold.Unlock()) }()
	}
	p.wantBusy("a%2Fb/c")
	_, err := take("", "c", 0)
	w.want("an empty namespace", err, lock.ErrBadKey)
}
