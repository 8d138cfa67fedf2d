package monitoring_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/lockprom"
	"github.com/lockgen/lockgen/runtime/memstore"
)

// A faultyDatabase keeps transactions and records apart from the locks.
type faultyDatabase struct {
	driver.Records
	begin, commit, write error
	onBegin              func()
}

func (*faultyDatabase) CheckLocks(driver.Store) error { return nil }

func (d *faultyDatabase) Transact(ctx context.Context, req driver.TxRequest, body func(context.Context) error) error {
	if d.onBegin != nil {
		d.onBegin()
	}
	if d.begin != nil {
		return d.begin
	}
	req.Used.Store(true)
	return errors.Join(body(ctx), d.commit)
}

func (d *faultyDatabase) SwapRecord(ctx context.Context, from driver.Revision, next driver.Record, keep time.Duration) (driver.Record, error) {
	if d.write != nil {
		return driver.Record{}, d.write
	}
	return d.Records.SwapRecord(ctx, from, next, keep)
}

// A jobRun is one run of the job with the given name.
type jobRun func(ctx context.Context, m *lock.Manager, db *faultyDatabase, name string)

func succeed(context.Context) error { return nil }

func inTransaction(faults faultyDatabase, body func(context.Context) error, opts ...lock.CallOption) jobRun {
	return func(ctx context.Context, m *lock.Manager, db *faultyDatabase, name string) {
		*db = faults
		_ = m.Do(ctx, "job", body, append(opts, lock.Name(name), lock.InTransaction())...)
	}
}

func cancelledAtBegin(ctx context.Context, m *lock.Manager, db *faultyDatabase, name string) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	inTransaction(faultyDatabase{onBegin: cancel, begin: context.Canceled}, succeed)(ctx, m, db, name)
}

func withRecord(writeErr error, call idempotency.Call) jobRun {
	return func(ctx context.Context, m *lock.Manager, db *faultyDatabase, name string) {
		*db = faultyDatabase{Records: memstore.New(), write: writeErr}
		call.Lock, call.Keep = lock.Call{Name: name, Key: "job", Lease: lock.Watchdog}, time.Hour
		_ = idempotency.Do(ctx, m, call, succeed)
	}
}

func losesItsLock(ctx context.Context, m *lock.Manager, _ *faultyDatabase, name string) {
	overrun := func(ctx context.Context) error { <-ctx.Done(); return nil }
	_ = m.Do(ctx, name, overrun, lock.Name(name), lock.Lease(time.Second))
}

// The series of this test come from the runtime, so the rule cannot rest on a wrong idea of what is counted.
func TestLockNeverSucceedsSeesFailuresAfterTheGrant(t *testing.T) {
	t.Parallel()
	var (
		down    = inTransaction(faultyDatabase{begin: errors.New("connection refused")}, succeed)
		healthy = inTransaction(faultyDatabase{}, succeed)
		refusal = driver.Refuse("the server is read-only")
	)
	jobs := []struct {
		name  string
		fires bool
		runs  []jobRun // all of them run every five minutes
	}{
		{"DatabaseDown", true, []jobRun{down}},
		{"DatabaseRefuses", true, []jobRun{inTransaction(faultyDatabase{begin: refusal}, succeed)}},
		{"DatabaseBusy", true, []jobRun{inTransaction(faultyDatabase{begin: driver.ErrBusy}, succeed)}},
		{"CommitUnknown", true, []jobRun{inTransaction(faultyDatabase{commit: driver.ErrCommitUnknown}, succeed)}},
		{"RecordRefused", true, []jobRun{withRecord(refusal, idempotency.Call{Key: "day"})}},
		{"TicketRefused", true, []jobRun{withRecord(refusal, idempotency.Call{NeedsTicket: true})}},
		{"Lost", true, []jobRun{losesItsLock}},
		{"DownOrSkipped", true, []jobRun{down, inTransaction(faultyDatabase{begin: driver.ErrBusy}, succeed, lock.SkipIfBusy())}},
		{"DownOrCancelled", true, []jobRun{down, cancelledAtBegin}},
		{"Healthy", false, []jobRun{healthy}},
		{"DownOrHealthy", false, []jobRun{down, healthy}},
		{"LostOrHealthy", false, []jobRun{losesItsLock, healthy}},
		{"DownOrOwnError", false, []jobRun{down, inTransaction(faultyDatabase{}, func(context.Context) error { return errors.New("no stock") })}},
		{"DownOrCallerOfAFailure", false, []jobRun{down, func(ctx context.Context, m *lock.Manager, db *faultyDatabase, name string) {
			_ = m.Do(ctx, "caller", func(ctx context.Context) error {
				withRecord(nil, idempotency.Call{})(ctx, m, db, "EmptyKey")
				return nil
			}, lock.Name(name))
		}}},
	}

	history := map[string]string{}
	synctest.Test(t, func(t *testing.T) {
		metrics, registry, db := lockprom.New(), prometheus.NewRegistry(), new(faultyDatabase)
		registry.MustRegister(metrics)
		m := lock.NewManager(memstore.New(), lock.WithObserver(metrics), lock.WithTransactions(db), lock.WithRecords(db), lock.WithLogger(slog.New(slog.DiscardHandler)))
		defer m.Close()
		for range 13 {
			for _, job := range jobs {
				for _, run := range job.runs {
					run(t.Context(), m, db, job.name)
				}
			}
			scrapeInto(history, registry)
			time.Sleep(5 * time.Minute)
		}
	})

	type object = map[string]any
	var input, firing []object
	for series, values := range history {
		input = append(input, object{"series": series, "values": values})
	}
	expect := func(name string) {
		firing = append(firing, object{"labels": fmt.Sprintf("{name=%q}", name), "value": 1})
	}
	expect("EmptyKey")
	for _, job := range jobs {
		if job.fires {
			expect(job.name)
		}
	}
	rules, err := filepath.Abs(monitoring + "alerts.yml")
	check(t, err)
	text, err := json.Marshal(object{"rule_files": []string{rules}, "tests": []object{{
		"interval":     "5m",
		"input_series": input,
		"promql_expr_test": []object{{
			"expr":        `count by (name) (ALERTS{alertname="LockNeverSucceeds", alertstate="firing"})`,
			"eval_time":   "1h",
			"exp_samples": firing,
		}},
	}}})
	check(t, err)
	file := filepath.Join(t.TempDir(), "jobs_test.yml") // JSON is YAML too
	check(t, os.WriteFile(file, text, 0o600))
	testRules(t, file)
}

// scrapeInto appends the current value of each series to its history.
func scrapeInto(history map[string]string, registry *prometheus.Registry) {
	w := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	for line := range strings.Lines(w.Body.String()) {
		if series, value, _ := strings.Cut(strings.TrimSpace(line), " "); series != "#" {
			history[series] = strings.TrimSpace(history[series] + " " + value)
		}
	}
}
