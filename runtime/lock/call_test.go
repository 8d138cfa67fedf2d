//go:build go1.26

package lock_test

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
)

// reusedString returns text in memory that overwrite changes, as Fiber and fasthttp do.
func reusedString(text string) (s string, overwrite func()) {
	buf := []byte(text)
	return unsafe.String(&buf[0], len(buf)), func() { clear(buf) }
}

func TestKeyOutlivesItsCallersMemory(t *testing.T) {
	withRig(t, func(r *rig) {
		key, overwrite := reusedString("order:1")
		first := holdFor(r.Context(), r.Manager, key, time.Millisecond)
		second := holdFor(r.Context(), r.Manager, "order:1", time.Second) // inherits the queue of the first
		r.want(first(), nil)
		synctest.Wait()
		overwrite()
		r.want(r.Do(r.Context(), "order:1", r.mustNotRun, lock.Wait(0)), lock.ErrBusy)
		r.want(second(), nil)
		r.wantTaken("order:1", false)
	})
}

func TestEventsOutliveTheirCallersMemory(t *testing.T) {
	withRig(t, func(r *rig) {
		key, overwriteKey := reusedString("job")
		name, overwriteName := reusedString("Nightly")
		r.want(r.Do(r.Context(), key, nothing, lock.Name(name), lock.AtLeast(time.Minute)), nil)
		overwriteKey()
		overwriteName()
		r.wantTaken("job", true)
		if len(r.events) == 0 || slices.ContainsFunc(r.events, func(e lock.Event) bool { return e.Key != "job" || e.Name != "Nightly" }) {
			r.Errorf("the events are %+v", r.events)
		}
	})
}

func TestListKeepsToItsWaitOnASlowStore(t *testing.T) {
	withRig(t, func(r *rig) {
		r.store.onAcquire = func(context.Context, driver.Claim) error { time.Sleep(20 * time.Millisecond); return nil }
		keys := make([]string, 999)
		for i := range keys {
			keys[i] = strconv.Itoa(i)
		}
		began := time.Now()
		r.want(r.Do(r.Context(), "k", r.mustNotRun, lock.AlsoKeys(keys...), lock.Wait(time.Second)), lock.ErrUnavailable)
		if took := time.Since(began); took > 1600*time.Millisecond {
			r.Errorf("the call took %v", took)
		}
		r.wantTaken("0", false)

		// These try once. No longer wait could help them, so they may take the time that they need.
		r.want(r.Do(r.Context(), "k", nothing, lock.AlsoKeys(keys...), lock.Wait(0)), nil)
		r.want(r.Do(r.Context(), "k", nothing, lock.AlsoKeys(keys...), lock.SkipIfBusy()), nil)
	})
}
