package refused

import "context"

const tooMany = 1001

type Pool struct{ self *LockedPool }

//lock:key="a" permits=0
func (p *Pool) Zero() error { return nil }

//lock:key="a" permits=tooMany
func (p *Pool) TooMany() error { return nil }

//lock:key="a" permits=vip ? 2 : -1
func (p *Pool) Branch(vip bool) error { return nil }

//lock:key="a" permits="3"
func (p *Pool) Text() error { return nil }

//lock:key="a" permits=3 mode=read
func (p *Pool) Mode() error { return nil }

//lock:idempotent="a:"+id permits=3
func (p *Pool) NoKey(id string) error { return nil }

//lock:key="pool"
func (p *Pool) Drain(ctx context.Context) error { return nil }

//lock:key="pool" mode=read
func (p *Pool) Peek(ctx context.Context) error {
	_ = p.Use(ctx)
	return p.self.Use(ctx)
}

//lock:key="pool" permits=3
func (p *Pool) Use(ctx context.Context) error {
	_ = p.Peek(ctx)
	_ = p.self.Peek(context.Background())
	_ = p.self.Use(ctx)
	_ = p.self.Use(context.Background())
	_ = p.Drain(ctx)
	return p.self.Drain(ctx)
}

//lock:key="cpu" permits=2
func (p *Pool) Compute(ctx context.Context) error { return p.self.Store(ctx) }

//lock:key="disk" permits=2
func (p *Pool) Store(ctx context.Context) error { return p.self.Compute(ctx) }
