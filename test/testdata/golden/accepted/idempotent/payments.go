// Package idempotent uses the options that keep records.
package idempotent

import (
	"context"
	"net/http"

	"google.golang.org/protobuf/types/known/wrapperspb"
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
