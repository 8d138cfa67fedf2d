//go:build go1.26

package lockhttp_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/lockhttp"
	"github.com/lockgen/lockgen/runtime/memstore"
)

// An api is a handler behind the middleware. Its manager maps every error, which
// must not change the middleware's answers.
type api struct {
	*testing.T
	http.Handler
	locks *lock.Manager
	runs  atomic.Int32
}

func newAPI(t *testing.T, handler http.HandlerFunc, opts ...lockhttp.IdempotentOption) *api {
	a := &api{T: t}
	a.locks = lock.NewManager(memstore.New(), lock.WithLogger(slog.New(slog.DiscardHandler)),
		lock.WithErrorMapper(func(*lock.Error) error { return errors.New("mapped") }))
	once := lockhttp.Idempotent(a.locks, func(r *http.Request) string { return r.Header.Get("User") }, opts...)
	a.Handler = once(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a.runs.Add(1)
		handler(w, r)
	}))
	return a
}

func echo(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }

func post(keys ...string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/pay", strings.NewReader("cents=5"))
	r.Header["Idempotency-Key"], r.Header["User"] = keys, []string{"alice"}
	return r
}

// expect makes a request, and checks its status and how often the handler has run by then.
func (a *api) expect(r *http.Request, status int, runs int32) *httptest.ResponseRecorder {
	a.Helper()
	w := httptest.NewRecorder()
	a.ServeHTTP(w, r)
	if w.Code != status || a.runs.Load() != runs {
		a.Errorf("got %d after %d runs, want %d after %d: %.200s", w.Code, a.runs.Load(), status, runs, w.Body)
	}
	return w
}

func TestResponseIsReplayedWithoutCookiesOrOuterHeaders(t *testing.T) {
	for _, status := range []int{http.StatusCreated, http.StatusPaymentRequired, http.StatusBadGateway} {
		a := newAPI(t, func(w http.ResponseWriter, r *http.Request) {
			http.SetCookie(w, &http.Cookie{Name: "session", Value: "secret"})
			w.Header()["Link"] = []string{"a", "b"}
			w.WriteHeader(status)
			w.Header().Set("Late", "never sent")
			echo(w, r)
		})
		inner, requests := a.Handler, 0
		a.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			requests++
			w.Header().Set("Request-Id", fmt.Sprint(requests))
			inner.ServeHTTP(w, r)
		})
		if first := a.expect(post("k"), status, 1); first.Header().Get("Set-Cookie") == "" || first.Body.String() != "cents=5" {
			t.Errorf("the first response is %v %s", first.Header(), first.Body)
		}
		repeat := a.expect(post(`"k"`), status, 1)
		want := http.Header{"Link": {"a", "b"}, "Request-Id": {"2"}, "Idempotent-Replayed": {"true"}}
		if !reflect.DeepEqual(repeat.Header(), want) || repeat.Body.String() != "cents=5" {
			t.Errorf("the replay is %v %s", repeat.Header(), repeat.Body)
		}
	}
}

func TestRequestsThatAreTurnedAway(t *testing.T) {
	a := newAPI(t, echo, lockhttp.RequireKey(), lockhttp.MaxRequestBytes(10))
	a.expect(post("k"), http.StatusOK, 1)
	changed := func(change func(*http.Request)) *http.Request { r := post("k"); change(r); return r }
	for status, requests := range map[int][]*http.Request{
		http.StatusBadRequest:            {post(), post(""), post(`""`), post(`"k`), post("a", "b"), post("é"), post(strings.Repeat("k", 256))},
		http.StatusForbidden:             {changed(func(r *http.Request) { r.Header.Del("User") })},
		http.StatusRequestEntityTooLarge: {changed(func(r *http.Request) { r.Body = io.NopCloser(strings.NewReader("cents=50000")) })},
		http.StatusUnprocessableEntity: {
			changed(func(r *http.Request) { r.Body = io.NopCloser(strings.NewReader("cents=6")) }),
			changed(func(r *http.Request) { r.URL.Path = "/refund" }),
			changed(func(r *http.Request) { r.URL.RawQuery = "to=bob" }),
			changed(func(r *http.Request) { r.Method = http.MethodDelete }),
		},
	} {
		for _, r := range requests {
			if w := a.expect(r, status, 1); w.Header().Get("Content-Type") != "application/problem+json" {
				t.Errorf("%d has the header %v", status, w.Header())
			}
		}
	}
	_ = a.locks.Close()
	a.expect(post("new"), http.StatusServiceUnavailable, 1)
}

func TestRequestsThatPassThrough(t *testing.T) {
	optional := newAPI(t, echo)
	optional.expect(post(), http.StatusOK, 1)
	optional.expect(post(), http.StatusOK, 2)

	required, get, put := newAPI(t, echo, lockhttp.RequireKey()), post("k"), post()
	get.Method, put.Method = http.MethodGet, http.MethodPut
	required.expect(get, http.StatusOK, 1)
	required.expect(get, http.StatusOK, 2)
	required.expect(put, http.StatusOK, 3)
}

func TestMiddlewareThatIsAppliedTwiceActsOnce(t *testing.T) {
	a := newAPI(t, echo)
	a.Handler = lockhttp.Idempotent(a.locks, func(r *http.Request) string { return r.Header.Get("User") })(a.Handler)
	a.expect(post("k"), http.StatusOK, 1)
	a.expect(post("k"), http.StatusOK, 1)
}

func TestKeysOfTwoCallersNeverMeet(t *testing.T) {
	a, bob := newAPI(t, echo), post("k")
	bob.Header.Set("User", "bob")
	a.expect(post("k"), http.StatusOK, 1)
	a.expect(bob, http.StatusOK, 2)
	for record, err := range idempotency.List(t.Context(), a.locks) {
		if err != nil || !strings.HasPrefix(record.Key, "http:k:") || strings.Contains(record.Key, "bob") {
			t.Errorf("got %+v and %v", record, err)
		}
	}
}

func TestMultipartFormMayBeEncodedAgain(t *testing.T) {
	a := newAPI(t, echo)
	for i, status := range []int{http.StatusOK, http.StatusOK, http.StatusUnprocessableEntity} {
		var body bytes.Buffer
		form, r := multipart.NewWriter(&body), post("k")
		if err := errors.Join(form.WriteField("cents", fmt.Sprint(i/2)), form.Close()); err != nil {
			t.Fatal(err)
		}
		r.Body, r.Header["Content-Type"] = io.NopCloser(&body), []string{form.FormDataContentType()}
		a.expect(r, status, 1)
	}
}

type goneClient struct{ *httptest.ResponseRecorder }

func (goneClient) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }

func TestClientThatTimesOutGetsTheResponseOnItsRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAPI(t, func(w http.ResponseWriter, r *http.Request) {
			err := driver.Sleep(r.Context(), time.Minute)
			for _, part := range []string{"pa", "id"} {
				if err == nil {
					_, err = io.WriteString(w, part)
				}
			}
		}, lockhttp.Keep(time.Hour))
		ctx, hangUp := context.WithCancel(t.Context())
		go a.ServeHTTP(goneClient{httptest.NewRecorder()}, post("k").WithContext(ctx))
		synctest.Wait()
		hangUp()
		if w := a.expect(post("k"), http.StatusConflict, 1); w.Header().Get("Retry-After") == "" {
			t.Error("the client is not told to retry")
		}
		time.Sleep(time.Hour)
		if w := a.expect(post("k"), http.StatusOK, 1); w.Body.String() != "paid" {
			t.Errorf("got %q", w.Body)
		}
		time.Sleep(2 * time.Minute)
		a.expect(post("k"), http.StatusOK, 2)
	})
}

func TestHandlerThatIsCutShortLeavesTheOutcomeUnknown(t *testing.T) {
	for _, handler := range []http.HandlerFunc{
		func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		func(w http.ResponseWriter, r *http.Request) {
			<-r.Context().Done()
			w.WriteHeader(http.StatusGatewayTimeout)
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			a := newAPI(t, handler)
			func() {
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer func() { cancel(); _ = recover() }()
				a.ServeHTTP(httptest.NewRecorder(), post("k").WithContext(ctx))
			}()
			if w := a.expect(post("k"), http.StatusInternalServerError, 1); !strings.Contains(w.Body.String(), "unknown") {
				t.Errorf("got %s", w.Body)
			}
		})
	}
}

func TestRetryableResponseIsNotStored(t *testing.T) {
	a := newAPI(t, func(w http.ResponseWriter, r *http.Request) {
		lockhttp.Retryable(r.Context())
		w.WriteHeader(http.StatusTooManyRequests)
	})
	a.expect(post("k"), http.StatusTooManyRequests, 1)
	a.expect(post("k"), http.StatusTooManyRequests, 2)
}

func TestLargeResponseReachesOnlyTheFirstClient(t *testing.T) {
	for _, size := range []int{driver.MaxResultLen, 3 * driver.MaxResultLen} {
		a := newAPI(t, func(w http.ResponseWriter, _ *http.Request) {
			for range size / 1024 {
				_, _ = w.Write(make([]byte, 1024))
			}
		})
		if w := a.expect(post("k"), http.StatusOK, 1); w.Body.Len() != size {
			t.Errorf("the first client got %d of %d bytes", w.Body.Len(), size)
		}
		a.expect(post("k"), http.StatusGone, 1)
	}
}

func TestOnARealConnection(t *testing.T) {
	for name, c := range map[string]struct {
		handler       http.HandlerFunc
		first, repeat string
	}{
		"silent": {func(http.ResponseWriter, *http.Request) {}, "200 ", "200 "},
		"early hints and a flush": {func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusEarlyHints)
			fmt.Fprint(w, "pa")
			w.(http.Flusher).Flush()
			fmt.Fprint(w, "id")
		}, "200 paid", "200 paid"},
		"hijacked": {func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.0 202 Accepted\r\n\r\n")
		}, "202 ", "410 "},
	} {
		a, served := newAPI(t, c.handler), make(chan struct{}, 1)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			a.ServeHTTP(w, r)
			served <- struct{}{}
		}))
		for _, want := range []string{c.first, c.repeat} {
			r, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL, nil)
			r.Header = post("k").Header
			response, err := server.Client().Do(r)
			if err != nil {
				t.Fatal(err)
			}
			body, _ := io.ReadAll(response.Body)
			_ = response.Body.Close()
			<-served
			if got := fmt.Sprint(response.StatusCode, " ", string(body)); !strings.HasPrefix(got, want) || a.runs.Load() != 1 {
				t.Errorf("%s: got %q after %d runs, want %q", name, got, a.runs.Load(), want)
			}
		}
		server.Close()
	}
}

func TestFormThatEarlierMiddlewareHasParsedIsCompared(t *testing.T) {
	plain := func(r *http.Request, cents string) {
		r.Body, r.Header["Content-Type"] = io.NopCloser(strings.NewReader("cents="+cents)), []string{"application/x-www-form-urlencoded"}
	}
	upload := func(r *http.Request, cents string) {
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		file, _ := form.CreateFormFile("payments", "payments.csv")
		_, _ = io.WriteString(file, cents)
		_ = form.Close()
		r.Body, r.Header["Content-Type"] = io.NopCloser(&body), []string{form.FormDataContentType()}
	}
	for _, fill := range []func(*http.Request, string){plain, upload} {
		a := newAPI(t, echo)
		for i, status := range []int{http.StatusOK, http.StatusOK, http.StatusUnprocessableEntity} {
			r := post("k")
			fill(r, fmt.Sprint(i/2))
			r.FormValue("csrf_token")
			a.expect(r, status, 1)
		}
	}
}

func TestBodyThatEarlierMiddlewareHasUsedUpIsRefused(t *testing.T) {
	r := post("k")
	_, _ = io.Copy(io.Discard, r.Body)
	newAPI(t, echo).expect(r, http.StatusInternalServerError, 0)
}

func TestStreamOutlivesItsClientByAMinute(t *testing.T) {
	for events, repeat := range map[int]int{50: http.StatusOK, 5000: http.StatusGone} {
		synctest.Test(t, func(t *testing.T) {
			a := newAPI(t, func(w http.ResponseWriter, r *http.Request) {
				for i := 0; i < events && driver.Sleep(r.Context(), time.Second) == nil; i++ {
					fmt.Fprintln(w, "data:", i)
					w.(http.Flusher).Flush()
				}
			})
			ctx, hangUp := context.WithCancel(t.Context())
			time.AfterFunc(10*time.Second, hangUp)
			start := time.Now()
			a.expect(post("k").WithContext(ctx), http.StatusOK, 1)
			if time.Since(start) > 71*time.Second {
				t.Errorf("the handler ran for %v", time.Since(start))
			}
			a.expect(post("k"), repeat, 1)
		})
	}
}

func TestStreamThatItsDeadlineCutIsNotReplayedAsWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAPI(t, func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, "the first half")
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		a.expect(post("k").WithContext(ctx), http.StatusOK, 1)
		a.expect(post("k"), http.StatusGone, 1)
	})
}

func TestCloseNotifyFollowsTheHandlersContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		newAPI(t, func(w http.ResponseWriter, _ *http.Request) {
			<-w.(interface{ CloseNotify() <-chan bool }).CloseNotify()
		}).expect(post("k").WithContext(ctx), http.StatusOK, 1)
	})
}

func TestHandlerHearsOfAGoneClientOnceItsResponseIsTooLargeToKeep(t *testing.T) {
	written := 0
	newAPI(t, func(w http.ResponseWriter, _ *http.Request) {
		for ; written < 3*driver.MaxResultLen; written += 1024 {
			if _, err := w.Write(make([]byte, 1024)); err != nil {
				return
			}
		}
	}).ServeHTTP(goneClient{httptest.NewRecorder()}, post("k"))
	if written != driver.MaxResultLen {
		t.Errorf("the handler wrote %d bytes", written)
	}
}
