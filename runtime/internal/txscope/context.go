package txscope

import "context"

// A lookup is the key under which a context has its innermost scope.
type lookup struct {
	pool     any  // nil for a scope on any
	implicit bool // on behalf of code that did not ask for the transaction by name
}

type scopeContext struct {
	context.Context
	scope *Scope
}

func (c *scopeContext) Value(key any) any {
	l, ok := key.(lookup)
	hasDatabase := c.scope.pool != nil
	if ok && (l.pool == nil || l.pool == c.scope.pool) && (hasDatabase || l.implicit) {
		return c.scope
	}
	return c.Context.Value(key)
}

// Of returns the scope of the innermost call that ctx comes from, which may have
// ended, or nil. Unless pool is nil, only transactions on that pool count.
func Of(ctx context.Context, pool any) *Scope {
	s, _ := ctx.Value(lookup{pool: pool}).(*Scope)
	return s
}

// Joined is Of for a joined handle. It does not see past [Apart].
func Joined(ctx context.Context, pool any) *Scope {
	s, _ := ctx.Value(lookup{pool: pool, implicit: true}).(*Scope)
	return s
}

// Running is Of for the innermost call that has not ended.
func Running(ctx context.Context, pool any) *Scope {
	s := Of(ctx, pool)
	for s.Ended() {
		s = s.parent
	}
	return s
}

type hidingContext struct {
	context.Context
	onlyImplicit bool
}

func (c *hidingContext) Value(key any) any {
	if l, ok := key.(lookup); ok && (l.implicit || !c.onlyImplicit) {
		return nil
	}
	return c.Context.Value(key)
}

// Without returns ctx without its transactions.
func Without(ctx context.Context) context.Context { return &hidingContext{ctx, false} }

// Apart returns a context under which joined handles and AfterCommit see no
// transaction. It is for a body whose record is stored outside the transaction:
// a rollback would undo that body's writes, and leave the record that they were made.
func Apart(ctx context.Context) context.Context {
	if Joined(ctx, nil) == nil {
		return ctx
	}
	return &hidingContext{ctx, true}
}
