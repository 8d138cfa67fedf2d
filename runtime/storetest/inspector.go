//go:build go1.26

package storetest

import (
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
)

func inspectorDescribesLocks(w *world) {
	a, b := w.process(), w.process()
	if state := w.inspect(key); state.Key != key || len(state.Holders) != 0 || state.Waiters != 0 {
		w.Errorf("a free key is described as %+v", state)
	}

	const name, oddKey, pause = `Order "服务".Pay: 100%`, "a/b {c} \x00\xff*", 300 * time.Millisecond
	start := time.Now()
	a.hold(key, lock.Name(name))
	a.hold(oddKey, lock.Name(name), lock.Shared())
	b.hold(oddKey, lock.Name(name), lock.Shared())
	b.wait(key)
	w.awaitQueue(key, 1)
	time.Sleep(pause)

	check := func(state driver.Lock, mode driver.Mode, holders int) {
		w.Helper()
		if len(state.Holders) != holders {
			w.Fatalf("the holders of %q are %+v, want %d", state.Key, state.Holders, holders)
		}
		for _, h := range state.Holders {
			if h.Owner == "" || h.Name != name || h.Mode != mode || h.Process != driver.ThisProcess() {
				w.Errorf("a %v of %q by %q is described as %+v", mode, state.Key, name, h)
			}
			if h.Age < pause/2 || h.Age > time.Since(start)+pause {
				w.Errorf("a hold taken %v ago has the age %v", time.Since(start), h.Age)
			}
			if !w.Sessions && (h.LeaseLeft < longLease/2 || h.LeaseLeft > longLease) {
				w.Errorf("a new lease of %v has %v left", longLease, h.LeaseLeft)
			}
		}
	}
	check(w.inspect(key), driver.Write, 1)
	check(w.inspect(oddKey), driver.Read, 2)

	all := w.allLocks()
	if len(all) != 2 {
		w.Fatalf("AllLocks gave %+v, want two locks", all)
	}
	check(all[key], driver.Write, 1)
	check(all[oddKey], driver.Read, 2)
	for range w.inspector().AllLocks(w.Context()) {
		break // an iterator that goes on regardless panics
	}
}

func (w *world) allLocks() map[string]driver.Lock {
	w.Helper()
	all := map[string]driver.Lock{}
	for state, err := range w.inspector().AllLocks(w.Context()) {
		w.must("AllLocks", err)
		all[state.Key] = state
	}
	return all
}

func evictTakesOneOwner(w *world) {
	a, b := w.process(), w.process()
	evict := func(owner string, want bool) {
		w.Helper()
		if held, err := w.inspector().Evict(w.Context(), key, owner); err != nil || held != want {
			w.Fatalf("Evict(%q) = %v, %v; want %v", owner, held, err, want)
		}
	}
	evict("nobody", false)

	first := a.hold(key, lock.Shared())
	owner := w.inspect(key).Holders[0].Owner
	second := w.process().hold(key, lock.Shared())
	evict("nobody", false)
	evict(owner, true)
	evict(owner, false)
	if left := w.inspect(key).Holders; len(left) != 1 || left[0].Owner == owner {
		w.Fatalf("after evicting %q the holders are %+v", owner, left)
	}
	w.want("the evicted reader", release(first), lock.ErrLost)

	writer := b.wait(key)
	w.awaitQueue(key, 1)
	writer.wantWaiting()
	w.evictHolder(key)
	start := time.Now()
	hold := writer.entered()
	w.within("waking a waiter after an eviction", start, time.Second)
	w.want("the evicted reader", release(second), lock.ErrLost)
	w.must("the writer", release(hold))
}
