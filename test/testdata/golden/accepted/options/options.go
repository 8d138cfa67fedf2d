// Package options uses every option but those of idempotency. Its methods run
// whatever a test puts in Body.
package options

import (
	"context"
	"errors"
	"net/http"
	"time"
)

var ErrQueueFull = errors.New("the queue is full")

type StatusError struct {
	Code int
	Text string
}

func (e *StatusError) Error() string { return e.Text }

func status(code int, text string) *StatusError { return &StatusError{code, text} }

type Job struct {
	ID      string
	Seconds int
	Urgent  bool
	Owner   *string
}

func estimate(job *Job) time.Duration { return time.Duration(job.Seconds) * time.Second }

type Service struct {
	Body     func(context.Context) error
	FellBack int
}

//lock:key="cache:"+id mode=read wait=0
func (s *Service) Read(ctx context.Context, id string) error { return s.Body(ctx) }

//lock:key="cache:"+id wait=0 fail=ErrQueueFull
//lock:reentrant=false name="cache.rebuild"
func (s *Service) Rebuild(ctx context.Context, id string) error { return s.Body(ctx) }

//lock:key="job:"+job.ID lease=estimate(job) wait=job.Urgent ? 1m30s : 0
//lock:fail=status(409, "busy with "+job.Owner)
func (s *Service) Run(ctx context.Context, job *Job) error { return s.Body(ctx) }

//lock:key="order:"+id wait=0 lease=250ms fail="order "+id+" is \"busy\""
func (s *Service) Ship(ctx context.Context, id int) error { return s.Body(ctx) }

//lock:key="nightly" onbusy=skip atleast=1m
func (s *Service) Nightly(ctx context.Context) error { return s.Body(ctx) }

//lock:key="sweep:"+job.ID onbusy=skip fallback=sweepAlone
func (s *Service) Sweep(job *Job) { _ = s.Body(context.Background()) }

func (s *Service) sweepAlone(*Job) { s.FellBack++ }

//lock:key="price:"+sku fallback=lastPrice
func (s *Service) Price(ctx context.Context, sku string) (int, error) { return 100, s.Body(ctx) }

func (s *Service) lastPrice(context.Context, string) (int, error) {
	s.FellBack++
	return 99, nil
}

//lock:key=["account:"+from, "account:"+to] tx=true fallback=transferUnderRowLocks
func (s *Service) Transfer(ctx context.Context, from, to string) (balance int, err error) {
	return 7, s.Body(ctx)
}

func (s *Service) transferUnderRowLocks(ctx context.Context, _, _ string) (int, error) {
	s.FellBack++
	return 8, s.Body(ctx)
}

//lock:key="account:"+id tx=true
func (s *Service) Close(ctx context.Context, id string) error { return s.Body(ctx) }

//lock:key="order:"+r.PathValue("id") wait=0
func (s *Service) Serve(w http.ResponseWriter, r *http.Request) error { return s.Body(r.Context()) }

// Logic keeps its context in the receiver, as some frameworks do.
type Logic struct{ ctx context.Context }

func NewLogic(ctx context.Context) *Logic { return &Logic{ctx} }

//lock:key="order:"+id ctx=l.ctx wait=-1
func (l *Logic) Cancel(id string) error { return nil }

//lock:key="copy" ctx=to
func Copy(from, to context.Context) error { return nil }
