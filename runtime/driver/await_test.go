//go:build go1.26

package driver_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

func TestAwaitGivesUpOnSilence(t *testing.T) {
	for wait, want := range map[time.Duration]time.Duration{
		0:           driver.DeadlineGrace,
		time.Second: time.Second + driver.DeadlineGrace,
		time.Hour:   driver.MaxReplyTimeout,
	} {
		synctest.Test(t, func(t *testing.T) {
			m, began := driver.NewMonitor(pingAfter(0, driver.Down(errClosedPort))), time.Now()
			_, err := driver.Await(t.Context(), m, began.Add(wait), m, make(chan int))
			if took := time.Since(began); took != want || !errors.Is(err, driver.ErrNoReply) || !errors.Is(err, errClosedPort) {
				t.Errorf("with a wait of %v: %v after %v, want the dial error after %v", wait, err, took, want)
			}
		})
	}
}

func TestAwaitOutlastsAQueueThatMoves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, replies := driver.NewMonitor(pingAfter(0, nil)), make(chan int, 1)
		go func() {
			for range 100 {
				time.Sleep(200 * time.Millisecond)
				m.Answered()
			}
			replies <- 7
		}()
		if reply, err := driver.Await(t.Context(), m, time.Now(), m, replies); reply != 7 || err != nil {
			t.Errorf("got %d, %v", reply, err)
		}
	})
}

func TestCallObeysItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		deaf := make(chan int)
		defer close(deaf)
		if _, err := driver.Call(ctx, func() (int, error) { return <-deaf, nil }); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestBurstGetsLongerForItsFirstReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, replies := driver.NewMonitor(pingAfter(0, nil)), make(chan int)
		time.AfterFunc(3*driver.DeadlineGrace/2, func() { close(replies) })
		var calls sync.WaitGroup
		var failed atomic.Int64
		for range 2000 {
			calls.Go(func() {
				if _, err := driver.Await(t.Context(), m, time.Now(), m, replies); err != nil {
					failed.Add(1)
				}
			})
		}
		calls.Wait()
		if n := failed.Load(); n > 0 {
			t.Errorf("%d calls gave up", n)
		}
	})
}
