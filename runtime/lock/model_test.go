//go:build go1.26

package lock_test

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/memstore"
)

var seeds = flag.Int("seeds", 16, "how many runs TestRandomCalls makes")

const modelPermits = 2

// Three processes make random calls, nested and side by side, while their links to
// the store fail and until they shut down. No two bodies may overlap that should
// not, and nothing may be left at the end.
func TestRandomCalls(t *testing.T) {
	outcomes := map[string]int{}
	for seed := range *seeds {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := &model{T: t, random: rand.New(rand.NewPCG(uint64(seed), 0)), store: memstore.New(), tokens: map[string]int64{}, outcomes: outcomes}
				w.keys = []int{4, 40}[seed/2%2]
				// Under the long lease, a key that was not released is still there at the end.
				lease := []time.Duration{300 * time.Millisecond, time.Hour}[seed%2]
				var processes sync.WaitGroup
				for i := range 3 {
					processes.Go(func() { w.runProcess(lease, i > 0) })
				}
				processes.Wait()
				time.Sleep(time.Second) // for atleast
				for state := range w.store.AllLocks(t.Context()) {
					t.Errorf("still taken: %+v", state)
				}
			})
		})
	}
	for _, outcome := range []string{"write", "read", "permit", "reentered", "busy", "unavailable", "lost", "closed", "upgrade", "canceled"} {
		if outcomes[outcome] == 0 {
			t.Errorf("no call had the outcome %q: %v", outcome, outcomes)
		}
	}
}

type model struct {
	*testing.T
	store *memstore.Store
	keys  int

	mu       sync.Mutex
	random   *rand.Rand
	bodies   []*modelBody
	tokens   map[string]int64
	outcomes map[string]int
}

type modelBody struct {
	ctx       context.Context
	call      lock.Call
	outer     *modelBody
	reentered map[string]bool // the keys that an outer call may have had, or its transaction kept
}

func (b *modelBody) isInside(outer *modelBody) bool {
	return b != nil && (b == outer || b.outer.isInside(outer))
}

func (w *model) intN(n int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.random.IntN(n)
}

func (w *model) oneIn(n int) bool          { return w.intN(n) == 0 }
func (w *model) upTo(ms int) time.Duration { return time.Duration(w.intN(ms+1)) * time.Millisecond }

func (w *model) Observe(_ context.Context, e lock.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case e.Reentered:
		w.outcomes["reentered"]++
	case e.Kind == lock.Acquired:
		w.outcomes[e.Mode.String()]++
	default:
		w.outcomes[string(e.Reason)]++
	}
}

func (w *model) runProcess(lease time.Duration, batches bool) {
	link := &flakyLink{Store: w.store, model: w, downAt: time.Now().Add(w.upTo(2000)), downFor: w.upTo(600)}
	var store driver.Store = link
	if batches {
		store = flakyBatcher{link}
	}
	db := &fakeDatabase{commit: func() error { time.Sleep(w.upTo(2)); return nil }}
	m := lock.NewManager(store, lock.WithWatchdogLease(lease), lock.WithTransactions(db), lock.WithObserver(w), lock.WithLogger(slog.New(slog.DiscardHandler)))
	var callers sync.WaitGroup
	for range 5 {
		callers.Go(func() {
			for !errors.Is(w.call(w.Context(), m, nil), lock.ErrClosed) {
				time.Sleep(time.Millisecond + w.upTo(20))
			}
		})
	}
	time.Sleep(time.Second + w.upTo(2000))
	ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
	defer cancel()
	if err := m.Shutdown(ctx); err != nil {
		panic("calls are stuck") // their goroutines would keep the test from ending
	}
	callers.Wait()
	if n := m.KeysInMemory(); n > 0 {
		w.Errorf("a manager still knows of %d keys", n)
	}
}

func (w *model) call(ctx context.Context, m *lock.Manager, outer *modelBody) (err error) {
	call := lock.Call{Mode: lock.Mode(w.intN(3)), Permits: modelPermits, Wait: w.upTo(3) * 50, Lease: lock.Watchdog, NoReentry: w.oneIn(10), Tx: w.oneIn(4)}
	for len(call.Keys) == 0 || w.oneIn(3) {
		call.Keys = append(call.Keys, strconv.Itoa(w.intN(w.keys)))
	}
	if w.oneIn(8) {
		call.Lease = time.Millisecond + w.upTo(60)
	}
	if w.oneIn(20) {
		call.AtLeast = w.upTo(100)
	}
	if w.oneIn(8) {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, w.upTo(50))
		defer cancel()
	}
	hold, err := m.Acquire(ctx, call)
	if err != nil {
		return err
	}
	body := &modelBody{ctx: hold.Context(), call: call, outer: outer, reentered: map[string]bool{}}
	w.enter(body)
	var nested sync.WaitGroup
	defer nested.Wait() // after the release, so that a nested call may outlive this one
	defer hold.Release(&err)
	run := func(ctx context.Context) error {
		if w.oneIn(2) {
			ctx = context.WithoutCancel(ctx)
		}
		for w.oneIn(3) {
			nested.Go(func() { _ = w.call(ctx, m, body) })
		}
		time.Sleep(w.upTo(30))
		return nil
	}
	if call.Tx {
		return hold.Transact(run)
	}
	return run(body.ctx)
}

// enter checks a body that starts against all whose contexts are live.
func (w *model) enter(b *modelBody) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.bodies = slices.DeleteFunc(w.bodies, func(other *modelBody) bool { return other.ctx.Err() != nil })
	if b.ctx.Err() != nil {
		return
	}
	for _, key := range slices.Compact(slices.Sorted(slices.Values(b.call.Keys))) {
		for outer := b.outer; outer != nil; outer = outer.outer {
			b.reentered[key] = b.reentered[key] || outer.call.Tx || slices.Contains(outer.call.Keys, key)
		}
		permits := 0
		for _, other := range w.bodies {
			if b.isInside(other) || other.isInside(b) || !slices.Contains(other.call.Keys, key) {
				continue
			}
			if b.call.Mode == lock.Write || other.call.Mode == lock.Write {
				w.Errorf("a %v of key %s began during a %v", b.call.Mode, key, other.call.Mode)
			}
			if other.call.Mode == lock.Permit && !other.reentered[key] {
				permits++
			}
		}
		if b.call.Mode == lock.Permit && !b.reentered[key] && permits >= modelPermits {
			w.Errorf("key %s has more than %d permits", key, modelPermits)
		}
		if token, _ := lock.FencingTokenFor(b.ctx, key); b.call.Mode == lock.Write && !b.reentered[key] {
			if token <= w.tokens[key] {
				w.Errorf("key %s has the token %d after %d", key, token, w.tokens[key])
			}
			w.tokens[key] = token
		}
	}
	w.bodies = append(w.bodies, b)
}

// A flakyLink delays requests and replies, loses some of each, and has one outage.
type flakyLink struct {
	driver.Store
	model   *model
	downAt  time.Time
	downFor time.Duration
}

func (l *flakyLink) exchange(request func() error) error {
	travel := func() (lost bool) {
		time.Sleep(l.model.upTo(2))
		return l.model.oneIn(30) || time.Since(l.downAt) >= 0 && time.Since(l.downAt) < l.downFor
	}
	if lost := travel(); lost {
		return errDown
	}
	err := request()
	if lost := travel(); lost {
		return errDown
	}
	return err
}

func (l *flakyLink) Claim(req driver.Request) driver.Claim { return flakyClaim{l.Store.Claim(req), l} }

func (l *flakyLink) Renew(ctx context.Context, renewals []driver.Renewal) {
	for i, r := range renewals {
		inner := []driver.Renewal{{Claim: r.Claim.(flakyClaim).Claim, Lease: r.Lease}}
		renewals[i].Err = l.exchange(func() error { l.Store.Renew(ctx, inner); return inner[0].Err })
		renewals[i].Term = inner[0].Term
	}
}

type flakyClaim struct {
	driver.Claim
	link *flakyLink
}

func (c flakyClaim) Acquire(ctx context.Context) (grant driver.Grant, err error) {
	err = c.link.exchange(func() error { grant, err = c.Claim.Acquire(ctx); return err })
	return grant, err
}

func (c flakyClaim) Release(ctx context.Context) error {
	return c.link.exchange(func() error { return c.Claim.Release(ctx) })
}

type flakyBatcher struct{ *flakyLink }

func (b flakyBatcher) AcquireAll(ctx context.Context, claims []driver.Claim, _ *driver.Swap) (grants []driver.Grant, err error) {
	var inner []driver.Claim
	for _, c := range claims {
		inner = append(inner, c.(flakyClaim).Claim)
	}
	err = b.exchange(func() error { grants, err = b.model.store.AcquireAll(ctx, inner, nil); return err })
	return grants, err
}

func (b flakyBatcher) ReleaseAll(ctx context.Context, claims []driver.Claim, _ *driver.Swap) (errs []error) {
	for _, c := range claims {
		errs = append(errs, c.Release(ctx))
	}
	return errs
}
