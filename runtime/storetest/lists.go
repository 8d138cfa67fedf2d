//go:build go1.26

package storetest

import (
	"fmt"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
)

func listTakesAllOrNone(w *world) {
	a, b := w.process(), w.process()
	middle := b.hold("b")
	a.wantBusy("c", lock.AlsoKeys("a", "b"))
	b.wantFreeSoon("a")
	b.wantFree("c")
	w.must("releasing", release(middle))

	keys := []string{"a", "b", "c"}
	list := a.hold("c", lock.AlsoKeys("a", "b", "a"))
	for _, key := range keys {
		b.wantBusy(key)
		if token, ok := lock.FencingTokenFor(list.Context(), key); !ok || token <= 0 {
			w.Errorf("the token for %q is %d, %v", key, token, ok)
		}
	}
	w.must("releasing a list", release(list))
	for _, key := range keys {
		b.wantFree(key)
	}
}

func listKeepsItsKeysWhileItWaits(w *world) {
	a, b := w.process(), w.process()
	last := b.hold("b")
	waiter := a.wait("a", lock.AlsoKeys("b"), lock.Lease(w.ShortLease))
	time.Sleep(w.ShortLease * 5 / 4)
	freed := time.Now()
	w.must("releasing", release(last))

	list := waiter.entered()
	b.hold("a")
	if list.Context().Err() == nil {
		w.Error("safety violation: a key of a list was given away while its body ran")
	}
	if lasted := time.Since(freed); lasted < w.ShortLease*9/10 {
		w.Errorf("a list with a lease of %v lost its first key after %v", w.ShortLease, lasted)
	}
}

func numberedKeys(n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprintf("sku:%04d", i)
	}
	return keys
}

func longListKeepsToItsWait(w *world) {
	a := w.process()
	a.link.SetRoundTrip(20 * time.Millisecond)
	keys, start := numberedKeys(1000), time.Now()
	_, err := a.acquire(a.ctx, keys[0], lock.AlsoKeys(keys...), lock.Wait(time.Second))
	if _, batches := a.store.(driver.Batcher); batches {
		w.must("taking a list of free keys", err)
	} else {
		w.wantUnavailable(err)
		w.within("giving up on a long list", start, time.Second+driver.DeadlineGrace)
	}
	if trips := time.Since(start) / (20 * time.Millisecond); trips > 500 {
		w.Errorf("a list of 1,000 keys took as long as %d round trips", trips)
	}
}
