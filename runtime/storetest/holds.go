//go:build go1.26

package storetest

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
)

func busyKey(w *world) {
	a, b := w.process(), w.process()
	hold := a.hold(key)
	a.wantBusy(key) // the owner is the call, not the process
	b.wantBusy(key)
	b.wantFree("another key")

	const wait = time.Second
	start := time.Now()
	_, err := b.acquire(b.ctx, key, lock.Wait(wait))
	w.want("waiting for a held key", err, lock.ErrBusy)
	w.within("giving up", start, wait+driver.DeadlineGrace)
	if took := time.Since(start); took < wait {
		w.Errorf("gave up after %v of a wait of %v", took, wait)
	}
	if e, ok := errors.AsType[*lock.Error](err); !ok || e.Key != key || errors.Is(err, lock.ErrUnavailable) {
		w.Errorf("the error is %#v, want a *lock.Error for %q that is only busy", err, key)
	}

	w.must("releasing", release(hold))
	b.wantFree(key)
}

func releaseOnEveryExit(w *world) {
	a, b := w.process(), w.process()
	for name, exit := range map[string]func(cancel func()){
		"return": func(func()) {},
		"panic":  func(func()) { panic("in the body") },
		"Goexit": func(func()) { runtime.Goexit() },
		"cancel": func(cancel func()) { cancel() },
	} {
		ran := false
		var caller sync.WaitGroup
		caller.Go(func() {
			defer func() { _ = recover() }()
			ctx, cancel := context.WithCancel(a.ctx)
			defer cancel()
			if err := a.Do(ctx, key, func(context.Context) error { ran = true; exit(cancel); return nil }); err != nil {
				w.Errorf("a body that ends by %s: %v", name, err)
			}
		})
		caller.Wait()
		if err := b.isFree(key); err != nil || !ran {
			w.Fatalf("after a body that ends by %s (ran: %v), the next caller got %v", name, ran, err)
		}
	}
}

func reentryCostsNothing(w *world) {
	a, b := w.process(), w.process()
	outer := a.hold(key)

	const times = 50
	before := a.link.Requests()
	for range times {
		inner, err := a.acquire(outer.Context(), key, lock.Wait(0))
		w.must("re-entering", err)
		if token(inner) != token(outer) {
			w.Fatalf("the token inside is %d, and outside %d", token(inner), token(outer))
		}
		w.must("leaving", release(inner))
	}
	// The client may be sending a heartbeat of its own.
	if sent := a.link.Requests() - before; sent > times/10 {
		w.Errorf("%d re-entries sent %d requests", times, sent)
	}
	b.wantBusy(key)

	w.must("releasing", release(outer))
	b.hold(key)
	_, err := a.acquire(context.WithoutCancel(outer.Context()), key, lock.Wait(slack))
	w.want("using a context that outlived its hold", err, lock.ErrBusy)
}

func similarKeysAreSeparate(w *world) {
	long := strings.Repeat("k", 999)
	keys := []string{
		"a", "A", "a ", " a", "a\t", "a\n", "a\x00", "a\x00b", "\x00", "á", "a\u0301", "ss", "ß",
		long + "1", long + "2", strings.Repeat("\xff", driver.MaxKeyLen),
		"/", "//", "a/", "/a", "a/b", "a//b", "a%2Fb", ".", "..", "a/../b", "b", "zookeeper",
		`'`, `"`, `\`, `a'; --`, "%", "_", "*", "?", "[a]", "1", "01", "1.0",
		"订单", "訂單", "😀", "😁", "\xff", "\xfe", "\ufffd",
		"{a}", "a:{1}", "a:{1", "a:{}", "a:1}2", "{}", "}{",
	}
	a, b := w.process(), w.process()
	var holds []*lock.Hold
	for _, key := range keys {
		hold, err := a.acquire(a.ctx, key, lock.Wait(2*slack))
		if err != nil {
			w.Fatalf("taking %.40q while only other keys are held: %v", key, err)
		}
		holds = append(holds, hold)
	}
	for i, key := range keys {
		if err := b.try(key); !errors.Is(err, lock.ErrBusy) {
			w.Fatalf("trying %.40q while it is held: %v", key, err)
		}
		if err := errors.Join(release(holds[i]), b.isFree(key)); err != nil {
			w.Fatalf("freeing %.40q: %v", key, err)
		}
	}
}

func foreignDataIsLeftAlone(w *world) {
	if w.backend.PlantForeign == nil {
		w.Skip("the backend has no PlantForeign")
	}
	a := w.process()
	untouched := w.backend.PlantForeign(w.T, key)
	for _, mode := range []driver.Mode{driver.Write, driver.Read} {
		_, err := a.acquire(a.ctx, key, inMode(mode), withFallback)
		w.want("locking foreign data", err, lock.ErrRefused)
		if !strings.Contains(err.Error(), key) {
			w.Errorf("the error does not name the key: %v", err)
		}
	}
	a.wantFree("another key")
	a.stop()
	w.must("looking at the foreign data", untouched())
	w.backend.Leftovers = func(context.Context) ([]string, error) { return nil, nil } // it is meant to stay
}

func closeSparesRunningBodies(w *world) {
	a, b := w.processWithLease(w.ShortLease), w.process()
	running, other := a.hold(key), b.hold("other")
	waiters := []*waiter{a.wait("other"), a.wait("other"), a.wait(key, withFallback)}
	w.awaitQueue("other", 1)

	start := time.Now()
	w.must("closing", a.Close())
	for _, waiter := range waiters {
		w.want("waiting during Close", waiter.result(), lock.ErrClosed)
	}
	w.within("closing", start, 0)
	w.want("calling after Close", a.try("new"), lock.ErrClosed)
	w.must("releasing", release(other))
	b.wantFreeSoon("other")

	ctx, cancel := context.WithTimeout(b.ctx, w.ShortLease*3/2)
	defer cancel()
	w.want("Shutdown during a body", a.Shutdown(ctx), context.DeadlineExceeded)
	b.wantBusy(key)
	w.must("ending a body after Close", release(running))
	b.wantFree(key)
}

func inMode(mode driver.Mode) lock.CallOption {
	return func(c lock.Call) lock.Call { c.Mode = mode; return c }
}

func withFallback(c lock.Call) lock.Call {
	c.Fallback = true
	return c
}
