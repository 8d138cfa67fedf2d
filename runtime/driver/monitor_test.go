//go:build go1.26

package driver_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

var errClosedPort = errors.New("connection refused")

// pingAfter returns a ping that takes d to return err.
func pingAfter(d time.Duration, err error) func(context.Context) error {
	return func(ctx context.Context) error {
		if cancelled := driver.Sleep(ctx, d); cancelled != nil {
			return cancelled
		}
		return err
	}
}

func TestWhatCountsAsDown(t *testing.T) {
	errPool := errors.New("no free connection")
	for _, c := range []struct {
		name string
		ping func(context.Context) error
		down bool
		want error
	}{
		{"healthy", pingAfter(0, nil), false, nil},
		{"far", pingAfter(1500*time.Millisecond, nil), false, nil},
		{"silent", pingAfter(time.Hour, nil), true, driver.ErrNoReply},
		{"closed port", pingAfter(0, driver.Down(errClosedPort)), true, errClosedPort},
		{"cannot tell", pingAfter(0, errPool), false, errPool},
		{"wrong password", pingAfter(0, driver.Refuse("wrong password")), false, driver.ErrRefused},
		{"bad certificate", pingAfter(0, driver.Down(errors.New("x509: expired"))), false, driver.ErrRefused},
		{"client's short timeout", pingAfter(50*time.Millisecond, driver.Down(os.ErrDeadlineExceeded)), true, driver.ErrNoReply},
		{"cannot tell in time", pingAfter(0, errors.Join(errPool, os.ErrDeadlineExceeded)), false, errPool},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				err := driver.NewMonitor(c.ping).Check(t.Context())
				if !errors.Is(err, c.want) || errors.Is(err, driver.ErrDown) != c.down {
					t.Errorf("got %v, want %v with down = %v", err, c.want, c.down)
				}
			})
		})
	}
}

// A starved process may run into its client's own timeout, on a server that is healthy.
func TestTimeoutOnAnyAddressIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		m := driver.NewMonitor(func(context.Context) error {
			if time.Since(began) > time.Second {
				return nil
			}
			return driver.Down(errors.Join(&net.OpError{Op: "dial", Err: errClosedPort}, &net.OpError{Op: "dial", Err: os.ErrDeadlineExceeded}))
		})
		if err := m.Check(t.Context()); err != nil {
			t.Error(err)
		}
	})
}

// In a deploy, many processes start and log in at once. Those that are running hold keys meanwhile.
func TestNewProcessAllowsForASlowLogin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if err := driver.NewMonitor(pingAfter(4*time.Second, nil)).Check(t.Context()); err != nil {
			t.Errorf("before any answer: %v", err)
		}
		ping := pingAfter(0, driver.Down(errClosedPort))
		restarting := driver.NewMonitor(func(ctx context.Context) error { return ping(ctx) })
		_ = restarting.Check(t.Context())
		ping = pingAfter(4*time.Second, nil)
		if err := restarting.Check(t.Context()); err != nil {
			t.Errorf("after a closed port: %v", err)
		}
		m, began := driver.NewMonitor(pingAfter(time.Hour, nil)), time.Now()
		m.Answered()
		if err := m.Check(t.Context()); !errors.Is(err, driver.ErrDown) || time.Since(began) != 2*time.Second {
			t.Errorf("after an answer: %v after %v, want an outage after 2s", err, time.Since(began))
		}
	})
}

func TestLackOfSocketsIsNoOutage(t *testing.T) {
	m := driver.NewMonitor(pingAfter(0, driver.Down(fmt.Errorf("dial: %w", syscall.EMFILE))))
	if err := m.Check(t.Context()); err == nil || errors.Is(err, driver.ErrDown) {
		t.Errorf("got %v", err)
	}
}

func TestServerThatAnswersRequestsIsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := driver.NewMonitor(pingAfter(time.Hour, nil))
		time.AfterFunc(time.Second, m.Answered)
		if err := m.Check(t.Context()); err != nil {
			t.Error(err)
		}
	})
}

func TestChecksShareAPingAndSeeARecovery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pings atomic.Int64
		var back atomic.Bool
		m := driver.NewMonitor(func(ctx context.Context) error {
			pings.Add(1)
			if back.Load() {
				return nil
			}
			return driver.Sleep(ctx, time.Hour)
		})
		var callers sync.WaitGroup
		for range 100 {
			callers.Go(func() { _ = m.Check(t.Context()) })
		}
		callers.Wait()
		if n := pings.Load(); n != 1 {
			t.Errorf("%d pings, want 1", n)
		}

		began := time.Now()
		if err := m.Check(t.Context()); !errors.Is(err, driver.ErrDown) || time.Since(began) > driver.DeadlineGrace {
			t.Errorf("in a known outage: %v after %v", err, time.Since(began))
		}
		time.Sleep(2 * time.Second)
		back.Store(true)
		if err := m.Check(t.Context()); err != nil {
			t.Errorf("after the outage: %v", err)
		}
	})
}

// A new connection to a server that is far or busy takes a while, and so does anything in a busy process.
func TestVerdictDoesNotOutliveItsOutage(t *testing.T) {
	for name, c := range map[string]struct {
		during    func(context.Context) error
		pingAfter time.Duration
	}{
		"closed port": {pingAfter(0, driver.Down(errClosedPort)), 1500 * time.Millisecond},
		"silence":     {pingAfter(time.Hour, nil), 400 * time.Millisecond},
	} {
		synctest.Test(t, func(t *testing.T) {
			var back atomic.Bool
			m := driver.NewMonitor(func(ctx context.Context) error {
				if back.Load() {
					return driver.Sleep(ctx, c.pingAfter)
				}
				return c.during(ctx)
			})
			if err := m.Check(t.Context()); !errors.Is(err, driver.ErrDown) {
				t.Errorf("during the %s: %v", name, err)
			}
			back.Store(true)
			if err := m.Check(t.Context()); err != nil {
				t.Errorf("just after the %s: %v", name, err)
			}
		})
	}
}

func TestAnswerEndsAVerdictOfSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := driver.NewMonitor(pingAfter(time.Hour, nil))
		if err := m.Check(t.Context()); !errors.Is(err, driver.ErrDown) {
			t.Fatal(err)
		}
		time.AfterFunc(100*time.Millisecond, m.Answered)
		if err := m.Check(t.Context()); err != nil {
			t.Errorf("after a request was answered: %v", err)
		}
	})
}
