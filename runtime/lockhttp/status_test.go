//go:build go1.26

package lockhttp_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/lockgen/lockgen/runtime/internal/core"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/lockhttp"
	"github.com/lockgen/lockgen/runtime/memstore"
)

func TestWriteError(t *testing.T) {
	locks := lock.NewManager(memstore.New(), lock.WithLogger(slog.New(slog.DiscardHandler)))
	newError := func(kind error, name, key string, cause error) error {
		return core.Lock.Fail(t.Context(), locks, kind, name, key, cause)
	}
	of := func(kind error) error {
		return newError(kind, "secret.Method", "secret-key", errors.New("dial secret-host"))
	}
	busy := newError(lock.ErrBusy, "secret.Method", "secret-key", errors.New("this order is being paid"))
	for _, test := range []struct {
		err        error
		status     int
		retryAfter string
		message    string
	}{
		{busy, 409, "1", "this order is being paid"},
		{fmt.Errorf("secret context: %w", busy), 409, "1", "this order is being paid"},
		{errors.Join(of(lock.ErrBadKey), busy), 409, "1", "lock is busy"},
		{of(lock.ErrUnavailable), 503, "5", "lock store is unavailable"},
		{of(lock.ErrClosed), 503, "1", "lock manager is closed"},
		{of(lock.ErrBadKey), 400, "", "bad lock key"},
		{of(lock.ErrBadTicket), 403, "", "ticket is not valid"},
		{of(lock.ErrKeyReused), 422, "", "idempotency key was used for another request"},
		{of(lock.ErrNoResult), 410, "", lock.ErrNoResult.Error()},
		{of(lock.ErrUpgrade), 500, "", lock.ErrUpgrade.Error()},
		{of(lock.ErrRefused), 500, "", "lock was refused"},
		{of(lock.ErrLost), 500, "", "lock was lost"},
		{of(lock.ErrOutcomeUnknown), 500, "", "outcome is unknown"},
		// The outer call may have had its effect, whatever its nested one says.
		{newError(lock.ErrLost, "secret.Outer", "secret-key", busy), 500, "", "lock was lost"},
		{lock.Unknown(of(lock.ErrUnavailable)), 500, "", "outcome is unknown"},
	} {
		w := httptest.NewRecorder()
		written := lockhttp.WriteError(w, test.err)
		retryAfter, message := w.Header().Get("Retry-After"), strings.TrimSpace(w.Body.String())
		if !written || w.Code != test.status || retryAfter != test.retryAfter || message != test.message {
			t.Errorf("%v: got %t %d %q %q, want %d %q %q", test.err,
				written, w.Code, retryAfter, message, test.status, test.retryAfter, test.message)
		}
	}
}

func TestWriteErrorLeavesOtherErrorsToTheCaller(t *testing.T) {
	for _, err := range []error{nil, context.Canceled, errors.New("out of stock")} {
		w := httptest.NewRecorder()
		if lockhttp.WriteError(w, err) || w.Body.Len() > 0 || len(w.Header()) > 0 {
			t.Errorf("%v was answered", err)
		}
	}
}
