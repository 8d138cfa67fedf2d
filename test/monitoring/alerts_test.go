package monitoring_test

import (
	"context"
	"log/slog"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/lockprom"
	"github.com/lockgen/lockgen/runtime/memstore"
	"github.com/lockgen/lockgen/test/testserver"
)

// monitoring is the folder of the alerts and the dashboard.
const monitoring = "../../monitoring/"

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	check(t, err)
	return string(text)
}

func TestAlertsFireAndStayQuiet(t *testing.T) {
	t.Parallel()
	testRules(t, monitoring+"alerts_test.yml")
}

func testRules(t *testing.T, file string) {
	t.Helper()
	promtool := exec.Command(testserver.Program(t, "promtool"), "test", "rules", file)
	if out, err := promtool.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestEveryAlertHasTestsAndARunbookSection(t *testing.T) {
	tests, runbook := read(t, monitoring+"alerts_test.yml"), read(t, "../../docs/runbook.md")
	alerts := regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(read(t, monitoring+"alerts.yml"), -1)
	if len(alerts) == 0 {
		t.Fatal("found no alert")
	}
	for _, match := range alerts {
		name := match[1]
		if !regexp.MustCompile(name+`\s+exp_alerts:\s+- `).MatchString(tests) || !strings.Contains(tests, name+", exp_alerts: []") {
			t.Errorf("%s needs a test in which it fires and one in which it does not", name)
		}
		if !strings.Contains(runbook, "## "+name) {
			t.Errorf("the runbook has no section on %s", name)
		}
	}
}

func TestFirstIncidentsReachPrometheus(t *testing.T) {
	t.Parallel()
	metrics, registry := lockprom.New(), prometheus.NewRegistry()
	registry.MustRegister(metrics)
	service := httptest.NewServer(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	defer service.Close()
	locks := lock.NewManager(memstore.New(), lock.WithObserver(metrics), lock.WithLogger(slog.New(slog.DiscardHandler)))
	defer locks.Close()

	// An unknown outcome on the very first call, before anything has scraped.
	pay := idempotency.Call{Lock: lock.Call{Name: "Pay", Lease: lock.Watchdog}, Key: "pay:1", Keep: time.Hour}
	_ = idempotency.Do(t.Context(), locks, pay, func(context.Context) error { return context.DeadlineExceeded })
	p := startPrometheus(t, service.Listener.Addr().String())
	p.await(t, `ALERTS{alertname="LockOutcomeUnknown", name="Pay", alertstate="firing"}`)
	p.await(t, `count(ALERTS) == 1`)

	overrun := func(ctx context.Context) error { <-ctx.Done(); return nil }
	_ = locks.Do(t.Context(), "order:1", overrun, lock.Name("Pay"), lock.Lease(time.Second))
	p.await(t, `ALERTS{alertname="LockLost", name="Pay", alertstate="firing"}`)
	p.await(t, `increase(dist_lock_lost_total{name="Pay"}[5m]) > 0`)

	// promtool's tests make up their series, so they would not notice a rename.
	for _, metric := range regexp.MustCompile(`dist_lock_\w+`).FindAllString(read(t, monitoring+"alerts.yml")+read(t, "../../docs/monitoring.md"), -1) {
		p.await(t, metric+" or "+metric+"_count")
	}
}
