package wrappers_test

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/memstore"
)

// spy is a memstore that notes what it is asked for, and can be down.
type spy struct {
	driver.Store // not the memstore itself, whose batches would not fail
	down         bool

	mu       sync.Mutex
	requests []driver.Request
}

func (s *spy) Claim(request driver.Request) driver.Claim {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, request)
	if s.down {
		return unreachable{s.Store.Claim(request)}
	}
	return s.Store.Claim(request)
}

func (s *spy) Monitor(string) *driver.Monitor {
	return driver.NewMonitor(func(context.Context) error { return driver.Down(errors.New("connection refused")) })
}

func (s *spy) keys() (keys []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, request := range s.requests {
		keys = append(keys, request.Key)
	}
	return keys
}

type unreachable struct{ driver.Claim }

func (unreachable) Acquire(context.Context) (driver.Grant, error) {
	return driver.Grant{}, errors.New("connection refused")
}

func newManager(t testing.TB, options ...lock.Option) (*lock.Manager, *spy) {
	memory := memstore.New()
	store := &spy{Store: memory}
	options = append([]lock.Option{lock.WithRecords(memory)}, options...)
	locks := lock.NewManager(store, append(options, lock.WithLogger(slog.New(slog.DiscardHandler)))...)
	t.Cleanup(func() { _ = locks.Close() })
	return locks, store
}

// whileHeld runs during while somebody else holds key.
func whileHeld(t *testing.T, locks *lock.Manager, key string, during func()) {
	t.Helper()
	if err := locks.Do(t.Context(), key, func(context.Context) error { during(); return nil }); err != nil {
		t.Fatal(err)
	}
}

// transactions stands in for a database: it notes how each transaction ended.
type transactions struct{ ends []string }

type inTransaction struct{}

func (*transactions) CheckLocks(driver.Store) error { return nil }

func (tx *transactions) Transact(ctx context.Context, req driver.TxRequest, body func(context.Context) error) error {
	req.Used.Store(true)
	err := body(context.WithValue(ctx, inTransaction{}, true))
	tx.ends = append(tx.ends, map[bool]string{true: "commit", false: "rollback"}[err == nil])
	return err
}
