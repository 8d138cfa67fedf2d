package monitoring_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/lockgen/lockgen/test/testserver"
)

// patience only matters on an overloaded machine, or in a test that fails.
const patience = time.Minute

const config = `
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs:
  - job_name: shop
    static_configs: [{targets: [%q]}]
`

type prometheusServer struct{ addr string }

// startPrometheus starts a server that scrapes target and evaluates alerts.yml.
func startPrometheus(t *testing.T, target string) prometheusServer {
	program := testserver.Program(t, "prometheus")
	rules, err := filepath.Abs(monitoring + "alerts.yml")
	check(t, err)
	file := filepath.Join(t.TempDir(), "prometheus.yml")
	check(t, os.WriteFile(file, fmt.Appendf(nil, config, rules, target), 0o600))
	server := testserver.StartProgram(t, func(s *testserver.Server) *exec.Cmd {
		return exec.Command(program, "--config.file="+file, "--web.listen-address="+s.Addr, "--storage.tsdb.path="+s.Dir)
	}, func(s *testserver.Server) error {
		_, err := prometheusServer{s.Addr}.query("vector(1)")
		return err
	})
	return prometheusServer{server.Addr}
}

func (p prometheusServer) query(expr string) (series int, err error) {
	response, err := http.PostForm("http://"+p.addr+"/api/v1/query", url.Values{"query": {expr}})
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	var answer struct {
		Error string
		Data  struct{ Result []json.RawMessage }
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || response.StatusCode != http.StatusOK {
		return 0, fmt.Errorf("%s: %s", response.Status, answer.Error)
	}
	return len(answer.Data.Result), nil
}

// await waits until expr has a result.
func (p prometheusServer) await(t *testing.T, expr string) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		series, err := p.query(expr)
		if series > 0 {
			return
		}
		if err != nil || time.Now().After(deadline) {
			t.Fatalf("no data from %s (error: %v)", expr, err)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
