package lockhttp

import (
	"bufio"
	"context"
	"maps"
	"net"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A storedResponse is stored by the names of its fields, so they must not be renamed.
type storedResponse struct {
	Status int
	Header http.Header
	Body   []byte
}

func (s *storedResponse) replay(w http.ResponseWriter) {
	maps.Copy(w.Header(), s.Header)
	w.Header().Set("Idempotent-Replayed", "true")
	w.WriteHeader(s.Status)
	_, _ = w.Write(s.Body) // fails only if the client has gone
}

// unstoredHeaders are secret, or belong to one response on one connection.
var unstoredHeaders = []string{"Set-Cookie", "Date", "Connection", "Keep-Alive", "Transfer-Encoding", "Trailer"}

// A recorder passes a response on to the client, and keeps a copy.
type recorder struct {
	http.ResponseWriter
	ctx        context.Context // the handler's
	onStream   func()          // called at the first flush
	streaming  bool
	outer      http.Header // what earlier middleware set; not stored, since it sets that again for a repeat
	response   storedResponse
	incomplete bool // the copy is not all that the client got
}

func newRecorder(ctx context.Context, w http.ResponseWriter) *recorder {
	return &recorder{ResponseWriter: w, ctx: ctx, outer: w.Header().Clone()}
}

func (r *recorder) WriteHeader(status int) {
	switch {
	case status == http.StatusSwitchingProtocols:
		r.incomplete = true
	case status >= http.StatusOK:
		r.recordHeader(status)
	}
	r.ResponseWriter.WriteHeader(status)
}

func (r *recorder) recordHeader(status int) {
	if r.response.Status != 0 {
		return
	}
	r.response.Status, r.response.Header = status, r.Header().Clone()
	maps.DeleteFunc(r.response.Header, func(name string, values []string) bool {
		before, wasSet := r.outer[name]
		return wasSet && slices.Equal(values, before) || slices.Contains(unstoredHeaders, http.CanonicalHeaderKey(name))
	})
}

// Write hides from the handler that the client has gone: its retry needs the whole response.
func (r *recorder) Write(p []byte) (int, error) {
	r.recordHeader(http.StatusOK)
	if len(r.response.Body)+len(p) > driver.MaxResultLen {
		r.incomplete, r.response.Body = true, nil
	}
	n, err := r.ResponseWriter.Write(p)
	if r.incomplete {
		return n, err
	}
	r.response.Body = append(r.response.Body, p...)
	return len(p), nil
}

func (r *recorder) Flush() {
	r.recordHeader(http.StatusOK)
	if !r.streaming {
		r.streaming = true
		r.onStream()
	}
	_ = http.NewResponseController(r.ResponseWriter).Flush() // hidden from the handler, as in Write
}

// CloseNotify is for gin's Context.Stream, which learns of its end in no other way.
func (r *recorder) CloseNotify() <-chan bool {
	ended := make(chan bool, 1)
	context.AfterFunc(r.ctx, func() { ended <- true })
	return ended
}

func (r *recorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffer, err := http.NewResponseController(r.ResponseWriter).Hijack()
	r.incomplete = r.incomplete || err == nil
	return conn, buffer, err
}

// Unwrap is for [http.ResponseController].
func (r *recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }

// finish returns the response once the handler has returned, or nil if it is not known.
func (r *recorder) finish() *storedResponse {
	// To net/http, a handler that writes nothing has answered 200. A framework may yet
	// write its handler's error, or may have written past the recorder.
	if t := reflect.TypeOf(r.ResponseWriter); t.Kind() == reflect.Pointer && strings.HasPrefix(t.Elem().PkgPath(), "net/http") {
		r.recordHeader(http.StatusOK)
	}
	if r.incomplete || r.response.Status == 0 {
		return nil
	}
	return &r.response
}
