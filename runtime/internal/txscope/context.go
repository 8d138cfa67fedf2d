package txscope

import "context"

// A lookup is the key under which a context has its innermost scope.
type lookup struct {
	pool  any // nil for a scope on any pool
	depth depth
}

// A depth says how far up the chain of contexts a lookup goes.
type depth int

const (
	upToApart   depth = iota // it stops at a context from Apart or Without
	upToWithout              // it stops only at one from Without
	unlimited
)

func find(ctx context.Context, pool any, depth depth) *Scope {
	s, _ := ctx.Value(lookup{pool, depth}).(*Scope)
	return s
}

type scopeContext struct {
	context.Context
	scope *Scope
}

func (c *scopeContext) Value(key any) any {
	l, ok := key.(lookup)
	hasDatabase := c.scope.pool != nil
	if ok && (l.pool == nil || l.pool == c.scope.pool) && (hasDatabase || l.depth == upToApart) {
		return c.scope
	}
	return c.Context.Value(key)
}

// Of returns the scope of the innermost call that ctx comes from, which may have
// ended, or nil. Unless pool is nil, only transactions on that pool count.
func Of(ctx context.Context, pool any) *Scope { return find(ctx, pool, upToWithout) }

// Joined is Of for a joined handle. It does not see past [Apart].
func Joined(ctx context.Context, pool any) *Scope { return find(ctx, pool, upToApart) }

// Behind is Of for a transaction that ctx may have left. It also sees past [Without].
func Behind(ctx context.Context, pool any) *Scope { return find(ctx, pool, unlimited) }

// Running returns the innermost of s and the scopes around it that has not ended, or nil.
func (s *Scope) Running() *Scope {
	for s.Ended() {
		s = s.parent
	}
	return s
}

type hidingContext struct {
	context.Context
	from depth // hides scopes from lookups of this depth or less
}

func (c *hidingContext) Value(key any) any {
	if l, ok := key.(lookup); ok && l.depth <= c.from {
		return nil
	}
	return c.Context.Value(key)
}

// Without returns ctx without its transactions.
func Without(ctx context.Context) context.Context { return &hidingContext{ctx, upToWithout} }

// Apart returns a context under which joined handles, nested calls and AfterCommit see
// no transaction. It is for a body whose record is stored outside the transaction:
// a rollback would undo that body's writes, and leave the record that they were made.
func Apart(ctx context.Context) context.Context {
	if Joined(ctx, nil) == nil {
		return ctx
	}
	return &hidingContext{ctx, upToApart}
}
