//go:build go1.26

package storetest

import (
	"errors"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// The cases here call the driver directly, without a manager.

func (p *process) claim(req driver.Request) (driver.Claim, driver.Grant) {
	p.w.Helper()
	req.Lease, req.Deadline = longLease, time.Now().Add(waitLimit)
	claim := p.store.Claim(req)
	grant, err := claim.Acquire(p.ctx)
	p.w.must("Acquire", err)
	return claim, grant
}

func (p *process) renew(claims ...driver.Claim) []driver.Renewal {
	var renewals []driver.Renewal
	for _, claim := range claims {
		renewals = append(renewals, driver.Renewal{Claim: claim, Lease: longLease})
	}
	p.store.Renew(p.ctx, renewals)
	return renewals
}

func operationsAreSafeToRepeat(w *world) {
	a, b := w.process(), w.process()
	w.must("Release of a claim that never asked", a.store.Claim(driver.Request{Key: key, Lease: longLease}).Release(a.ctx))

	claim, _ := a.claim(driver.Request{Key: key})
	for range 2 {
		w.must("Renew", a.renew(claim)[0].Err)
	}

	// A deadline in the past still asks once, and withdrawing frees nothing.
	loser := b.store.Claim(driver.Request{Key: key, Lease: longLease, Deadline: time.Now().Add(-time.Hour)})
	if _, err := loser.Acquire(b.ctx); err == nil {
		w.Fatal("safety violation: a held key was granted")
	}
	w.must("Release of a claim that was not granted", loser.Release(b.ctx))
	b.wantBusy(key)

	w.must("Release", claim.Release(a.ctx))
	next := b.hold(key)
	if err := claim.Release(a.ctx); !errors.Is(err, driver.ErrLost) {
		w.must("a second Release", err)
	}
	a.wantBusy(key)
	w.must("the next holder", release(next))
}

// However late a reply comes, the lease has been running in the store.
func termStartsBeforeTheRequest(w *world) {
	a, b := w.processWithLease(w.ShortLease), w.process()
	delay := w.ShortLease / 3
	if w.Sessions {
		delay = w.ShortLease / 8 // after a longer silence, the store rightly moves to another server
	}
	delayReplies := func() {
		a.link.StallReplies()
		time.AfterFunc(delay, a.link.Heal)
	}
	wantKept := func(what string, term driver.Term) {
		a.link.Stall()
		next := b.hold(key)
		if early := time.Until(term.End()); early > 10*time.Millisecond { // servers round their times
			w.Errorf("safety violation: the key was given away %v before the end of the term that %s promised", early, what)
		}
		w.must("releasing", release(next))
	}
	req := driver.Request{Key: key, Lease: w.ShortLease}

	delayReplies()
	claim := a.store.Claim(req)
	grant, err := claim.Acquire(a.ctx)
	w.must("Acquire", err)
	wantKept("Acquire", grant.Term)
	w.discard(a, claim)

	a = w.processWithLease(w.ShortLease)
	claim = a.store.Claim(req)
	_, err = claim.Acquire(a.ctx)
	w.must("Acquire", err)
	delayReplies()
	renewal := []driver.Renewal{{Claim: claim, Lease: req.Lease}}
	a.store.Renew(a.ctx, renewal)
	w.must("Renew", renewal[0].Err)
	wantKept("Renew", renewal[0].Term)
	w.discard(a, claim)
}

// discard releases a claim that may be lost, over a link that was broken.
func (w *world) discard(p *process, claim driver.Claim) {
	w.Helper()
	p.link.Heal()
	w.eventually(func() error {
		if err := claim.Release(p.ctx); !errors.Is(err, driver.ErrLost) {
			return err
		}
		return nil
	})
}

func lostClaimStaysLost(w *world) {
	a, b := w.process(), w.process()
	gone, _ := a.claim(driver.Request{Key: "gone"})
	kept, _ := a.claim(driver.Request{Key: "kept"})
	taken, _ := a.claim(driver.Request{Key: "taken"})
	unnoticed, _ := a.claim(driver.Request{Key: "unnoticed"})
	for _, key := range []string{"gone", "taken", "unnoticed"} {
		w.evictHolder(key)
	}
	successor := b.hold("taken")

	renewals := a.renew(gone, kept, taken)
	w.want("renewing a deleted key", renewals[0].Err, driver.ErrLost)
	w.must("renewing a held key beside lost ones", renewals[1].Err)
	w.want("renewing a key that another holds", renewals[2].Err, driver.ErrLost)
	b.wantFree("gone")

	w.want("releasing a deleted key", unnoticed.Release(a.ctx), driver.ErrLost)
	w.want("releasing a deleted key", gone.Release(a.ctx), driver.ErrLost)
	w.want("releasing a key that another holds", taken.Release(a.ctx), driver.ErrLost)
	w.must("Release", kept.Release(a.ctx))
	w.must("the successor", release(successor))
}

func tokensAreReserved(w *world) {
	processes := []*process{w.process(), w.process()}
	var last int64
	for i := range 20 {
		p := processes[i%2]
		claim, grant := p.claim(driver.Request{Key: key, ReservedTokens: 16})
		if grant.Token <= last || grant.ReservedTokens < 0 {
			w.Fatalf("safety violation: token %d with %d reserved, after tokens up to %d were given out", grant.Token, grant.ReservedTokens, last)
		}
		last = grant.Token + int64(grant.ReservedTokens)
		w.must("Release", claim.Release(p.ctx))
	}
}
