// Package idempotent uses the options that keep records.
package idempotent

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/lockgen/lockgen/runtime/lock"
)

type PayRequest struct {
	OrderID, UserID, RequestID string
	Cents                      int64
	Trace                      func()
}

type Receipt struct{ Number int }

type Payments struct{ Runs int }

//lock:key="order:"+req.OrderID wait=3s
//lock:idempotent="pay:"+req.UserID+":"+req.RequestID same=[req.OrderID, req.Cents]
func (p *Payments) Pay(ctx context.Context, req *PayRequest) (*Receipt, error) {
	p.Runs++
	return &Receipt{p.Runs}, nil
}

//lock:idempotent="refund:"+id keep=168h onunknown=rerun
func (p *Payments) Refund(_ context.Context, id string, cents int64, receipt *Receipt) error {
	p.Runs++
	receipt.Number = p.Runs
	return nil
}

//lock:key=accounts idempotent="settle:"+batch same=none
func (p *Payments) Settle(batch int, accounts []string) (count, total int, err error) {
	p.Runs++
	return len(accounts), p.Runs, nil
}

//lock:key="cart:"+user ticket=token
func (p *Payments) Submit(ctx context.Context, user, token string) error {
	p.Runs++
	return nil
}

//lock:idempotent="hook:"+r.Header.Get("Idempotency-Key") same=r.URL.Path tx=true
func (p *Payments) Hook(r *http.Request) (string, error) { return "", nil }

type (
	Confirm struct{ Order int }
	Cancel  struct{ Order int }
)

//lock:idempotent="command:"+id
func (p *Payments) Apply(ctx context.Context, id string, command any) error { return nil }

//lock:idempotent="echo:"+in.Value
func Echo(ctx context.Context, in *wrapperspb.StringValue) (*wrapperspb.StringValue, error) {
	return in, nil
}

var region = "eu"

// A Booking's key is not among the arguments, so the key itself is compared.
type Booking struct{ ID string }

//lock:key="booking:"+b.ID idempotent="cancel:"+request
func (b *Booking) Cancel(ctx context.Context, request string) (string, error) {
	return "cancelled " + b.ID, nil
}

type Signup struct {
	Name   string
	Tenant string `lock:"-"`
}

//lock:key="tenant:"+s.Tenant idempotent="signup:"+s.Name
func Register(ctx context.Context, s Signup) error { return nil }

//lock:key=["region:"+region, "user:"+s.Name] idempotent="move:"+s.Name
func Move(ctx context.Context, s Signup) error { return nil }

// The arguments decide these keys.
//
//lock:key=["user:"+in.GetValue(), map(names, "user:"+lower(#))] idempotent="befriend:"+s.Name
func Befriend(ctx context.Context, s Signup, in *wrapperspb.StringValue, names []string) error {
	return nil
}

type Shop struct {
	Runs int
	Err  error
}

type Header struct{ Key string }

type Checkout struct {
	Cart   string
	Header *Header // old clients send none
}

//lock:key="cart:"+req.Cart result=json
//lock:idempotent="checkout:"+req.Header.Key when=req.Header != nil && req.Header.Key != ""
func (s *Shop) Checkout(ctx context.Context, req Checkout) (any, error) {
	s.Runs++
	return map[string]any{"order": int64(1<<53 + s.Runs)}, s.Err
}

//lock:idempotent="notify:"+id when=len(id) > 0 same=none result=none onerror=rerun
func (s *Shop) Notify(ctx context.Context, id string) (fmt.Stringer, error) {
	s.Runs++
	return time.Second, s.Err
}

//lock:key="account:"+account tx=true
//lock:idempotent="withdraw:"+account+":"+id
func Withdraw(ctx context.Context, account, id string, cents int64) error { return nil }

//lock:idempotent="charge:"+id
func Charge(ctx context.Context, id string, cents int64, gateway Gateway) error {
	if cents <= 0 {
		return lock.Retryable(ErrBadAmount)
	}
	return gateway.Charge(ctx, cents)
}

var ErrBadAmount = errors.New("bad amount")

type Gateway struct{ URL string }

func (Gateway) Charge(context.Context, int64) error { return nil }
