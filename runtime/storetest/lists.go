//go:build go1.26

package storetest

import (
	"time"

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
		w.Error("a key of a list was given away while its body ran")
	}
	if lasted := time.Since(freed); lasted < w.ShortLease*9/10 {
		w.Errorf("a list with a lease of %v lost its first key after %v", w.ShortLease, lasted)
	}
}
