package lockhttp

import (
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
)

// A Response is how HTTP says that a lock failed.
type Response struct {
	Status int

	// RetryAfter is zero unless the call did not run and may succeed later.
	RetryAfter time.Duration

	// Message is safe to show to a client: it holds no key, name or address, other than
	// what fail= puts there.
	Message string
}

// The first match counts. Errors after which the effect may have happened come
// first: they can wrap a nested call's ErrBusy, and must not invite a retry.
var responses = []struct {
	kind       error
	status     int
	retryAfter time.Duration
}{
	{lock.ErrOutcomeUnknown, http.StatusInternalServerError, 0},
	{lock.ErrLost, http.StatusInternalServerError, 0},
	{lock.ErrNoResult, http.StatusGone, 0},
	{lock.ErrBusy, http.StatusConflict, time.Second},
	{lock.ErrUnavailable, http.StatusServiceUnavailable, 5 * time.Second},
	{lock.ErrClosed, http.StatusServiceUnavailable, time.Second},
	{lock.ErrBadKey, http.StatusBadRequest, 0},
	{lock.ErrBadTicket, http.StatusForbidden, 0},
	{lock.ErrKeyReused, http.StatusUnprocessableEntity, 0},
	{lock.ErrUpgrade, http.StatusInternalServerError, 0},
	{lock.ErrRefused, http.StatusInternalServerError, 0},
}

// ResponseFor says how to answer a request that failed with err, for services
// that write their own error bodies. It reports false if err does not come
// from a lock, such as the error of a body or a context.
func ResponseFor(err error) (Response, bool) {
	for _, r := range responses {
		if !errors.Is(err, r.kind) {
			continue
		}
		message := r.kind.Error()
		// Only a busy error's own text is meant for end users.
		if e := (*lock.Error)(nil); errors.As(err, &e) && errors.Is(r.kind, lock.ErrBusy) && errors.Is(e.Kind, lock.ErrBusy) {
			message = e.Error()
		}
		return Response{Status: r.status, RetryAfter: r.retryAfter, Message: message}, true
	}
	return Response{}, false
}

// WriteError writes the [Response] for err as plain text, with a Retry-After
// header where the call that failed has had no effect. If that call was nested, the
// body around it may have had some: make that body idempotent, or return an error of
// your own. If err does not come from a lock, WriteError writes nothing and reports false.
func WriteError(w http.ResponseWriter, err error) bool {
	response, ok := ResponseFor(err)
	if !ok {
		return false
	}
	response.setRetryAfter(w)
	http.Error(w, response.Message, response.Status)
	return true
}

func (r Response) setRetryAfter(w http.ResponseWriter) {
	if r.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(r.RetryAfter.Seconds())))
	}
}
