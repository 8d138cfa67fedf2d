// Orderservice is a small shop that takes orders and moves money over HTTP. It
// shows each kind of lockgen directive at work; README.md is the tour.
package main

//go:generate go tool lockgen

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/lockhttp"
	"github.com/lockgen/lockgen/runtime/lockprom"
)

type config struct {
	listen, db, redis string
	reportEvery       time.Duration
	metricKeys        bool
}

const consumers = 2

func main() {
	var c config
	flag.StringVar(&c.listen, "listen", "127.0.0.1:8080", "the `address` to serve on")
	flag.StringVar(&c.db, "db", "", "a SQLite `file` or a postgres:// URL (default a temporary file)")
	flag.StringVar(&c.redis, "redis", "", "the `host:port` of Redis, for locks, the cache and the queue")
	flag.DurationVar(&c.reportEvery, "report-every", time.Minute, "how often the sales report is written")
	flag.BoolVar(&c.metricKeys, "metric-keys", false, "show the keys held longest in the metrics")
	flag.Parse()

	if err := run(c); err != nil {
		slog.Error("orderservice stopped", "error", err)
		os.Exit(1)
	}
}

func run(c config) error {
	if c.reportEvery <= 0 {
		return errors.New("-report-every must be positive")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	b, err := openBackends(ctx, c)
	if err != nil {
		return err
	}
	defer b.Close()

	var metricOptions []lockprom.Option
	if c.metricKeys {
		metricOptions = append(metricOptions, lockprom.WithKeys())
	}
	metrics, page := lockprom.New(metricOptions...), lockhttp.NewPage()
	prometheus.MustRegister(metrics)

	locks := lock.NewManager(b.locks, lock.WithTransactions(b.transactions), lock.WithObserver(metrics), lock.WithObserver(page))
	defer locks.Close()
	shop := NewLockedShop(&Shop{db: b.db, cache: b.cache, locks: locks}, locks)
	if err := shop.CreateTables(ctx); err != nil {
		return err
	}

	mux := routes(shop, b.deposits)
	// These two routes show keys. If this port is public, serve them on a private one.
	mux.Handle("GET /metrics", promhttp.Handler())
	mux.Handle("GET /debug/locks", page)

	var background sync.WaitGroup
	for range consumers {
		background.Go(func() { consumeDeposits(ctx, b.deposits, shop) })
	}
	background.Go(func() { scheduleReports(ctx, shop, c.reportEvery) })
	err = serve(ctx, c.listen, mux)
	stop()
	background.Wait()
	return err
}

// serve returns once ctx has ended and the running requests have finished.
func serve(ctx context.Context, address string, handler http.Handler) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	fmt.Printf("listening on http://%s\n", listener.Addr())

	server := &http.Server{Handler: handler, ReadTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	return server.Shutdown(grace)
}
