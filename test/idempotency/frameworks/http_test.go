// Package frameworks_test holds the Idempotency-Key middleware and replayed errors
// to what real frameworks do with them.
package frameworks_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/labstack/echo/v4"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/lockhttp"
	"github.com/lockgen/lockgen/runtime/memstore"
)

func ginIdempotent(locks *lock.Manager) gin.HandlerFunc {
	return func(c *gin.Context) {
		outer, userOf := c.Writer, func(*http.Request) string { return c.GetString("user") }
		defer func() { c.Writer = outer; c.Abort() }() // without Abort, gin runs the handler after a replay
		lockhttp.Idempotent(locks, userOf, lockhttp.RequireKey())(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			c.Writer, c.Request = ginWriter{outer, w}, r
			c.Next()
			if len(c.Errors) == 0 {
				w.WriteHeader(outer.Status()) // for a response without a body
			}
		})).ServeHTTP(outer, c.Request)
	}
}

type ginWriter struct {
	gin.ResponseWriter
	recorder http.ResponseWriter
}

func (w ginWriter) WriteString(s string) (int, error) { return w.Write([]byte(s)) }
func (w ginWriter) Write(p []byte) (int, error) {
	w.recorder.WriteHeader(w.Status())
	return w.recorder.Write(p)
}

func useInEcho(e *echo.Echo, once func(http.Handler) http.Handler) {
	e.Use(echo.WrapMiddleware(once), func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			if err := next(c); err != nil {
				c.Error(err) // now, so that the middleware sees the response
			}
			return nil
		}
	})
}

func userOf(r *http.Request) string { return r.Header.Get("User") }

// Each service answers /pay with JSON, /decline with an error, and /cancel without a
// body. Every handler calls work first.
func ginRoutes(e *gin.Engine, work func()) *gin.Engine {
	e.POST("/pay", func(c *gin.Context) {
		work()
		c.SetCookie("session", "secret", 0, "", "", true, true)
		c.JSON(http.StatusCreated, gin.H{"cents": c.PostForm("cents")})
	})
	e.POST("/decline", func(c *gin.Context) { work(); c.AbortWithStatusJSON(http.StatusPaymentRequired, "declined") })
	e.POST("/cancel", func(c *gin.Context) { work(); c.Status(http.StatusNoContent) })
	return e
}

func echoRoutes(e *echo.Echo, work func()) *echo.Echo {
	e.POST("/pay", func(c echo.Context) error {
		work()
		c.SetCookie(&http.Cookie{Name: "session", Value: "secret"})
		return c.JSON(http.StatusCreated, echo.Map{"cents": c.FormValue("cents")})
	})
	e.POST("/decline", func(echo.Context) error { work(); return echo.NewHTTPError(http.StatusPaymentRequired, "declined") })
	e.POST("/cancel", func(c echo.Context) error { work(); return c.NoContent(http.StatusNoContent) })
	return e
}

var services = map[string]func(locks *lock.Manager, work func()) http.Handler{
	"round gin": func(locks *lock.Manager, work func()) http.Handler {
		return lockhttp.Idempotent(locks, userOf, lockhttp.RequireKey())(ginRoutes(gin.New(), work))
	},
	"inside gin": func(locks *lock.Manager, work func()) http.Handler {
		e := gin.New()
		e.Use(func(c *gin.Context) { c.Set("user", userOf(c.Request)) }, ginIdempotent(locks))
		return ginRoutes(e, work)
	},
	"round echo": func(locks *lock.Manager, work func()) http.Handler {
		return lockhttp.Idempotent(locks, userOf, lockhttp.RequireKey())(echoRoutes(echo.New(), work))
	},
	"inside echo": func(locks *lock.Manager, work func()) http.Handler {
		e := echo.New()
		useInEcho(e, lockhttp.Idempotent(locks, userOf, lockhttp.RequireKey()))
		return echoRoutes(e, work)
	},
}

type answer struct {
	status            int
	contentType, body string
}

func post(t *testing.T, service http.Handler, path, key, body string) (answer, http.Header) {
	w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodPost, path, strings.NewReader(body))
	r.Header = http.Header{"User": {"alice"}, "Content-Type": {"application/x-www-form-urlencoded"}}
	if key != "" {
		r.Header.Set("Idempotency-Key", key)
	}
	service.ServeHTTP(w, r)
	response := w.Result()
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header.Get("Content-Type"), string(text)}, response.Header
}

func TestMiddlewareUnderGinAndEcho(t *testing.T) {
	gin.SetMode(gin.TestMode)
	for name, newService := range services {
		t.Run(name, func(t *testing.T) {
			var service http.Handler
			var runs atomic.Int32
			expect := func(path, key, body string, status int) {
				t.Helper()
				if got, _ := post(t, service, path, key, body); got.status != status {
					t.Errorf("%s with key %q: got %+v, want %d", path, key, got, status)
				}
			}
			service = newService(lock.NewManager(memstore.New()), func() {
				if runs.Add(1) == 1 {
					expect("/pay", "/pay", "cents=5", http.StatusConflict)
				}
			})
			for _, route := range []struct {
				path, says string
				status     int
			}{{"/pay", `"5"`, http.StatusCreated}, {"/decline", "declined", http.StatusPaymentRequired}, {"/cancel", "", http.StatusNoContent}} {
				first, _ := post(t, service, route.path, route.path, "cents=5")
				repeat, header := post(t, service, route.path, route.path, "cents=5")
				if first.status != route.status || !strings.Contains(first.body, route.says) || repeat != first ||
					header.Get("Set-Cookie") != "" || header.Get("Idempotent-Replayed") != "true" {
					t.Errorf("%s: got %+v, and then %+v with %v", route.path, first, repeat, header)
				}
			}
			expect("/pay", "/pay", "cents=6", http.StatusUnprocessableEntity)
			expect("/pay", "", "cents=5", http.StatusBadRequest)
			if runs.Load() != 3 {
				t.Errorf("the handlers ran %d times, want once each", runs.Load())
			}
		})
	}
}

func TestErrorThatEchoWritesLaterIsNotReplayedAsASuccess(t *testing.T) {
	runs, e := 0, echo.New()
	e.Use(echo.WrapMiddleware(lockhttp.Idempotent(lock.NewManager(memstore.New()), userOf)))
	echoRoutes(e, func() { runs++ })
	for _, want := range []int{http.StatusPaymentRequired, http.StatusGone} {
		if got, _ := post(t, e, "/decline", "k", ""); got.status != want || runs != 1 {
			t.Errorf("got %+v after %d runs, want %d", got, runs, want)
		}
	}
}
