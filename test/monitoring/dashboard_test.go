package monitoring_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lockgen/lockgen/runtime/lockprom"
	"github.com/lockgen/lockgen/test/testserver"
)

type dashboard struct {
	Panels []struct {
		Title   string
		Targets []struct{ Expr, LegendFormat string }
	}
	Templating struct {
		List []struct{ Type, Query string }
	}
}

func readDashboard(t *testing.T) (d dashboard) {
	t.Helper()
	check(t, json.Unmarshal([]byte(read(t, monitoring+"dashboard.json")), &d))
	if len(d.Panels) == 0 {
		t.Fatal("the dashboard has no panel")
	}
	return d
}

func TestEveryMetricHasAPanel(t *testing.T) {
	var queries strings.Builder
	for _, panel := range readDashboard(t).Panels {
		for _, target := range panel.Targets {
			fmt.Fprintln(&queries, target.Expr)
		}
	}
	descs := make(chan *prometheus.Desc)
	go func() {
		defer close(descs)
		lockprom.New().Describe(descs)
	}()
	for desc := range descs {
		metric := regexp.MustCompile(`fqName: "(\w+)"`).FindStringSubmatch(desc.String())[1]
		if !regexp.MustCompile(`\b` + metric + `(_bucket|_count|_sum)?\b`).MatchString(queries.String()) {
			t.Errorf("no panel shows %s", metric)
		}
	}
}

// fill does what Grafana does with the dashboard's variables.
var fill = strings.NewReplacer("$job", "shop", "$name", ".*", "$__rate_interval", "1m").Replace

// The load causes no incident, renewal or skip, has no leader, and may never be caught holding,
// so a zero will do for these. All other panels must show more.
var mayBeZero = map[string]bool{
	"Incidents": true, "Renewals, replays and skips": true, "Oldest running hold": true, "Held and waiting": true,
	"Recent incidents": true, "Unused transactions": true, "Leaders": true,
}

func TestEveryPanelHasDataUnderLoad(t *testing.T) {
	t.Parallel()
	testserver.Program(t, "prometheus") // skip before the build, if at all
	d := readDashboard(t)
	shop := startExample(t)
	putUnderLoad(t, shop)
	p := startPrometheus(t, shop)

	for _, panel := range d.Panels {
		if len(panel.Targets) == 0 {
			t.Errorf("%s has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			// Either comparison drops NaN.
			expr := "(" + fill(target.Expr) + ") > 0"
			if mayBeZero[panel.Title] {
				expr = "(" + fill(target.Expr) + ") >= 0"
			}
			p.await(t, expr)
			for _, label := range regexp.MustCompile(`{{(\w+)}}`).FindAllStringSubmatch(target.LegendFormat, -1) {
				p.await(t, withLabel(expr, label[1]))
			}
		}
	}
	for _, variable := range d.Templating.List {
		if variable.Type != "query" {
			continue
		}
		parts := regexp.MustCompile(`^label_values\((.+), (\w+)\)$`).FindStringSubmatch(fill(variable.Query))
		if parts == nil {
			t.Fatalf("cannot read the variable %s", variable.Query)
		}
		p.await(t, withLabel(parts[1], parts[2]))
	}
	p.await(t, `rate(dist_lock_replay_total[1m]) > 0`)
	p.await(t, `dist_lock_longest_hold_seconds{key="account:alice"}`)
}

// withLabel keeps the series of expr that have label. vector(1) has none.
func withLabel(expr, label string) string {
	return fmt.Sprintf("(%s) unless on (%s) vector(1)", expr, label)
}

// startExample returns the address of the example service.
func startExample(t *testing.T) string {
	program := filepath.Join(t.TempDir(), "orderservice")
	if out, err := exec.Command("go", "build", "-C", "../../examples", "-o", program, "./orderservice").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return testserver.StartProgram(t, func(s *testserver.Server) *exec.Cmd {
		return exec.Command(program, "-listen", s.Addr, "-db", filepath.Join(s.Dir, "shop.db"), "-metric-keys")
	}, func(s *testserver.Server) error {
		response, err := http.Get("http://" + s.Addr + "/debug/locks")
		if err != nil {
			return err
		}
		return response.Body.Close()
	}).Addr
}

// putUnderLoad sends transfers both ways until the test ends. Each is repeated,
// which is a replay, and repeated with another amount, which fails.
func putUnderLoad(t *testing.T, addr string) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	var clients sync.WaitGroup
	t.Cleanup(func() { cancel(); clients.Wait() })
	for from, to := range map[string]string{"alice": "bob", "bob": "alice"} {
		clients.Go(func() {
			for id := 0; ctx.Err() == nil; id++ {
				for _, cents := range []int{1, 1, 2} {
					if err := transfer(ctx, addr, from, to, id, cents); err != nil && ctx.Err() == nil {
						t.Error(err)
						return
					}
				}
				time.Sleep(20 * time.Millisecond)
			}
		})
	}
}

func transfer(ctx context.Context, addr, from, to string, id, cents int) error {
	body := strings.NewReader(fmt.Sprintf(`{"to": %q, "cents": %d}`, to, cents))
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+addr+"/transfers", body)
	if err != nil {
		return err
	}
	request.Header.Set("X-User", from)
	request.Header.Set("Idempotency-Key", fmt.Sprint(id))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return err
}
