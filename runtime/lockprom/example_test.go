package lockprom_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/lockprom"
	"github.com/lockgen/lockgen/runtime/memstore"
)

func Example() {
	store, mux := memstore.New(), http.NewServeMux()

	metrics := lockprom.New()
	locks := lock.NewManager(store, lock.WithObserver(metrics))
	defer locks.Close()

	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics)
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))

	_ = locks.Do(context.Background(), "order:1001", func(context.Context) error {
		scrape := httptest.NewRecorder()
		mux.ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		for _, line := range strings.Split(scrape.Body.String(), "\n") {
			if strings.HasPrefix(line, "dist_lock_held") {
				fmt.Println(line)
			}
		}
		return nil
	}, lock.Name("CreateOrder"))
	// Output: dist_lock_held{name="CreateOrder"} 1
}
