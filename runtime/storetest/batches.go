//go:build go1.26

package storetest

import (
	"errors"
	"slices"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// batcher skips the case if the store is not one.
func (p *process) batcher() driver.Batcher {
	batcher, ok := p.opened.(driver.Batcher)
	if !ok {
		p.w.Skip("the store is not a driver.Batcher")
	}
	return batcher
}

func (p *process) claims(keys ...string) (claims []driver.Claim) {
	for _, key := range keys {
		claims = append(claims, p.opened.Claim(driver.Request{Key: key, Lease: longLease, Deadline: time.Now().Add(waitLimit)}))
	}
	return claims
}

func granted(grant driver.Grant) bool { return grant.Length > 0 }

func batchTakesFreeKeys(w *world) {
	a, b := w.process(), w.process()
	batcher, middle := a.batcher(), b.hold("b")
	claims := a.claims("a", "b", "c")
	grants, err := batcher.AcquireAll(a.ctx, claims, nil)
	w.must("AcquireAll", err)
	if !granted(grants[0]) || granted(grants[1]) {
		w.Fatalf("with the second key busy, the grants are %+v", grants)
	}
	w.awaitQueue("b", 0)
	w.must("ReleaseAll", errors.Join(batcher.ReleaseAll(a.ctx, claims, nil)...))
	w.must("releasing", release(middle))

	claims = a.claims("a", "b", "c")
	for range 2 { // a repeat gets what the first try took
		grants, err = batcher.AcquireAll(a.ctx, claims, nil)
		w.must("AcquireAll", err)
		if slices.ContainsFunc(grants, func(g driver.Grant) bool { return !granted(g) || g.Token <= 0 }) || grants[1].Token <= token(middle) {
			w.Fatalf("after token %d of the second key, free keys got the grants %+v", token(middle), grants)
		}
	}
	b.wantBusy("c")
	var wantMiddle error
	if w.hasInspector() {
		w.evictHolder("b")
		wantMiddle = driver.ErrLost
	}
	errs := batcher.ReleaseAll(a.ctx, claims, nil)
	w.want("releasing the second key of a batch", errs[1], wantMiddle)
	w.must("releasing the others", errors.Join(errs[0], errs[2]))
	b.wantFree("a")
	b.wantFree("c")
}

func batchSwapsItsRecord(w *world) {
	a, b := w.process(), w.process()
	batcher := a.batcher()
	records, ok := a.opened.(driver.Records)
	if !ok {
		w.Skip("the store keeps no records")
	}
	record := func(attempt string, state driver.State) driver.Record {
		return driver.Record{Key: "pay:1", Revision: driver.Revision{Attempt: attempt, State: state}, Result: []byte(state)}
	}
	acquire := func(claims []driver.Claim, attempt string) (all bool, swap *driver.Swap) {
		swap = &driver.Swap{Next: record(attempt, driver.Processing)}
		var grants []driver.Grant
		// As the manager does. A store may give up on one slow reply, and then cannot tell what it took.
		err := driver.Retry(a.ctx, time.Time{}, driver.RetryLimit, func() (err error) {
			grants, err = batcher.AcquireAll(a.ctx, claims, swap)
			return err
		})
		if errors.Is(err, errors.ErrUnsupported) && !swap.Sent {
			w.Skip("the store does not write records together with keys")
		}
		w.must("AcquireAll", err)
		if !swap.Sent || !swap.Answered {
			w.Fatalf("the swap has no answer: %+v", swap)
		}
		return !slices.ContainsFunc(grants, func(g driver.Grant) bool { return !granted(g) }), swap
	}

	busy, claims := b.hold("b"), a.claims("a", "b")
	all, swap := acquire(claims, "first")
	if all || swap.Current.State != driver.Absent {
		w.Fatalf("with a busy key, the record is %+v", swap.Current)
	}
	w.must("ReleaseAll", errors.Join(batcher.ReleaseAll(a.ctx, claims, nil)...))
	w.must("releasing", release(busy))

	claims = a.claims("a", "b")
	for range 2 {
		all, swap = acquire(claims, "second")
		if !all || !swap.Done() {
			w.Fatalf("with free keys, the record is %+v", swap.Current)
		}
	}
	batcher.ReleaseAll(a.ctx, claims, &driver.Swap{From: record("other", driver.Processing).Revision, Next: record("other", driver.Succeeded)})
	b.wantBusy("a")
	outcome := &driver.Swap{From: record("second", driver.Processing).Revision, Next: record("second", driver.Succeeded), Keep: time.Minute}
	w.must("ReleaseAll", errors.Join(batcher.ReleaseAll(a.ctx, claims, outcome)...))
	stored, err := records.Record(a.ctx, "pay:1")
	if err != nil || !outcome.Done() || stored.Revision != outcome.Next.Revision {
		w.Fatalf("after its release, the record is %+v (%v)", stored, err)
	}

	_, swap = acquire(a.claims("a", "b"), "third")
	if string(swap.Current.Result) != string(driver.Succeeded) {
		w.Errorf("a repeat finds the record %+v", swap.Current)
	}
	b.wantFree("a") // a replay takes no key
}
