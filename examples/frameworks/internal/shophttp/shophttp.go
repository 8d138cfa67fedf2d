// Package shophttp has the check that the tests of the HTTP frameworks share.
package shophttp

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/lockgen/lockgen/runtime/locktest"
)

// CheckHandler checks that POST /orders/ID/pay takes the order's key, that a
// request for a held key gets status 409 with the body busy, and that a lost lock
// invites no retry.
func CheckHandler(t *testing.T, handler http.Handler, locks *locktest.Locks, busy string) {
	t.Helper()
	pay := func(id string) (status int, body string) {
		response := httptest.NewRecorder()
		request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/orders/"+id+"/pay", nil)
		handler.ServeHTTP(response, request)
		// protojson adds spaces at random, so that nobody depends on its exact output.
		return response.Code, strings.NewReplacer(", ", ",", "\n", "").Replace(response.Body.String())
	}

	locks.Busy("order:7")
	if status, body := pay("7"); status != http.StatusConflict || body != busy {
		t.Errorf("a held key: got %d %s, want 409 %s", status, body, busy)
	}
	if status, body := pay("8"); status != http.StatusOK || body != `{"status":"paid"}` {
		t.Errorf("a free key: got %d %s", status, body)
	}
	// A locked handler may have written its 200 before the wrapper returns the loss.
	locks.Lose("order:8")
	if status, body := pay("8"); status != http.StatusInternalServerError && status != http.StatusOK || strings.Contains(body, "order:8") {
		t.Errorf("a lost lock: got %d %s, want neither a status that invites a retry nor the key", status, body)
	}
	locks.Down()
	if status, body := pay("8"); status != http.StatusServiceUnavailable || strings.Contains(body, "order:8") {
		t.Errorf("an outage: got %d %s, want 503 without the key", status, body)
	}
}
