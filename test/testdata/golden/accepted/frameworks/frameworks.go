// Package frameworks has contexts with the fields and methods of those of gin,
// echo and fiber. Each locked method hands its parameter to body.
package frameworks

import (
	"context"
	"net/http"
	"time"
)

// Gin is a context that, like gin's by default, ignores its request's.
type Gin struct {
	Request *http.Request
	Writer  http.ResponseWriter
}

func (*Gin) Deadline() (time.Time, bool) { return time.Time{}, false }
func (*Gin) Done() <-chan struct{}       { return nil }
func (*Gin) Err() error                  { return nil }
func (*Gin) Value(any) any               { return nil }

type Echo interface {
	Request() *http.Request
	SetRequest(*http.Request)
	Response() http.ResponseWriter
}

type Fiber struct{ ctx context.Context }

func (c *Fiber) UserContext() context.Context       { return c.ctx }
func (c *Fiber) SetUserContext(ctx context.Context) { c.ctx = ctx }
func (c *Fiber) Response() http.ResponseWriter      { return nil }

// Renamed has nothing but the methods of a context.
type Renamed interface{ context.Context }

type Session interface {
	context.Context
	User() string
}

// Workflow is no context, as Temporal's is not.
type Workflow interface {
	Deadline() (time.Time, bool)
	Done() interface{ Receive() }
	Err() error
	Value(any) any
}

type Handlers struct{}

//lock:key="cart" wait=-1
func (*Handlers) Gin(c *Gin, body func() error) error { return body() }

//lock:key="cart" wait=-1 tx=true
func (*Handlers) GinTx(c *Gin, body func() error) error { return body() }

//lock:key="cart" wait=-1
func (*Handlers) Echo(c Echo, body func() error) error { return body() }

//lock:key="cart" wait=-1 ctx=c
func (*Handlers) Fiber(c *Fiber, body func() error) error { return body() }

//lock:key="cart" wait=-1
func (*Handlers) Renamed(ctx Renamed, body func(context.Context) error) error { return body(ctx) }

//lock:key="cart" wait=-1
func (*Handlers) Session(_ Session) error { return nil }

//lock:key="cart"
func (*Handlers) Workflow(ctx Workflow) error { return nil }
