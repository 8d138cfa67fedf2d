// Package names has parameters called like whatever a wrapper needs.
package names

import (
	"context"
	"net/url"
)

type order struct{ ID string }

type Service struct{}

//lock:key=lock+":"+time+":"+err+":"+key+":"+hold+":"+w
func (s *Service) Clash(c context.Context, lock, time, err, key, hold, w string, ctx int) error {
	return nil
}

//lock:key="order:"+order.ID+":"+url.Host
func (s *Service) LikeItsType(order order, url *url.URL, context string) (order, url.URL, error) {
	return order, *url, nil
}

//lock:key=items[0]+":"+nil+":"+len
func (s *Service) Predeclared(ctx context.Context, items []string, len int, nil string) (ok bool, err error) {
	return
}

//lock:key="blank"
func (*Service) Blank(_ context.Context, _, _ int, _ *url.URL) (_ int, _ error) { return 0, nil }

//lock:key="unnamed"
func (*Service) Unnamed(string, context.Context, ...int) error { return nil }

//lock:key="grouped:"+a+":"+b
func (s *Service) Grouped(a, b string, ctx context.Context) (x, y int, failure error) { return }

//lock:key="all" fallback=alone
func Run(locks, alone, Run string) error { return nil }

func alone(a, b, c string) error { return nil }

// Process has methods named like the fields of its wrapper.
type Process struct{}

//lock:key="process"
func (p *Process) Process(ctx context.Context) error { return nil }

func (p *Process) locks() int { return 0 }

type 订单服务 struct{}

//lock:key="订单:"+编号+":"+请求.用户 wait=3s fail="系统繁忙，请稍后再试"
func (服务 *订单服务) 创建(上下文 context.Context, 编号 string, 请求 *struct{ 用户 int }) error {
	return nil
}
