package wiring

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/memstore"
)

func TestHandlerAnswersABusyOrderWithConflict(t *testing.T) {
	locks := lock.NewManager(memstore.New())
	defer locks.Close()
	post := func() int {
		response := httptest.NewRecorder()
		Routes(locks).ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/orders/7/ship", nil))
		return response.Code
	}
	var whileHeld int
	err := locks.Do(t.Context(), "order:7", func(context.Context) error {
		whileHeld = post()
		return nil
	})
	if afterwards := post(); err != nil || whileHeld != http.StatusConflict || afterwards != http.StatusNoContent {
		t.Errorf("got %d and then %d, with error %v", whileHeld, afterwards, err)
	}
}
