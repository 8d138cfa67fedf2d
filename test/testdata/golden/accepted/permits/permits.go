// Package permits limits how many calls hold a key.
package permits

import "context"

type Plan struct {
	Seats   int32
	Premium bool
}

type Exports struct{ Body func(context.Context) error }

//lock:key="export:"+tenant permits=2 wait=0
func (e *Exports) Run(ctx context.Context, tenant string) error { return e.Body(ctx) }

//lock:key="export:"+tenant permits=plan.Seats wait=0
func (e *Exports) RunForPlan(ctx context.Context, tenant string, plan *Plan) error {
	return e.Body(ctx)
}

//lock:key="export:"+tenant permits=plan.Premium ? 1000 : 1
func (e *Exports) Retry(ctx context.Context, tenant string, plan Plan) error {
	return e.Run(ctx, tenant)
}

//lock:key="export:"+tenant wait=0
func (e *Exports) Purge(ctx context.Context, tenant string) error { return e.Run(ctx, tenant) }
