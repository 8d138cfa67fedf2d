//go:build go1.26

package zkstore

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

func TestWaitersForASlotLastAsLongAsTheServerAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSlots(driver.NewMonitor(func(context.Context) error { return nil }))
		for range maxEntering {
			if err := s.take(t.Context(), time.Now()); err != nil {
				t.Fatal(err)
			}
		}
		const answering = 2 * time.Second
		const burstDelay = 100 * 200 * time.Microsecond // what driver.Await adds for so many waiters
		start := time.Now()
		var waiters sync.WaitGroup
		for i := range 100 {
			waiters.Go(func() {
				wait := time.Duration(i%2) * 2 * answering
				err := s.take(t.Context(), start.Add(wait))
				late := time.Since(start) - max(wait, answering)
				if !errors.Is(err, driver.ErrNoReply) || late < 0 || late > driver.DeadlineGrace+burstDelay {
					t.Errorf("with a wait of %v, got %v after %v", wait, err, time.Since(start))
				}
			})
		}
		for ; time.Since(start) < answering; time.Sleep(100 * time.Millisecond) {
			s.monitor.Answered()
		}
		waiters.Wait()
	})
}
