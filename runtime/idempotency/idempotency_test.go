//go:build go1.26

package idempotency_test

import (
	"context"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
)

// lockKinds covers each way in which an attempt shows that it is alive.
var lockKinds = map[string]func(*lock.Call){
	"key":    func(*lock.Call) {},
	"list":   func(c *lock.Call) { c.Key, c.Keys = "", []string{"order:2", "order:1"} },
	"read":   func(c *lock.Call) { c.Mode = lock.Read },
	"no key": func(c *lock.Call) { c.Key = "" },
}

func forEachLock(t *testing.T, test func(*fixture, idempotency.Call)) {
	for name, change := range lockKinds {
		t.Run(name, func(t *testing.T) {
			call := payCall()
			change(&call.Lock)
			simulate(t, func(f *fixture) { test(f, call) })
		})
	}
}

func TestReplayTakesNoLockAndLastsAsLongAsKeep(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.expect(payCall(), succeed, 1, nil)
		time.Sleep(24*time.Hour - time.Second)
		f.expect(payCall(), succeed, 1, nil)
		if locks, replays := f.count(lock.Acquired), f.count(lock.Replayed); locks != 1 || replays != 1 {
			f.Errorf("%d locks and %d replays, want one of each", locks, replays)
		}
		time.Sleep(time.Second)
		f.expect(payCall(), succeed, 2, nil)
	})
}

func TestEndsThatLeaveTheOutcomeUnknown(t *testing.T) {
	for name, end := range map[string]func(cancel func()) error{
		"panic":             func(func()) error { panic("boom") },
		"Goexit":            func(func()) error { runtime.Goexit(); return nil },
		"Unknown":           func(func()) error { return fmt.Errorf("charge: %w", lock.Unknown(errDeclined)) },
		"cancelled":         func(cancel func()) error { cancel(); return errDeclined },
		"network timeout":   func(func()) error { return &url.Error{Op: "Post", Err: os.ErrDeadlineExceeded} },
		"gRPC timeout":      func(func()) error { return errors.New("rpc error: code = DeadlineExceeded desc = late") },
		"flattened timeout": func(func()) error { return errors.New("charge: " + context.DeadlineExceeded.Error()) },
		"buried timeout": func(func()) error {
			return &url.Error{Op: "Post", Err: fmt.Errorf("connection broken: %w", syscall.ETIMEDOUT)}
		},
		"joined timeout":            func(func()) error { return errors.Join(&url.Error{Err: errDown}, syscall.ETIMEDOUT) },
		"flattened network timeout": func(func()) error { return errors.New("read tcp: " + os.ErrDeadlineExceeded.Error()) },
		"gRPC cancellation":         func(func()) error { return errors.New("rpc error: code = Canceled desc = gone") },
		"EOF":                       func(func()) error { return &url.Error{Op: "Post", Err: io.EOF} },
		"flattened EOF":             func(func()) error { return errors.New(`Post "/charge": EOF`) },
		"short answer":              func(func()) error { return io.ErrUnexpectedEOF },
		"reset":                     func(func()) error { return &net.OpError{Op: "read", Err: syscall.ECONNRESET} },
		"flattened reset":           func(func()) error { return errors.New("charge: " + syscall.ECONNRESET.Error()) },
		"bad connection":            func(func()) error { return fmt.Errorf("insert: %w", sqldriver.ErrBadConn) },
		"MySQL":                     func(func()) error { return errors.New("invalid connection") },
		"gRPC outage":               func(func()) error { return errors.New("rpc error: code = Unavailable desc = gone") },
		"Unknown and Retryable":     func(func()) error { return lock.Retryable(lock.Unknown(errDeclined)) },
		"one of two retryable":      func(func()) error { return errors.Join(errTryAgain, io.EOF) },
		"nested loss":               func(func()) error { return &lock.Error{Kind: lock.ErrLost, Name: "inner", Key: "k"} },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				var call sync.WaitGroup
				call.Go(func() {
					defer func() {
						if p := recover(); (p != nil) != (name == "panic") {
							f.Errorf("recovered %v", p)
						}
					}()
					ctx, cancel := context.WithCancel(f.Context())
					defer cancel()
					_, _ = f.do(ctx, payCall(), func(context.Context) error { return end(cancel) })
				})
				call.Wait()
				time.Sleep(1000 * time.Hour)
				f.expect(payCall(), succeed, 0, lock.ErrOutcomeUnknown)
				if n := f.count(lock.OutcomeUnknown); n != 1 {
					f.Errorf("reported %d times", n)
				}
			})
		})
	}
}

func TestCrashIsUnknownUnlessRerun(t *testing.T) {
	forEachLock(t, func(f *fixture, call idempotency.Call) {
		f.crash(call)
		f.expect(call, succeed, 0, lock.ErrOutcomeUnknown)

		call.Rerun = true
		f.expect(call, failWith(errTryAgain), 2, errDeclined)
		other := call
		other.Same = []any{1}
		f.expect(other, succeed, 0, lock.ErrKeyReused) // the crashed attempt may still have acted
		f.expect(call, succeed, 3, nil)
		f.expect(call, succeed, 3, nil)
	})
}

func TestDuplicateOfARunningCallIsBusyNeverUnknown(t *testing.T) {
	forEachLock(t, func(f *fixture, call idempotency.Call) {
		call.Rerun = true
		go f.expect(call, func(context.Context) error { time.Sleep(5 * time.Second); return nil }, 1, nil)
		synctest.Wait()

		duplicate, start := call, time.Now()
		duplicate.Lock.Key, duplicate.Lock.Keys = "elsewhere", nil
		if _, err := f.do(f.Context(), duplicate, succeed); !errors.Is(err, lock.ErrBusy) || err.Error() != "busy" || time.Since(start) != call.Lock.Wait {
			f.Errorf("got %v after %v", err, time.Since(start))
		}
		f.expect(duplicate, succeed, 1, nil)
	})
}

func TestCallFromItsOwnBodyIsBusy(t *testing.T) {
	forEachLock(t, func(f *fixture, call idempotency.Call) {
		call.Rerun = true
		f.expect(call, func(ctx context.Context) error {
			_, err := f.do(ctx, call, succeed)
			f.check(err, lock.ErrBusy)
			return nil
		}, 1, nil)
	})
}

func TestDuplicatesThatShareALockRunOnce(t *testing.T) {
	forEachLock(t, func(f *fixture, call idempotency.Call) {
		f.check(f.m.Do(f.Context(), "order:1", func(ctx context.Context) error {
			var all sync.WaitGroup
			for i := range 4 {
				all.Go(func() {
					time.Sleep(time.Duration(i/2) * time.Millisecond)
					run, err := f.do(ctx, call, func(context.Context) error { time.Sleep(time.Second); return nil })
					if run != 1 || err != nil {
						f.Errorf("got run %d and %v", run, err)
					}
				})
			}
			all.Wait()
			return nil
		}), nil)
	})
}

func TestCrashIsFoundFromInsideItsLock(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.crash(payCall())
		f.check(f.m.Do(f.Context(), "order:1", func(ctx context.Context) error {
			_, err := f.do(ctx, payCall(), succeed)
			return err
		}), lock.ErrOutcomeUnknown)
	})
}

func TestSuccessOutlivesCancellationAndLoss(t *testing.T) {
	simulate(t, func(f *fixture) {
		ctx, cancel := context.WithCancel(f.Context())
		call := payCall()
		call.Lock.Lease = time.Second
		_, err := f.do(ctx, call, func(context.Context) error {
			time.Sleep(2 * time.Second)
			cancel()
			f.whilePaused(func() {
				f.expect(call, succeed, 0, lock.ErrOutcomeUnknown)
				f.check(resolve(f.Context(), f.m, idempotency.NotDone()), nil)
			})
			return nil
		})
		f.check(err, nil)
		f.expect(call, succeed, 1, nil)
	})
}

func TestResultIsStoredAfterAnOutage(t *testing.T) {
	for outage, want := range map[time.Duration]error{3 * time.Second: nil, 40 * time.Second: nil, time.Hour: lock.ErrOutcomeUnknown} {
		simulate(t, func(f *fixture) {
			start := time.Now()
			f.expect(payCall(), func(context.Context) error {
				f.inject(func(context.Context, driver.Record, func()) error { return errDown })
				time.AfterFunc(outage, func() { f.inject(nil) })
				return nil
			}, 1, nil)
			if took := time.Since(start); took > driver.MaxReplyTimeout {
				f.Errorf("the call took %v", took)
			}
			time.Sleep(outage + time.Second)
			if _, err := f.do(f.Context(), payCall(), succeed); !errors.Is(err, want) || f.runs.Load() != 1 {
				f.Errorf("after an outage of %v: %d runs and %v, want one and %v", outage, f.runs.Load(), err, want)
			}
		})
	}
}

func TestBodyThatNeverStartedIsNotUnknown(t *testing.T) {
	for name, mark := range map[string]func(ctx context.Context, swap, cancel func()) error{
		"reply lost": func(_ context.Context, swap, _ func()) error { swap(); return errDown },
		"request late": func(ctx context.Context, swap, _ func()) error {
			time.AfterFunc(10*time.Second, swap)
			<-ctx.Done()
			return ctx.Err()
		},
		"caller goes away": func(_ context.Context, swap, cancel func()) error { swap(); cancel(); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				ctx, cancel := context.WithCancel(f.Context())
				defer cancel()
				f.inject(func(ctx context.Context, next driver.Record, swap func()) error {
					if next.State == driver.Processing {
						return mark(ctx, swap, cancel)
					}
					swap()
					return nil
				})
				_, err := f.do(ctx, payCall(), succeed)
				if want := map[bool]error{true: lock.ErrUnavailable, false: context.Canceled}[ctx.Err() == nil]; !errors.Is(err, want) {
					f.Errorf("got %v, want %v", err, want)
				}
				time.Sleep(time.Minute)
				f.inject(nil)
				f.expect(payCall(), succeed, 1, nil)
			})
		})
	}
}

func TestSilentStoreIsUnavailableSoonAfterTheWait(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.inject(func(ctx context.Context, _ driver.Record, _ func()) error { <-ctx.Done(); return ctx.Err() })
		start := time.Now()
		_, err := f.do(f.Context(), payCall(), succeed)
		if took := time.Since(start); !errors.Is(err, lock.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded) || took > 4*time.Second {
			f.Errorf("got %v after %v", err, took)
		}
	})
}

func TestDetectReplayIgnoresNestedCalls(t *testing.T) {
	simulate(t, func(f *fixture) {
		inner := payCall()
		inner.Key = "charge:1"
		f.expect(inner, succeed, 1, nil)
		ctx, replayed := idempotency.DetectReplay(f.Context())
		for _, want := range []bool{false, true} {
			_, err := f.do(ctx, payCall(), func(ctx context.Context) error {
				_, err := f.do(ctx, inner, succeed)
				return err
			})
			if err != nil || replayed() != want {
				f.Errorf("got %v and replayed %t, want %t", err, replayed(), want)
			}
		}
	})
}

func TestWhatCannotBeSafeIsRefusedBeforeTheBody(t *testing.T) {
	simulate(t, func(f *fixture) {
		locksOnly := lock.NewManager(struct{ driver.Store }{f.store}, quiet)
		for want, change := range map[string]func(*idempotency.Call) *lock.Manager{
			"WithRecords":      func(*idempotency.Call) *lock.Manager { return locksOnly },
			"WithTransactions": func(c *idempotency.Call) *lock.Manager { c.Lock.Tx = true; return f.m },
			"keep is 0s":       func(c *idempotency.Call) *lock.Manager { c.Keep = 0; return f.m },
			"same=":            func(c *idempotency.Call) *lock.Manager { c.Same = []any{succeed}; return f.m },
			"field Err":        func(c *idempotency.Call) *lock.Manager { c.Results = []any{new(url.Error)}; return f.m },
		} {
			call := payCall()
			m := change(&call)
			if err := idempotency.Do(f.Context(), m, call, failWith(errDeclined)); !errors.Is(err, lock.ErrRefused) || !strings.Contains(err.Error(), want) {
				f.Errorf("got %v, want a refusal that mentions %s", err, want)
			}
		}
	})
}

func TestClosedManagerReplaysButRunsNothing(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.expect(payCall(), succeed, 1, nil)
		f.check(f.m.Close(), nil)
		f.expect(payCall(), succeed, 1, nil)
		fresh := payCall()
		fresh.Key = "pay:2"
		f.expect(fresh, succeed, 0, lock.ErrClosed)
	})
}

func TestMappedLossOfANestedLockLeavesTheOutcomeUnknown(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.m = f.newManager(lock.WithErrorMapper(func(*lock.Error) error { return errors.New("try later") }))
		charges := 0
		charge := func(context.Context) error { charges++; time.Sleep(2 * time.Second); return nil }
		for range 2 {
			_, _ = f.do(f.Context(), payCall(), func(ctx context.Context) error {
				return f.m.Do(ctx, "account", charge, lock.Lease(time.Second))
			})
		}
		if charges != 1 {
			f.Errorf("%d charges", charges)
		}
		f.expectLookup(driver.Unknown)
	})
}
