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

// eventuallyWithList gives each try 1,000 keys of its own. A busy machine can make a try
// late, and nothing can make it early, so one try that is in time is enough.
func (w *world) eventuallyWithList(try func(keys []string) error) {
	w.Helper()
	used := 0
	w.eventually(func() error {
		used += 1000
		return try(numberedKeys(used)[used-1000:])
	})
}

func longListIsTakenInBatches(w *world) {
	a, b := w.process(), w.process()
	if _, ok := a.store.(driver.Batcher); !ok {
		w.Skip("the store is not a driver.Batcher")
	}
	a.link.SetRoundTrip(20 * time.Millisecond)
	w.eventuallyWithList(func(keys []string) error {
		_, err := a.acquire(a.ctx, keys[0], lock.AlsoKeys(keys...), lock.Wait(time.Second))
		if err == nil {
			b.wantBusy(keys[len(keys)-1])
		}
		return err
	})
}

// The list may get its keys or give up, but it must do so in time.
func longListKeepsToItsWait(w *world) {
	const wait, limit = time.Second, time.Second + driver.DeadlineGrace + slack
	a := w.process()
	a.link.SetRoundTrip(200 * time.Millisecond)
	w.eventuallyWithList(func(keys []string) error {
		start := time.Now()
		if _, err := a.acquire(a.ctx, keys[0], lock.AlsoKeys(keys...), lock.Wait(wait)); err != nil {
			w.wantUnavailable(err)
		}
		if took := time.Since(start); took > limit {
			return fmt.Errorf("a list of 1,000 free keys with a wait of %v took %v", wait, took)
		}
		return nil
	})
}
