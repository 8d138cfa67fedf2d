//go:build go1.26

package storetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/storetest/faultnet"
)

// A fallback runs without its lock, so it may run only if the store is down. In
// these cases calls fail or are slow while the store is healthy.

// wantNoFallback makes a call with a fallback and no wait, and fails the case if the fallback would run.
func (p *process) wantNoFallback(key string) error {
	hold, err := p.Acquire(p.ctx, lock.Call{Name: "storetest", Key: key, Lease: lock.Watchdog, Fallback: true})
	if err != nil {
		return err
	}
	if hold.Unlocked() {
		p.w.Error("a fallback ran while the store was healthy")
	}
	return release(hold)
}

func burstGetsItsAnswers(w *world) {
	a, b := w.process(), w.process()
	keys := numberedKeys(200)
	b.hold(keys[0], lock.AlsoKeys(keys...))
	a.link.SetRoundTrip(20 * time.Millisecond)

	errs := make([]error, cmp.Or(w.Burst, 20_000))
	var calls sync.WaitGroup
	for i := range errs {
		calls.Go(func() { errs[i] = a.wantNoFallback(keys[i%len(keys)]) })
	}
	calls.Wait()
	errs = slices.DeleteFunc(errs, func(err error) bool { return errors.Is(err, lock.ErrBusy) })
	if len(errs) > 0 {
		w.Errorf("%d calls were not told that their key is busy; the first got %v", len(errs), errs[0])
	}
}

func farStoreRunsNoFallback(w *world) {
	w.process().hold(key)
	link := faultnet.NewLink()
	link.SetRoundTrip(200 * time.Millisecond)
	a := w.coldProcess(link, longLease, w.backend.Open)
	w.eventually(func() error {
		err := a.wantNoFallback(key)
		if errors.Is(err, lock.ErrBusy) {
			return nil
		}
		w.want("a call to a distant store", err, lock.ErrUnavailable)
		return err
	})
}

func fullPoolRunsNoFallback(w *world) {
	if w.backend.FillPool == nil {
		w.Skip("the store shares no pool with the application")
	}
	a, b := w.process(), w.process()
	b.hold(key)
	defer w.backend.FillPool(w.T, a.opened)()
	err := a.wantNoFallback(key)
	if !errors.Is(err, lock.ErrBusy) && (!errors.Is(err, lock.ErrUnavailable) || !strings.Contains(err.Error(), "pool")) {
		w.Errorf("got error %v, want an answer or an error that names the pool", err)
	}
}

func fullPoolDoesNotStretchAWait(w *world) {
	if w.backend.FillPool == nil {
		w.Skip("the store shares no pool with the application")
	}
	p := w.process()
	claim := p.opened.Claim(driver.Request{Key: key, Name: "test", Lease: longLease})
	if _, err := claim.Acquire(p.ctx); err != nil {
		w.Fatal(err)
	}
	defer func() { _ = claim.Release(p.ctx) }() // the check for leftovers reports a failure
	defer w.backend.FillPool(w.T, p.opened)()

	requests := map[string]func(context.Context) error{"Renew": func(ctx context.Context) error {
		renewals := []driver.Renewal{{Claim: claim, Lease: longLease}}
		p.opened.Renew(ctx, renewals)
		return renewals[0].Err
	}}
	if records, ok := p.opened.(driver.Records); ok {
		requests["Record"] = func(ctx context.Context) error {
			_, err := records.Record(ctx, key)
			return err
		}
		requests["SwapRecord"] = func(ctx context.Context) error {
			_, err := records.SwapRecord(ctx, driver.Revision{}, driver.Record{Key: key}, 0)
			return err
		}
	}
	for name, request := range requests {
		ctx, cancel := context.WithTimeout(p.ctx, 2*driver.MaxReplyTimeout)
		err := driver.WithDeadline(ctx, time.Now(), request)
		if ctx.Err() != nil {
			w.Errorf("%s, for a call that does not wait, lasted until its context ended: %v", name, err)
		}
		cancel()
	}
}

func starvedProcessRunsNoFallback(w *world) {
	a, b := w.process(), w.process()
	b.hold(key)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var all sync.WaitGroup
	defer all.Wait()
	end := time.Now().Add(4 * time.Second)
	const callers, spinners = 5, 100
	for i := range callers + spinners {
		all.Go(func() {
			for time.Now().Before(end) {
				if i >= callers {
					continue // only uses the CPU
				}
				if err := a.wantNoFallback(key); err == nil {
					w.Error("safety violation: a held key was granted")
				}
			}
		})
	}
}

func misconfigurationIsRefused(w *world) {
	if len(w.backend.Misconfigured) == 0 {
		w.Skip("the backend has no Misconfigured")
	}
	for _, m := range w.backend.Misconfigured {
		start := func() *process { return w.coldProcess(faultnet.NewLink(), longLease, m.Open) }
		refused := func(p *process, wait time.Duration) error {
			_, err := p.acquire(p.ctx, key, lock.Wait(wait), withFallback)
			if err == nil {
				w.Fatalf("%s, with a wait of %v: the call went ahead", m.Name, wait)
			}
			if !errors.Is(err, lock.ErrRefused) || !strings.Contains(err.Error(), m.Fix) {
				return fmt.Errorf("%s, with a wait of %v: want a refusal that has %q: %w", m.Name, wait, m.Fix, err)
			}
			return nil
		}
		p := start()
		w.must("a call and then another", errors.Join(refused(p, waitLimit), refused(p, 0)))
		// On a busy machine, a first call that does not wait may end before the server has answered.
		w.eventually(func() error { return refused(start(), 0) })
	}
}

func closedPortNamesTheDialError(w *world) {
	link := faultnet.NewLink()
	link.Cut()
	a := w.coldProcess(link, longLease, w.backend.Open)
	err := a.touch(key, 0)
	w.wantUnavailable(err)
	if !strings.Contains(err.Error(), faultnet.ErrCut.Error()) {
		w.Errorf("the error does not say why the dial failed: %v", err)
	}
}

func staleConnectionIsReplaced(w *world) {
	a := w.process()
	a.link.Cut()
	a.link.Heal()
	// A session has to be resumed first, which may take longer than a call that does not wait.
	err := a.wantNoFallback(key)
	if !w.Sessions {
		w.must("a call after the server closed every connection", err)
	}
}
