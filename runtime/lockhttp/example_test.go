package lockhttp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/lockhttp"
	"github.com/lockgen/lockgen/runtime/memstore"
)

func ExamplePage() {
	store, admin := memstore.New(), http.NewServeMux()

	page := lockhttp.NewPage()
	locks := lock.NewManager(store, lock.WithObserver(page))
	defer locks.Close()
	admin.Handle("GET /debug/locks", page)

	_ = locks.Do(context.Background(), "order:1001", func(context.Context) error {
		w := httptest.NewRecorder()
		admin.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/debug/locks?format=json", nil))
		var report struct{ Holders []struct{ Name, Mode string } }
		err := json.NewDecoder(w.Body).Decode(&report)
		fmt.Println(report.Holders, err)
		return nil
	}, lock.Name("CreateOrder"))
	// Output: [{CreateOrder write}] <nil>
}

func ExampleWriteError() {
	locks := lock.NewManager(memstore.New())
	defer locks.Close()
	pay := func(context.Context) error { return nil }

	handler := func(w http.ResponseWriter, r *http.Request) {
		err := locks.Do(r.Context(), "order:1001", pay, lock.Wait(0))
		if lockhttp.WriteError(w, err) {
			return
		}
		fmt.Fprintln(w, "paid")
	}

	// A request arrives while somebody else has the order.
	_ = locks.Do(context.Background(), "order:1001", func(context.Context) error {
		w := httptest.NewRecorder()
		handler(w, httptest.NewRequest(http.MethodPost, "/orders/1001/pay", nil))
		fmt.Println(w.Code, "Retry-After:", w.Header().Get("Retry-After"))
		fmt.Print(w.Body)
		return nil
	})
	// Output:
	// 409 Retry-After: 1
	// system busy, try again later
}

func ExampleIdempotent() {
	locks := lock.NewManager(memstore.New())
	defer locks.Close()
	userOf := func(*http.Request) string { return "alice" } // whom authentication has found
	pay := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Println("charging")
		w.WriteHeader(http.StatusCreated)
	})

	mux := http.NewServeMux()
	once := lockhttp.Idempotent(locks, userOf, lockhttp.RequireKey())
	mux.Handle("POST /payments", once(pay))

	for range 2 {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/payments", nil)
		r.Header.Set("Idempotency-Key", `"8e03978e"`)
		mux.ServeHTTP(w, r)
		fmt.Println(w.Code, w.Header()["Idempotent-Replayed"])
	}
	// Output:
	// charging
	// 201 []
	// 201 [true]
}
