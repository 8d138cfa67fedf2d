//go:build go1.26

package driver_test

import (
	"context"
	"errors"
	"strings"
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

// In a busy process, the monitor's further tries can take longer than the call has left.
func TestAwaitNamesTheFirstFailureOfAPing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := driver.NewMonitor(pingAfter(150*time.Millisecond, driver.Down(errClosedPort)))
		_, err := driver.Await(t.Context(), m, time.Now(), m, make(chan int))
		if !errors.Is(err, driver.ErrNoReply) || !strings.Contains(err.Error(), errClosedPort.Error()) || errors.Is(err, driver.ErrDown) {
			t.Errorf("got %v, want the dial error without a verdict", err)
		}
		_ = m.Check(t.Context()) // waits for the ping to end
	})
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

// A slowRequest makes no progress, and holds its waiter up as a lack of CPU time would.
type slowRequest struct{}

func (slowRequest) Progress() uint64 { time.Sleep(time.Second); return 0 }

func TestStarvedProcessIsToldSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := driver.NewMonitor(pingAfter(0, driver.Down(errClosedPort)))
		_, err := driver.Await(t.Context(), m, time.Now(), slowRequest{}, make(chan int))
		if err == nil || !strings.Contains(err.Error(), "too little CPU time") || errors.Is(err, driver.ErrNoReply) {
			t.Errorf("got %v, want an error that blames this process", err)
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

func TestRepliesCountAsProgressOnlyUntilARequestIsDue(t *testing.T) {
	const gap = 100 * time.Millisecond // between the replies to other requests
	for name, c := range map[string]struct {
		request func(*driver.Monitor) driver.Progresser
		moves   time.Duration
	}{
		"on its own connection": {func(*driver.Monitor) driver.Progresser { return nil }, 0},
		"sent first":            {placeSentAfter(0, 0), gap},
		"sent behind five":      {placeSentAfter(0, 5), 41 * gap},
		"sent late":             {placeSentAfter(10*time.Second+gap/2, 0), 10*time.Second + gap},
	} {
		synctest.Test(t, func(t *testing.T) {
			m, began := driver.NewMonitor(pingAfter(0, nil)), time.Now()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			go func() {
				for driver.Sleep(ctx, gap) == nil {
					m.Answered()
				}
			}()
			_, err := driver.Await(ctx, m, began, c.request(m), make(chan int))
			silence := time.Since(began) - c.moves
			if !errors.Is(err, driver.ErrNoReply) || silence < driver.DeadlineGrace || silence > 2*driver.DeadlineGrace {
				t.Errorf("%s: got %v, %v after the reply was due", name, err, silence)
			}
		})
	}
}

func placeSentAfter(delay time.Duration, ahead int64) func(*driver.Monitor) driver.Progresser {
	return func(m *driver.Monitor) driver.Progresser {
		place := &driver.Place{Replies: m}
		time.AfterFunc(delay, func() { place.Sent(ahead) })
		return place
	}
}

type progressFunc func() uint64

func (f progressFunc) Progress() uint64 { return f() }

func TestAwaitTakesAReplyThatComesWithTheLastTick(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, began, done := driver.NewMonitor(pingAfter(0, nil)), time.Now(), make(chan struct{})
		request := progressFunc(func() uint64 {
			if time.Since(began) == driver.DeadlineGrace {
				close(done)
			}
			return 0
		})
		if _, err := driver.Await(t.Context(), m, began, request, done); err != nil {
			t.Error(err)
		}
	})
}
