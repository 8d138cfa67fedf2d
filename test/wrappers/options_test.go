package wrappers_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockgen/lockgen/generator"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/test/testdata/golden/accepted/options"
)

// counted returns a service whose body counts its runs.
func counted(locks *lock.Manager) (service *options.LockedService, runs *int) {
	runs = new(int)
	return options.NewLockedService(&options.Service{Body: func(context.Context) error { *runs++; return nil }}, locks), runs
}

func TestBusyKeyReturnsWhatFailSays(t *testing.T) {
	locks, _ := newManager(t)
	s, runs := counted(locks)
	ctx := t.Context()
	whileHeld(t, locks, "cache:1", func() {
		if err := s.Read(ctx, "1"); !errors.Is(err, lock.ErrBusy) || err.Error() != "system busy, try again later" {
			t.Errorf("by default: %v", err)
		}
		if err := s.Rebuild(ctx, "1"); !errors.Is(err, lock.ErrBusy) || !errors.Is(err, options.ErrQueueFull) {
			t.Errorf("with a variable: %v", err)
		}
	})
	whileHeld(t, locks, "order:7", func() {
		if err := s.Ship(ctx, 7); err == nil || err.Error() != `order 7 is "busy"` {
			t.Errorf("with a computed message: %v", err)
		}
	})
	whileHeld(t, locks, "job:1", func() {
		status, ok := errors.AsType[*options.StatusError](s.Run(ctx, &options.Job{ID: "1", Seconds: 1, Owner: new("ann")}))
		if !ok || status.Code != 409 || status.Text != "busy with ann" {
			t.Errorf("with a call: %v", status)
		}
		if err := s.Run(ctx, &options.Job{ID: "1", Seconds: 1}); !errors.Is(err, lock.ErrBusy) {
			t.Errorf("with a nil in the call: %v", err)
		}
	})
	if *runs != 0 {
		t.Errorf("the body ran %d times", *runs)
	}
}

func TestNestedCalls(t *testing.T) {
	locks, _ := newManager(t)
	s, _ := counted(locks)
	err := locks.Do(t.Context(), "cache:1", func(ctx context.Context) error {
		if err := s.Rebuild(ctx, "1"); !errors.Is(err, lock.ErrBusy) {
			t.Errorf("with reentrant=false: %v", err)
		}
		return s.Read(ctx, "1")
	})
	if err != nil {
		t.Errorf("a read inside a write: %v", err)
	}
	err = locks.Do(t.Context(), "cache:1", func(context.Context) error { return s.Read(t.Context(), "1") }, lock.Shared())
	if err != nil {
		t.Errorf("a read beside a read: %v", err)
	}
}

func TestComputedWaitAndLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		locks, _ := newManager(t)
		s, _ := counted(locks)
		job, start := &options.Job{ID: "1", Seconds: 40, Urgent: true}, time.Now()
		whileHeld(t, locks, "job:1", func() {
			if err := s.Run(t.Context(), job); !errors.Is(err, lock.ErrBusy) || time.Since(start) != 90*time.Second {
				t.Errorf("got %v after %v", err, time.Since(start))
			}
		})
		s.Body, start = func(ctx context.Context) error { <-ctx.Done(); return nil }, time.Now()
		if err := s.Run(t.Context(), job); !errors.Is(err, lock.ErrLost) || time.Since(start) < 35*time.Second || time.Since(start) > 40*time.Second {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

func TestScheduledJobSkips(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		locks, _ := newManager(t)
		s, runs := counted(locks)
		for _, pause := range []time.Duration{0, 30 * time.Second, 31 * time.Second} {
			time.Sleep(pause)
			if err := s.Nightly(t.Context()); err != nil {
				t.Error(err)
			}
		}
		whileHeld(t, locks, "sweep:1", func() { s.Sweep(&options.Job{ID: "1"}) })
		s.Sweep(nil)
		if *runs != 2 {
			t.Errorf("the body ran %d times, want at 0s and 61s", *runs)
		}
	})
}

func TestFallbackRunsOnlyWhenTheStoreIsDown(t *testing.T) {
	locks, store := newManager(t)
	s, runs := counted(locks)
	if price, err := s.Price(t.Context(), "tea"); price != 100 || err != nil {
		t.Errorf("with the store up: %d, %v", price, err)
	}
	store.down = true
	if price, err := s.Price(t.Context(), "tea"); price != 99 || err != nil {
		t.Errorf("with the store down: %d, %v", price, err)
	}
	s.Sweep(&options.Job{})
	if err := s.Read(t.Context(), "1"); !errors.Is(err, lock.ErrUnavailable) {
		t.Errorf("with no fallback: %v", err)
	}
	if *runs != 1 || s.FellBack != 2 {
		t.Errorf("the body ran %d times and fallbacks %d", *runs, s.FellBack)
	}
}

func TestBodyAndFallbackRunInTheTransaction(t *testing.T) {
	tx, declined := &transactions{}, errors.New("declined")
	locks, store := newManager(t, lock.WithTransactions(tx))
	var outcome error
	s := options.NewLockedService(&options.Service{Body: func(ctx context.Context) error {
		if ctx.Value(inTransaction{}) == nil {
			t.Error("the body's context has no transaction")
		}
		return outcome
	}}, locks)

	if balance, err := s.Transfer(t.Context(), "a", "b"); balance != 7 || err != nil {
		t.Errorf("got %d, %v", balance, err)
	}
	outcome = declined
	if err := s.Close(t.Context(), "a"); !errors.Is(err, declined) {
		t.Errorf("got %v", err)
	}
	outcome, store.down = nil, true
	if balance, err := s.Transfer(t.Context(), "a", "b"); balance != 8 || err != nil {
		t.Errorf("with the store down: %d, %v", balance, err)
	}
	if !slices.Equal(tx.ends, []string{"commit", "rollback", "commit"}) {
		t.Errorf("the transactions ended in %q", tx.ends)
	}
}

func TestRequestCarriesTheLock(t *testing.T) {
	locks, _ := newManager(t)
	held := false
	s := options.NewLockedService(&options.Service{Body: func(ctx context.Context) error {
		_, held = lock.FencingTokenFor(ctx, "order:7")
		return nil
	}}, locks)
	request := httptest.NewRequest(http.MethodPost, "/orders/7", nil)
	request.SetPathValue("id", "7")
	if err := s.Serve(httptest.NewRecorder(), request); err != nil || !held {
		t.Errorf("held is %v, with error %v", held, err)
	}
	if err := s.Serve(httptest.NewRecorder(), nil); !errors.Is(err, lock.ErrBadKey) {
		t.Errorf("with no request: %v", err)
	}
}

func TestContextInTheReceiverEndsTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		locks, _ := newManager(t)
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		whileHeld(t, locks, "order:1", func() {
			if err := options.NewLockedLogic(options.NewLogic(ctx), locks).Cancel("1"); !errors.Is(err, context.DeadlineExceeded) {
				t.Error(err)
			}
		})
	})
}

func TestPanicReleasesTheKey(t *testing.T) {
	locks, _ := newManager(t)
	s, _ := counted(locks)
	panicking := options.NewLockedService(&options.Service{Body: func(context.Context) error { panic("boom") }}, locks)
	func() {
		defer func() { _ = recover() }()
		t.Errorf("the panic became %v", panicking.Rebuild(t.Context(), "1"))
	}()
	if err := s.Rebuild(t.Context(), "1"); err != nil {
		t.Error(err)
	}
}

func TestReferenceListsTheOptions(t *testing.T) {
	page, err := os.ReadFile("../../docs/directives.md")
	if err != nil {
		t.Fatal(err)
	}
	rows := []string{"| option | default | meaning |", "|---|---|---|"}
	for _, option := range generator.Options() {
		if option.Default != "" {
			option.Default = "`" + option.Default + "`"
		}
		rows = append(rows, "| `"+option.Name+"="+strings.ReplaceAll(option.Value, "|", `\|`)+"` | "+option.Default+" | "+option.Meaning+" |")
	}
	if table := strings.Join(rows, "\n") + "\n\n"; !strings.Contains(strings.ReplaceAll(string(page), "\r\n", "\n"), table) {
		t.Errorf("docs/directives.md must hold this table:\n%s", table)
	}
}
