package refused

import (
	"context"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
)

type Bank struct {
	locks *lock.Manager
	self  *LockedBank
}

//lock:key="account:"+id
func (b *Bank) Debit(ctx context.Context, id string) error { return nil }

//lock:key="account:"+id
func (b *Bank) FreshContext(ctx context.Context, id string) error {
	return NewLockedBank(b, b.locks).Debit(context.Background(), id)
}

//lock:key="account:"+id
func (b *Bank) DerivedFromFresh(_ context.Context, id string) error {
	ctx, cancel := context.WithTimeout(context.TODO(), time.Second)
	defer cancel()
	return b.self.Debit(ctx, id)
}

//lock:key="account:"+id
func (b *Bank) Freeze(id string) error { return nil }

//lock:key="account:"+id
func (b *Bank) CalleeWithoutContext(ctx context.Context, id string) error { return b.self.Freeze(id) }

//lock:key="account:"+id mode=read
func (b *Bank) WriteInRead(ctx context.Context, id string) error { return b.self.Debit(ctx, id) }

//lock:key="loan:"+id
func (b *Bank) Lend(ctx context.Context, id, account string) error { return b.self.Debit(ctx, account) }

//lock:key="account:"+id
func (b *Bank) Repay(ctx context.Context, id, loan string) error { return b.self.Lend(ctx, loan, "") }

//lock:key="audit"
func Audit(ctx context.Context, locks *lock.Manager) error {
	return LockedAudit(locks)(context.Background(), locks)
}
