package bench

import "context"

// A bank writes through a joined handle.
//
//lock:direct the benchmarks wrap it, and they are tests
type bank struct {
	credit func(ctx context.Context, account string) error
}

//lock:key="account:"+account idempotent="deposit:"+requestID tx=true wait=1m
func (b *bank) deposit(ctx context.Context, account, requestID string, cents int) (receipt, error) {
	return receipt{ID: requestID, Cents: cents}, b.credit(ctx, account)
}
