// Package embedding gets locked methods from the types that it embeds.
package embedding

import (
	"context"

	"github.com/lockgen/lockgen/test/testdata/golden/accepted/embedding/base"
)

type Ledger struct{ book string }

//lock:key="book:"+l.book
func (l *Ledger) Post(ctx context.Context) error { return nil }

//lock:key="audit"
func (l *Ledger) Audit(ctx context.Context) error { return nil }

// Shop embeds by value, by pointer, and from another package.
type Shop struct {
	Ledger
	*base.Stock
	base.Cache[int]
}

//lock:key="shop"
func (s *Shop) Open(ctx context.Context) error { return nil }

// Audit hides the Ledger's, and has no directive.
func (s *Shop) Audit(ctx context.Context) error { return nil }

// Chain has no directive of its own.
type Chain struct{ *Shop }

type Reader interface {
	//lock:key="doc:"+id mode=read
	Read(ctx context.Context, id string) error
}

type Store interface {
	Reader
	base.Writer
}

type Archive Reader

type Logged struct{ Reader }

// Front holds wrappers, whose methods are locked already.
type Front struct {
	*LockedLedger
	shop *LockedShop
}

//lock:key="front:"+f.shop.book+":"+other.book
func (f *Front) Serve(ctx context.Context, other *LockedLedger) error { return f.Post(ctx) }
