package lockhttp

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/internal/core"
	"github.com/lockgen/lockgen/runtime/lock"
)

// Idempotent returns middleware for the Idempotency-Key header. The handler runs once
// for each key, and a repeat gets the same status, headers and body, without cookies
// and with "Idempotent-Replayed: true". That holds for every status, unless the handler
// calls [Retryable].
//
// caller returns who sent a request, such as the id of the authenticated user. Each
// caller has keys of its own. A replay does not run the handler, so authenticate
// and limit rates before this middleware.
//
// The handler's context does not end when the client goes away, since that client's
// retry needs the outcome. Only a handler that has flushed is cancelled, a minute later.
// Requests with a safe method, such as GET, pass through.
//
// The middleware's own answers are application/problem+json:
//
//   - 400 if the key is malformed, or missing under [RequireKey]
//   - 403 if caller returns ""
//   - 409 while the first request is running
//   - 410 if the first response was not kept: it was over 1 MiB, cut short, or not written
//   - 413 if the request's body is over [MaxRequestBytes]
//   - 422 if the key was used with another method, URL or body
//   - 500 if the first request's outcome is unknown, and 503 if the store is unavailable
func Idempotent(m *lock.Manager, caller func(*http.Request) string, opts ...IdempotentOption) func(http.Handler) http.Handler {
	if m == nil || caller == nil {
		panic("lockhttp: Idempotent needs a manager, and a function that names the caller")
	}
	config := idempotent{m: m, caller: caller, keep: 24 * time.Hour, maxRequestBytes: 1 << 20}
	for _, opt := range opts {
		opt(&config)
	}
	if config.keep <= 0 || config.maxRequestBytes <= 0 {
		panic("lockhttp: Keep and MaxRequestBytes must be positive")
	}
	return func(next http.Handler) http.Handler {
		h := config
		h.next = next
		return &h
	}
}

// An IdempotentOption configures [Idempotent].
type IdempotentOption func(*idempotent)

// RequireKey answers 400 to a POST or PATCH without a key. Otherwise such a request
// runs, and nothing stops its repeat.
func RequireKey() IdempotentOption { return func(h *idempotent) { h.requireKey = true } }

// Keep sets how long a response is replayed, 24 hours by default.
func Keep(d time.Duration) IdempotentOption { return func(h *idempotent) { h.keep = d } }

// MaxRequestBytes limits the body of a request with a key, which is held in memory to
// be compared. The default is 1 MiB.
func MaxRequestBytes(n int64) IdempotentOption { return func(h *idempotent) { h.maxRequestBytes = n } }

// Retryable says that the handler that was given ctx has had no effect. Its response
// is not stored, and a retry with the same key runs it again. Outside [Idempotent] it
// does nothing.
func Retryable(ctx context.Context) {
	if retryable, ok := ctx.Value(retryableKey{}).(*atomic.Bool); ok {
		retryable.Store(true)
	}
}

type retryableKey struct{}

var errNoEffect = lock.Retryable(errors.New("the handler had no effect"))

type idempotent struct {
	m               *lock.Manager
	caller          func(*http.Request) string
	next            http.Handler
	keep            time.Duration
	maxRequestBytes int64
	requireKey      bool
}

func (h *idempotent) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !h.appliesTo(r) {
		h.next.ServeHTTP(w, r)
		return
	}
	key, err := parseKey(r.Header.Values(keyHeader))
	if err != nil {
		writeProblem(w, http.StatusBadRequest, err.Error())
		return
	}
	caller := h.caller(r)
	if caller == "" {
		writeProblem(w, http.StatusForbidden, "only a known caller can use "+keyHeader)
		return
	}
	r, payload, err := bufferBody(w, r, h.maxRequestBytes)
	switch tooLarge := new(*http.MaxBytesError); {
	case errors.As(err, tooLarge):
		writeProblem(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("the body may have at most %d bytes", (*tooLarge).Limit))
	case errors.Is(err, errBodyUsedUp):
		writeProblem(w, http.StatusInternalServerError, err.Error())
	case err != nil:
		writeProblem(w, http.StatusBadRequest, "the body could not be read")
	default:
		// The caller may be named by a secret, which the store and the logs must not show.
		sum := sha256.Sum256([]byte(caller))
		h.serveOnce(w, r, fmt.Sprintf("http:%s:%x", key, sum[:16]), payload)
	}
}

func (h *idempotent) appliesTo(r *http.Request) bool {
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return false
	}
	if r.Context().Value(retryableKey{}) != nil {
		return false // an outer Idempotent holds the key, so this one would answer 409
	}
	return len(r.Header.Values(keyHeader)) > 0 || h.requireKey && (r.Method == http.MethodPost || r.Method == http.MethodPatch)
}

func (h *idempotent) serveOnce(w http.ResponseWriter, r *http.Request, recordKey string, payload []byte) {
	ctx := context.WithoutCancel(r.Context())
	if deadline, ok := r.Context().Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	var response *storedResponse // nil if it was not kept
	call := idempotency.Call{
		Lock:    lock.Call{Name: "lockhttp.Idempotent", Lease: lock.Watchdog},
		Key:     recordKey,
		Keep:    h.keep,
		Same:    []any{r.Method, r.URL.RequestURI(), payload},
		Results: []any{&response},
	}
	ran := false
	ctx, failure := core.Lock.CatchFailure(ctx)
	err := idempotency.Do(ctx, h.m, call, func(ctx context.Context) (err error) {
		ran = true
		response, err = h.runHandler(ctx, w, r)
		return err
	})
	switch {
	case ran: // the handler has answered
	case failure() != nil: // the manager may have replaced err with an error of the application's
		writeFailure(w, failure())
	case err != nil:
		writeFailure(w, err)
	case response == nil:
		writeFailure(w, lock.ErrNoResult)
	default:
		response.replay(w)
	}
}

// runHandler returns an error if a retry must not get the handler's response.
func (h *idempotent) runHandler(ctx context.Context, w http.ResponseWriter, r *http.Request) (*storedResponse, error) {
	var retryable atomic.Bool
	ctx, cancel := context.WithCancel(context.WithValue(ctx, retryableKey{}, &retryable))
	defer cancel()
	recorder := newRecorder(ctx, w)
	recorder.onStream = func() { go endAbandonedStream(ctx, r.Context(), cancel) }
	h.next.ServeHTTP(recorder, r.WithContext(ctx))
	switch status := recorder.response.Status; {
	case retryable.Load():
		return nil, errNoEffect
	case ctx.Err() != nil && (status == 0 || status >= http.StatusInternalServerError):
		return nil, ctx.Err() // the handler was cut short
	case ctx.Err() != nil && recorder.streaming:
		return nil, nil // a replay would present a part of the stream as all of it
	}
	return recorder.finish(), nil
}

// streamGrace is how long a stream may go on without its client, so that a retry
// can get the whole response.
const streamGrace = time.Minute

// endAbandonedStream stops a handler that would otherwise stream until its client goes away.
func endAbandonedStream(handler, client context.Context, cancel func()) {
	select {
	case <-handler.Done():
	case <-client.Done():
		_ = driver.Sleep(handler, streamGrace)
		cancel()
	}
}

func writeFailure(w http.ResponseWriter, err error) {
	response, ok := ResponseFor(err)
	switch {
	case !ok: // the deadline passed before the handler started
		response = Response{Status: http.StatusServiceUnavailable, RetryAfter: time.Second, Message: "the request was not started"}
	case errors.Is(err, lock.ErrBusy):
		response.Message = "the first request with this " + keyHeader + " is still running"
	case errors.Is(err, lock.ErrNoResult):
		response.Message = "the request was handled before, and its response was not kept"
	}
	response.setRetryAfter(w)
	writeProblem(w, response.Status, response.Message)
}

// writeProblem answers as RFC 9457 describes.
func writeProblem(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]any{"title": http.StatusText(status), "status": status, "detail": detail}) // fails only if the client has gone
}
