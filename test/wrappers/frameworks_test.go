package wrappers_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/test/testdata/golden/accepted/frameworks"
)

type echoContext struct{ request *http.Request }

func (c *echoContext) Request() *http.Request        { return c.request }
func (c *echoContext) SetRequest(r *http.Request)    { c.request = r }
func (c *echoContext) Response() http.ResponseWriter { return nil }

type session struct{ context.Context }

func (session) User() string { return "ann" }

func TestFrameworksContexts(t *testing.T) {
	locks, _ := newManager(t)
	h := frameworks.NewLockedHandlers(&frameworks.Handlers{}, locks)
	request := func(ctx context.Context) *http.Request { return httptest.NewRequestWithContext(ctx, "GET", "/", nil) }

	// Each makes a framework's context from ctx. It returns the locked call, and a way to read the context back.
	type call = func(body func() error) error
	for name, serve := range map[string]func(ctx context.Context) (call, func() context.Context){
		"gin": func(ctx context.Context) (call, func() context.Context) {
			c := &frameworks.Gin{Request: request(ctx)}
			return func(body func() error) error { return h.Gin(c, body) }, func() context.Context { return c.Request.Context() }
		},
		"echo": func(ctx context.Context) (call, func() context.Context) {
			c := &echoContext{request(ctx)}
			return func(body func() error) error { return h.Echo(c, body) }, func() context.Context { return c.Request().Context() }
		},
		"fiber": func(ctx context.Context) (call, func() context.Context) {
			c := &frameworks.Fiber{}
			c.SetUserContext(ctx)
			return func(body func() error) error { return h.Fiber(c, body) }, c.UserContext
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			defer cancel()
			locked, current := serve(ctx)
			err := locked(func() error {
				reenter := func() error {
					return locks.Do(current(), "cart", func(context.Context) error { return nil }, lock.Wait(0))
				}
				return errors.Join(locked(reenter), reenter())
			})
			if err != nil {
				t.Error("the body cannot re-enter:", err)
			}
			if current() != ctx {
				t.Error("the caller did not get its own context back")
			}
			whileHeld(t, locks, "cart", func() {
				time.AfterFunc(time.Millisecond, cancel)
				if err := locked(func() error { return nil }); !errors.Is(err, context.Canceled) {
					t.Error("the client has left, and the wait ended with", err)
				}
			})
		})
	}

	t.Run("gin without a request", func(t *testing.T) {
		if err := h.Gin(&frameworks.Gin{}, func() error { return nil }); err != nil {
			t.Error(err)
		}
	})
	t.Run("interfaces that embed a context", func(t *testing.T) {
		err := h.Renamed(t.Context(), func(ctx context.Context) error {
			return locks.Do(ctx, "cart", func(context.Context) error { return nil }, lock.Wait(0))
		})
		if err != nil {
			t.Error("the body cannot re-enter:", err)
		}
		whileHeld(t, locks, "cart", func() {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(time.Millisecond, cancel)
			if err := h.Session(session{ctx}); !errors.Is(err, context.Canceled) {
				t.Error("the wait ended with", err)
			}
		})
	})
}
