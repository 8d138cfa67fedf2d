package page_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/lockhttp"
	"github.com/lockgen/lockgen/runtime/memstore"
)

// A scene is a process whose calls stay where they are until the test ends. It
// needs a synctest bubble.
type scene struct {
	page             *lockhttp.Page
	locks, elsewhere *lock.Manager
	t                *testing.T
	calls            sync.WaitGroup
}

func newScene(t *testing.T) *scene {
	store, quiet := memstore.New(), lock.WithLogger(slog.New(slog.DiscardHandler))
	s := &scene{t: t, page: lockhttp.NewPage(), elsewhere: lock.NewManager(store, quiet)}
	s.locks = lock.NewManager(store, quiet, lock.WithObserver(s.page))
	t.Cleanup(func() {
		s.calls.Wait()
		_, _ = s.locks.Close(), s.elsewhere.Close()
	})
	return s
}

func (s *scene) stay(context.Context) error {
	<-s.t.Context().Done()
	return nil
}

func (s *scene) start(m *lock.Manager, name, key string, body func(context.Context) error, opts ...lock.CallOption) {
	s.calls.Go(func() { _ = m.Do(s.t.Context(), key, body, append(opts, lock.Name(name), lock.Wait(lock.Forever))...) })
	synctest.Wait()
}

func (s *scene) finish(name, key string, d time.Duration) {
	_ = s.locks.Do(s.t.Context(), key, func(context.Context) error { time.Sleep(d); return nil }, lock.Name(name))
}

func (s *scene) get(target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	s.page.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
	return w
}

// troubledShop has one call of each kind that the page tells apart.
func troubledShop(t *testing.T) *scene {
	s := newScene(t)
	s.finish("Reports.Daily", "report:daily", 8400*time.Millisecond)
	s.start(s.elsewhere, "Catalog.Rebuild", "product:lamp", s.stay)
	s.start(s.locks, "OrderService.UpdateOrder", "order:1001", func(ctx context.Context) error {
		time.Sleep(time.Second)
		return s.locks.Do(ctx, "order:1001", s.stay, lock.Name("OrderService.checkStock"))
	})
	time.Sleep(41 * time.Second)
	s.start(s.locks, "Accounts.Transfer", "account:bob", s.stay, lock.AlsoKeys("account:alice"), lock.Lease(5*time.Second))
	time.Sleep(2 * time.Second)
	s.start(s.locks, "OrderService.Pay", "order:1001", s.stay)
	time.Sleep(4 * time.Second)
	s.start(s.locks, "Catalog.Product", "product:lamp", s.stay, lock.Shared())
	time.Sleep(250 * time.Millisecond)
	return s
}

type report struct {
	Version, PID              int
	HolderCount               int `json:"holder_count"`
	WaiterCount               int `json:"waiter_count"`
	Holders, Waiters, Longest []map[string]any
}

func decode[T any](t *testing.T, text string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return v
}

func TestPageAsJSON(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got := decode[report](t, troubledShop(t).get("/?format=json").Body.String())
		want := decode[report](t, `{"version": 1, "holder_count": 3, "waiter_count": 2,
		"holders": [
			{"name": "OrderService.UpdateOrder", "keys": ["order:1001"], "mode": "write", "age_seconds": 47.25, "reentered": false, "lost": false, "waiters": 1},
			{"name": "OrderService.checkStock", "keys": ["order:1001"], "mode": "write", "age_seconds": 46.25, "reentered": true, "lost": false, "waiters": 1},
			{"name": "Accounts.Transfer", "keys": ["account:alice", "account:bob"], "mode": "write", "age_seconds": 6.25, "reentered": false, "lost": true, "waiters": 0}],
		"waiters": [
			{"name": "OrderService.Pay", "keys": ["order:1001"], "mode": "write", "age_seconds": 4.25, "behind": "OrderService.UpdateOrder"},
			{"name": "Catalog.Product", "keys": ["product:lamp"], "mode": "read", "age_seconds": 0.25}],
		"longest": [
			{"name": "OrderService.UpdateOrder", "key": "order:1001", "seconds": 47.25, "running": true},
			{"name": "Reports.Daily", "key": "report:daily", "seconds": 8.4, "running": false}]}`)
		want.PID = os.Getpid()
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got  %+v\nwant %+v", got, want)
		}
	})
}

func TestAnIdlePageHasEmptyLists(t *testing.T) {
	page := lockhttp.NewPage()
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	page.ServeHTTP(w, r)
	if html := w.Body.String(); !strings.Contains(html, "No call holds a lock.") || !strings.Contains(html, "</html>") {
		t.Errorf("HTML: %s", html)
	}
	w = httptest.NewRecorder()
	r.Header.Set("Accept", "application/json")
	page.ServeHTTP(w, r)
	if !strings.Contains(w.Body.String(), `"holders":[],"waiters":[],"longest":[]`) {
		t.Errorf("JSON: %s", w.Body)
	}
}

func TestTheFilterReachesCallsBeyondTheRowLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t)
		for i := range 250 {
			s.start(s.locks, "Import", "row:"+strconv.Itoa(i), s.stay)
			time.Sleep(time.Millisecond)
		}
		all := decode[report](t, s.get("/?format=json").Body.String())
		if all.HolderCount != 250 || len(all.Holders) != 200 || all.Holders[0]["age_seconds"] != 0.25 {
			t.Errorf("%d of %d holders, the first %v", len(all.Holders), all.HolderCount, all.Holders[0])
		}
		if html := s.get("/").Body.String(); !strings.Contains(html, "250, of which these are the 200 oldest") {
			t.Error("the page does not say that it is cut short")
		}
		if found := decode[report](t, s.get("/?format=json&q=row:249").Body.String()); len(found.Holders) != 1 {
			t.Errorf("the filter found %v", found.Holders)
		}
	})
}

func TestPageIsReadOnly(t *testing.T) {
	w := httptest.NewRecorder()
	lockhttp.NewPage().ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", nil))
	if w.Code != http.StatusMethodNotAllowed {
		t.Errorf("POST: %d", w.Code)
	}
}

func TestTerminalEscapesDoNotReachCurl(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t)
		s.start(s.locks, "\x1b[2J", "\x1b[2J\u009b\xff", s.stay)
		s.start(s.locks, "Next", "\x1b[2J\u009b\xff", s.stay)
		for _, target := range []string{"/", "/?format=json"} {
			if body := s.get(target).Body.String(); strings.ContainsAny(body, "\x1b\u009b\ufffd") || !strings.Contains(body, `\xff`) {
				t.Errorf("%s: %q", target, body)
			}
		}
	})
}
