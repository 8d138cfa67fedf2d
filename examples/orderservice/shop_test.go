package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/test/testserver"
)

var postgres = testserver.Share(func(tb testing.TB) *testserver.Postgres { return testserver.StartPostgres(tb) })

// A testShop is the service without its background workers.
type testShop struct {
	*testing.T
	*backends
	shop    *LockedShop
	replays atomic.Int32
}

func forEachBackend(t *testing.T, test func(*testShop)) {
	t.Parallel()
	for name, configure := range map[string]func(*testing.T) config{
		"SQLite and memory": func(*testing.T) config { return config{} },
		"PostgreSQL alone":  func(t *testing.T) config { return config{db: postgres(t).NewDatabase(t)} },
		"PostgreSQL and Redis": func(t *testing.T) config {
			return config{db: postgres(t).NewDatabase(t), redis: testserver.StartRedis(t).Addr}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(openShop(t, configure(t)))
		})
	}
}

func openShop(t *testing.T, c config) *testShop {
	b, err := openBackends(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.Close() })
	s := &testShop{T: t, backends: b}
	s.shop = s.instance()
	s.must(s.shop.CreateTables(t.Context()))
	return s
}

func (s *testShop) instance() *LockedShop {
	locks := lock.NewManager(s.locks, lock.WithTransactions(s.transactions), lock.WithObserver(s))
	s.Cleanup(func() { _ = locks.Close() })
	return NewLockedShop(&Shop{db: s.db, cache: s.cache, locks: locks}, locks)
}

func (s *testShop) Observe(_ context.Context, e lock.Event) {
	if e.Kind == lock.Replayed {
		s.replays.Add(1)
	}
}

func (s *testShop) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *testShop) expectNumber(query string, want int64) {
	s.Helper()
	var got int64
	s.must(s.db.QueryRowContext(s.Context(), query).Scan(&got))
	if got != want {
		s.Errorf("%s: got %d, want %d", query, got, want)
	}
}

// call sends a request such as "POST /tickets" as alice.
func (s *testShop) call(request, key, body string, wantStatus int, wantText string) *httptest.ResponseRecorder {
	s.Helper()
	method, path, _ := strings.Cut(request, " ")
	r, w := httptest.NewRequestWithContext(s.Context(), method, path, strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("X-User", "alice")
	r.Header.Set("Idempotency-Key", key)
	routes(s.shop, s.deposits).ServeHTTP(w, r)
	if w.Code != wantStatus || !strings.Contains(w.Body.String(), wantText) {
		s.Errorf("%s %s: got %d %s, want %d with %s", request, body, w.Code, w.Body, wantStatus, wantText)
	}
	return w
}

// form returns an order for lamps with a new ticket.
func (s *testShop) form(id string, quantity int) string {
	ticket := s.call("POST /tickets", "", "", http.StatusOK, "ticket").Body.String()
	return fmt.Sprintf(`{"id":%q, "sku":"lamp", "quantity":%d, %s`, id, quantity, ticket[1:])
}

// untilServed retries a busy call, as a client does after a Retry-After header.
func untilServed(call func() error) error {
	for {
		if err := call(); !errors.Is(err, lock.ErrBusy) {
			return err
		}
	}
}

func TestOrderFromFormToReceipt(t *testing.T) {
	forEachBackend(t, func(s *testShop) {
		const stock = `SELECT stock FROM products WHERE sku = 'lamp'`
		form := s.form("1", 2)
		s.call("POST /orders", "", form, http.StatusOK, `"reserved":2`)
		s.call("POST /orders", "", form, http.StatusForbidden, "")
		s.call("POST /orders", "", s.form("1", 2), http.StatusConflict, "exists")
		s.call("POST /orders", "", s.form("2", 9), http.StatusConflict, "sold out")
		s.expectNumber(`SELECT COUNT(*) FROM orders`, 1)

		s.call("PUT /orders/1", "", `{"quantity":11}`, http.StatusConflict, "sold out")
		s.call("PUT /orders/1", "", `{"quantity":-1}`, http.StatusBadRequest, "quantity")
		s.call("PUT /orders/1", "", `{"quantity":3}`, http.StatusOK, `"reserved":3`)
		s.expectNumber(stock, 7)

		s.call("POST /orders/1/pay", "", `{"cents":500}`, http.StatusBadRequest, "Idempotency-Key")
		s.call("POST /orders/1/pay", "a", `{"cent":500}`, http.StatusBadRequest, "cent")
		first := s.call("POST /orders/1/pay", "a", `{"cents":500}`, http.StatusOK, `"due":13000`)
		again := s.call("POST /orders/1/pay", "a", `{"cents":500}`, http.StatusOK, first.Body.String())
		if first.Header().Get("Idempotent-Replayed") != "" || again.Header().Get("Idempotent-Replayed") != "true" {
			s.Errorf("the headers are %v and then %v", first.Header(), again.Header())
		}
		s.call("POST /orders/1/pay", "a", `{"cents":600}`, http.StatusUnprocessableEntity, "")
		for range 2 { // an error from before the first write is stored, and the repeat gets it
			s.call("POST /orders/2/pay", "d", "", http.StatusNotFound, "no such order")
		}
		s.call("POST /orders/1/pay", "b", "", http.StatusOK, `"due":0`)
		s.call("POST /orders/1/pay", "c", "", http.StatusConflict, "has been paid")
		s.call("PUT /orders/1", "", `{"quantity":1}`, http.StatusConflict, "has been paid")
		s.call("GET /balance", "", "", http.StatusOK, `"cents":986500`)
		s.call("GET /products/lamp", "", "", http.StatusOK, `"sold":3`)

		if _, err := s.shop.Pay(s.Context(), PayRequest{UserID: "bob", OrderID: "1", RequestID: "a", Cents: 500}); !errors.Is(err, ErrNoOrder) {
			s.Errorf("another user with the same key got %v", err)
		}
	})
}

func TestOppositeTransfersEachHappenOnce(t *testing.T) {
	forEachBackend(t, func(s *testShop) {
		s.call("POST /transfers", "x", `{"to":"nobody","cents":1}`, http.StatusNotFound, "no such account")
		s.call("POST /transfers", "x", `{"to":"bob","cents":-1}`, http.StatusBadRequest, "amount")
		var all sync.WaitGroup
		for i := range 24 {
			req := TransferRequest{From: "alice", To: "bob", Cents: 10, RequestID: fmt.Sprint(i / 4)}
			if i%2 == 1 {
				req.From, req.To, req.Cents = "bob", "alice", 3
			}
			all.Go(func() {
				if err := untilServed(func() error { return s.shop.Transfer(s.Context(), req) }); err != nil {
					s.Error(err)
				}
			})
		}
		all.Wait()
		s.expectNumber(`SELECT balance FROM accounts WHERE name = 'bob'`, 1_000_000+6*(10-3))
		s.expectNumber(`SELECT SUM(balance) FROM accounts`, 2_000_000)
	})
}

func TestSaleSellsEveryUnitAndNoMore(t *testing.T) {
	forEachBackend(t, func(s *testShop) {
		var all sync.WaitGroup
		for i := range 30 {
			all.Go(func() {
				var codes [2]string
				for try := range codes {
					err := untilServed(func() (err error) {
						codes[try], err = s.shop.ClaimVoucher(s.Context(), fmt.Sprint("user", i), "lamp")
						return err
					})
					if err != nil && !errors.Is(err, ErrSoldOut) {
						s.Error(err)
					}
				}
				if codes[0] != codes[1] {
					s.Errorf("one buyer got %q", codes)
				}
			})
		}
		all.Wait()
		s.expectNumber(`SELECT COUNT(*) FROM vouchers`, 20)
		s.expectNumber(`SELECT SUM(units) FROM sale_stock`, 0)
	})
}

// A countingCache counts rebuilds, and makes each slow enough to be raced.
type countingCache struct {
	Cache
	rebuilds atomic.Int32
}

func (c *countingCache) Set(ctx context.Context, product Product, _ time.Duration) {
	c.rebuilds.Add(1)
	time.Sleep(100 * time.Millisecond)
	c.Cache.Set(ctx, product, time.Hour)
}

func TestCacheIsRebuiltOnce(t *testing.T) {
	forEachBackend(t, func(s *testShop) {
		cache := &countingCache{Cache: s.cache}
		s.cache = cache
		var all sync.WaitGroup
		for range 10 {
			all.Go(func() {
				var product Product
				err := untilServed(func() (err error) {
					product, err = s.instance().Product(s.Context(), "book")
					return err
				})
				if err != nil || product.Price != 2000 {
					s.Errorf("got %+v and %v", product, err)
				}
			})
		}
		all.Wait()
		if cache.rebuilds.Load() != 1 {
			s.Errorf("it was rebuilt %d times", cache.rebuilds.Load())
		}
	})
}

func TestOutageStopsPaymentsButNotTheCatalogue(t *testing.T) {
	t.Parallel()
	redis := testserver.StartRedis(t)
	s := openShop(t, config{redis: redis.Addr})
	s.call("POST /orders", "", s.form("1", 1), http.StatusOK, "")
	redis.Kill(t)
	s.call("GET /products/book", "", "", http.StatusOK, "A book")
	s.call("POST /orders/1/pay", "a", "", http.StatusServiceUnavailable, "")
}

func TestReportIsWrittenByOneInstance(t *testing.T) {
	forEachBackend(t, func(s *testShop) {
		for range 5 {
			s.must(s.instance().WriteReport(s.Context(), time.Hour))
		}
		s.expectNumber(`SELECT COUNT(*) FROM reports`, 1)
	})
}
