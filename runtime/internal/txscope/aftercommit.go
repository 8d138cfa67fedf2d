package txscope

import "context"

// A hook is work that waits for the commit.
type hook struct {
	scope *Scope
	call  func()
}

// AfterCommit calls fn once the transaction of ctx has committed, unless the
// scope of ctx was undone. If there is no transaction, it calls fn at once.
func AfterCommit(ctx context.Context, fn func(context.Context)) {
	s := Joined(ctx, nil)
	if s == nil {
		fn(ctx)
		return
	}
	s.MarkUsed()
	h := hook{s, func() { fn(Without(context.WithoutCancel(ctx))) }}
	s.mu.Lock()
	committed := s.committed
	if !committed {
		s.afterCommit = append(s.afterCommit, h)
	}
	s.mu.Unlock()
	if committed {
		h.run()
	}
}

// Committed runs the hooks of a transaction that has committed, in their order.
func (s *Scope) Committed() {
	s.mu.Lock()
	hooks := s.afterCommit
	s.afterCommit, s.committed = nil, true
	s.mu.Unlock()
	for _, h := range hooks {
		h.run()
	}
}

func (h hook) run() {
	for s := h.scope; s != nil; s = s.parent {
		if s.undone.Load() {
			return
		}
	}
	h.call()
}
