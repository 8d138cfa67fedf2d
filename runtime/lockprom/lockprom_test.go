//go:build go1.26

package lockprom_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/core"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/lockprom"
	"github.com/lockgen/lockgen/runtime/memstore"
)

func newManager(tb testing.TB, store driver.Store, opts ...lock.Option) *lock.Manager {
	m := lock.NewManager(store, append(opts, lock.WithLogger(slog.New(slog.DiscardHandler)))...)
	tb.Cleanup(func() { _ = m.Close() })
	return m
}

// samples maps each series of a scrape, as it is written there, to its value.
type samples map[string]string

func scrape(t *testing.T, metrics *lockprom.Metrics) samples {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(metrics)
	w := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	if w.Code != http.StatusOK {
		t.Errorf("the scrape failed: %s", w.Body)
	}
	s := samples{}
	for line := range strings.Lines(w.Body.String()) {
		if i := strings.LastIndexByte(line, ' '); line[0] != '#' {
			s[line[:i]] = strings.TrimSpace(line[i:])
		}
	}
	return s
}

func (s samples) want(t *testing.T, want samples) {
	t.Helper()
	for series, value := range want {
		if s[series] != value {
			t.Errorf("%s = %q, want %s", series, s[series], value)
		}
	}
}

func (s samples) count(text string) (n int) {
	for series := range s {
		if strings.Contains(series, text) {
			n++
		}
	}
	return n
}

func sleep(d time.Duration) func(context.Context) error {
	return func(context.Context) error { time.Sleep(d); return nil }
}

func nothing(context.Context) error { return nil }

func TestWaitsHoldsAndRenewals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		metrics := lockprom.New()
		m := newManager(t, memstore.New(), lock.WithObserver(metrics))
		var calls sync.WaitGroup
		calls.Go(func() { _ = m.Do(t.Context(), "k", sleep(25*time.Second), lock.Name("Slow")) })
		synctest.Wait()
		_ = m.Do(t.Context(), "k", nothing, lock.Name("Job"), lock.SkipIfBusy())
		_ = m.Do(t.Context(), "k", nothing, lock.Name("Next"), lock.Wait(2*time.Second))
		_ = m.Do(t.Context(), "k", nothing, lock.Name("Next"), lock.Wait(lock.Forever))
		calls.Wait()

		scrape(t, metrics).want(t, samples{
			`dist_lock_hold_duration_seconds_sum{name="Slow"}`:      "25",
			`dist_lock_watchdog_renew_total{name="Slow"}`:           "2",
			`dist_lock_acquire_duration_seconds_count{name="Next"}`: "2",
			`dist_lock_acquire_duration_seconds_sum{name="Next"}`:   "25",
			`dist_lock_hold_duration_seconds_count{name="Next"}`:    "1",
			`dist_lock_failure_total{name="Next",reason="busy"}`:    "1",
			`dist_lock_hold_failure_total{name="Next"}`:             "0",
			`dist_lock_skipped_total{name="Job"}`:                   "1",
			`dist_lock_failure_total{name="Job",reason="busy"}`:     "0",
		})
	})
}

func TestGaugesShowAStuckHolderOfAnyManager(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		metrics, store := lockprom.New(), memstore.New()
		a := newManager(t, store, lock.WithObserver(metrics))
		b := newManager(t, store, lock.WithObserver(metrics))
		var calls sync.WaitGroup
		calls.Go(func() {
			_ = a.Do(t.Context(), "k", func(ctx context.Context) error {
				return a.Do(ctx, "k", sleep(time.Minute), lock.Name("Inner"))
			}, lock.Name("Outer"), lock.AlsoKeys("l"))
		})
		synctest.Wait()
		calls.Go(func() { _ = b.Do(t.Context(), "k", nothing, lock.Name("Next"), lock.Wait(lock.Forever)) })
		time.Sleep(45 * time.Second)

		scrape(t, metrics).want(t, samples{
			`dist_lock_held{name="Outer"}`:                        "2",
			`dist_lock_held{name="Inner"}`:                        "0",
			`dist_lock_oldest_hold_age_seconds{name="Outer"}`:     "45",
			`dist_lock_oldest_hold_age_seconds{name="Inner"}`:     "45",
			`dist_lock_waiting{name="Next"}`:                      "1",
			`dist_lock_oldest_hold_age_seconds{name="Next"}`:      "0",
			`dist_lock_hold_duration_seconds_count{name="Outer"}`: "0",
		})
		calls.Wait()
		scrape(t, metrics).want(t, samples{
			`dist_lock_held{name="Outer"}`:                    "0",
			`dist_lock_oldest_hold_age_seconds{name="Outer"}`: "0",
			`dist_lock_waiting{name="Next"}`:                  "0",
		})
	})
}

func TestALostKeyIsCountedAndNoLongerHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		metrics := lockprom.New()
		m := newManager(t, memstore.New(), lock.WithObserver(metrics))
		_ = m.Do(t.Context(), "k", func(context.Context) error {
			time.Sleep(2 * time.Second)
			scrape(t, metrics).want(t, samples{`dist_lock_lost_total{name="Do"}`: "1", `dist_lock_held{name="Do"}`: "0"})
			return nil
		}, lock.Lease(time.Second))
		scrape(t, metrics).want(t, samples{
			`dist_lock_lost_total{name="Do"}`:                  "1",
			`dist_lock_failure_total{name="Do",reason="lost"}`: "1",
			`dist_lock_hold_failure_total{name="Do"}`:          "1",
		})
	})
}

func TestAHoldThatFailsTwiceCountsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		metrics := lockprom.New()
		hold, err := newManager(t, memstore.New(), lock.WithObserver(metrics)).Lock(t.Context(), "k", lock.Lease(time.Second))
		if err != nil {
			t.Fatal(err)
		}
		_ = hold.Transact(nil) // is refused
		time.Sleep(2 * time.Second)
		_ = hold.Unlock()
		scrape(t, metrics).want(t, samples{
			`dist_lock_failure_total{name="Lock",reason="refused"}`: "1",
			`dist_lock_failure_total{name="Lock",reason="lost"}`:    "1",
			`dist_lock_hold_failure_total{name="Lock"}`:             "1",
		})
	})
}

// increase() sees the first event only if there was a zero before it.
func TestCountersStartAtZero(t *testing.T) {
	metrics := lockprom.New()
	m := newManager(t, memstore.New(), lock.WithObserver(metrics))
	events := map[string]lock.Event{
		`dist_lock_lost_total{name="Do"}`:            {Kind: lock.Lost},
		`dist_lock_outcome_unknown_total{name="Do"}`: {Kind: lock.OutcomeUnknown},
		`dist_lock_tx_unused_total{name="Do"}`:       {Kind: lock.TxUnused},
		`dist_lock_release_failure_total{name="Do"}`: {Kind: lock.ReleaseFailed},
		`dist_lock_fallback_total{name="Do"}`:        {Kind: lock.FellBack},
		`dist_lock_replay_total{name="Do"}`:          {Kind: lock.Replayed},
	}
	failures := map[string]error{
		"busy": lock.ErrBusy, "unavailable": lock.ErrUnavailable, "lost": lock.ErrLost, "closed": lock.ErrClosed,
		"bad_key": lock.ErrBadKey, "upgrade": lock.ErrUpgrade, "refused": lock.ErrRefused, "key_reused": lock.ErrKeyReused,
		"outcome_unknown": lock.ErrOutcomeUnknown, "no_result": lock.ErrNoResult, "bad_ticket": lock.ErrBadTicket, "other": errors.New("a new kind"),
	}
	_ = m.Do(t.Context(), "k", nothing)
	before := scrape(t, metrics)

	var counters []string
	for series, e := range events {
		e.Name = "Do"
		core.Lock.Report(t.Context(), m, e)
		counters = append(counters, series)
	}
	for reason, kind := range failures {
		_ = core.Lock.Fail(t.Context(), m, kind, "Do", "k", nil)
		counters = append(counters, fmt.Sprintf(`dist_lock_failure_total{name="Do",reason=%q}`, reason))
	}
	after := scrape(t, metrics)
	for _, series := range counters {
		if before[series] != "0" || after[series] != "1" {
			t.Errorf("%s went from %q to %q, want from 0 to 1", series, before[series], after[series])
		}
	}
}

func TestAnIncidentBeforeTheFirstScrapeIsDated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		metrics := lockprom.New()
		metrics.Observe(t.Context(), lock.Event{Kind: lock.Lost, Name: "Job"})
		metrics.Observe(t.Context(), lock.Event{Kind: lock.OutcomeUnknown, Name: "Pay"})
		now := fmt.Sprint(float64(time.Now().Unix()))
		time.Sleep(time.Minute)
		scrape(t, metrics).want(t, samples{
			`dist_lock_last_lost_timestamp_seconds{name="Job"}`:            now,
			`dist_lock_last_lost_timestamp_seconds{name="Pay"}`:            "0",
			`dist_lock_last_outcome_unknown_timestamp_seconds{name="Pay"}`: now,
		})
	})
}

func TestLongestHoldsShowKeysOnlyOnRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		plain, keyed := lockprom.New(), lockprom.New(lockprom.WithKeys())
		m := newManager(t, memstore.New(), lock.WithObserver(plain), lock.WithObserver(keyed))
		for i := range 20 {
			_ = m.Do(t.Context(), "user:"+strconv.Itoa(i), sleep(time.Duration(i)*time.Second))
		}
		_ = m.Do(t.Context(), "user:stuck", func(context.Context) error {
			time.Sleep(time.Minute)
			byRank, byKey := scrape(t, plain), scrape(t, keyed)
			byRank.want(t, samples{
				`dist_lock_longest_hold_seconds{name="Do",rank="1",state="held"}`:      "60",
				`dist_lock_longest_hold_seconds{name="Do",rank="10",state="released"}`: "11",
			})
			byKey.want(t, samples{
				`dist_lock_longest_hold_seconds{key="user:stuck",name="Do",state="held"}`:  "60",
				`dist_lock_longest_hold_seconds{key="user:19",name="Do",state="released"}`: "19",
			})
			if leaked, shown := byRank.count("user:"), byKey.count("user:"); leaked != 0 || shown != 10 {
				t.Errorf("%d series have a key by default and %d on request, want 0 and 10", leaked, shown)
			}
			return nil
		})
	})
}

func TestAnyBytesSurviveAScrape(t *testing.T) {
	metrics := lockprom.New(lockprom.WithKeys())
	m := newManager(t, memstore.New(), lock.WithObserver(metrics))
	// Replacing invalid bytes would give the first three one label.
	texts := []string{"a\xff", "a\xfe", "a\ufffd", `"a\xff"`, "line\nbreak", "\x1b[2J", "订单"}
	for _, text := range texts {
		if err := m.Do(t.Context(), text, nothing, lock.Name(text)); err != nil {
			t.Fatal(err)
		}
	}
	s := scrape(t, metrics)
	if names, keys := s.count("dist_lock_held{"), s.count("key="); names != len(texts) || keys != len(texts) {
		t.Errorf("%d names and %d keys, want %d of each", names, keys, len(texts))
	}
	if s.count("\x1b") > 0 {
		t.Error("a terminal escape reached the scrape")
	}
}

func TestNamesBuiltFromDataStayBounded(t *testing.T) {
	metrics := lockprom.New()
	m := newManager(t, memstore.New(), lock.WithObserver(metrics))
	var calls sync.WaitGroup
	for i := range 600 {
		calls.Go(func() { _ = m.Do(t.Context(), strconv.Itoa(i), nothing, lock.Name(strconv.Itoa(i))) })
	}
	calls.Go(func() { scrape(t, metrics) })
	calls.Wait()
	s := scrape(t, metrics)
	s.want(t, samples{`dist_lock_hold_duration_seconds_count{name="(other)"}`: "100"})
	if n := s.count("dist_lock_held{"); n != 501 {
		t.Errorf("%d names, want 501", n)
	}
}

func TestMetricsFollowPrometheusConventions(t *testing.T) {
	metrics := lockprom.New()
	_ = newManager(t, memstore.New(), lock.WithObserver(metrics)).Do(t.Context(), "k", nothing)
	if problems, err := testutil.CollectAndLint(metrics); err != nil || len(problems) > 0 {
		t.Error(problems, err)
	}
}

func TestMetricsAddNoAllocation(t *testing.T) {
	ctx := t.Context()
	allocations := func(opts ...lock.Option) float64 {
		m := newManager(t, memstore.New(), opts...)
		return testing.AllocsPerRun(1000, func() { _ = m.Do(ctx, "k", nothing) })
	}
	metrics := lockprom.New(lockprom.WithKeys())
	if without, with := allocations(), allocations(lock.WithObserver(metrics)); with != without {
		t.Errorf("a call allocates %v times with metrics and %v without", with, without)
	}
	for kind := lock.Acquired; kind <= lock.OutcomeUnknown; kind++ {
		e := lock.Event{Kind: kind, Name: "Do", Key: "k", Reason: "busy", Duration: time.Second}
		if n := testing.AllocsPerRun(100, func() { metrics.Observe(ctx, e) }); n != 0 {
			t.Errorf("an event of kind %d allocates %v times", kind, n)
		}
	}
}

func TestLeaderIsNoStuckHolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		metrics := lockprom.New()
		m := newManager(t, memstore.New(), lock.WithObserver(metrics))
		var candidates sync.WaitGroup
		for range 2 {
			candidates.Go(func() { _ = m.Lead(t.Context(), "cron", sleep(time.Hour), lock.Name("Cron")) })
		}
		time.Sleep(90 * time.Minute)
		s := scrape(t, metrics)
		s.want(t, samples{
			`dist_lock_leader{name="Cron"}`:                         "1",
			`dist_lock_oldest_hold_age_seconds{name="Cron"}`:        "0",
			`dist_lock_hold_duration_seconds_count{name="Cron"}`:    "0",
			`dist_lock_acquire_duration_seconds_count{name="Cron"}`: "0",
		})
		if n := s.count("dist_lock_longest_hold_seconds"); n > 0 {
			t.Errorf("%d of the longest holds are a leader's", n)
		}
		candidates.Wait()
	})
}
