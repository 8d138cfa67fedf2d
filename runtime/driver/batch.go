package driver

import (
	"context"
	"time"
)

// A Batcher is a [Store] that can take or free all the keys of a call, and write
// the call's record, in one exchange. The manager goes through the keys and the
// record of any other store one by one.
//
// The claims come from the store's Claim, and no two have the same key. The swap
// may be nil, and is never part of a transaction in the context. A store that
// cannot make this swap together with these claims does nothing, and returns
// [errors.ErrUnsupported].
type Batcher interface {
	// AcquireAll tries for the keys, which are sorted, without waiting and without
	// joining any queue. It returns a grant for each claim, which is zero if the
	// claim holds nothing. The first such claim's key was busy, and the store need
	// not try those after it. After an error the caller either calls AcquireAll
	// again or releases every claim. A repeat gets the keys that the first try took.
	//
	// If the keys need several exchanges, one after the other, it makes only the first,
	// and returns grants only for the claims of that one. The caller checks its wait
	// and then asks for the other keys. This does not apply with a swap.
	//
	// With a swap, it takes no key unless the record is at swap.From, or at
	// swap.Next from an earlier try. It makes the swap only if it gets every key.
	// A swap from no record to no record thus only checks that there is none.
	AcquireAll(ctx context.Context, claims []Claim, swap *Swap) ([]Grant, error)

	// ReleaseAll returns what [Claim.Release] would for each claim. With a swap,
	// it makes the swap first. Unless that is [Swap.Done] it must not free a key
	// ahead of the swap, and the caller ignores the result.
	ReleaseAll(ctx context.Context, claims []Claim, swap *Swap) []error
}

// A Swap holds the arguments of [Records.SwapRecord], and what came of it.
type Swap struct {
	From Revision
	Next Record
	Keep time.Duration

	// The store sets these before it returns, and never afterwards.
	Sent     bool   // some try may have reached the server
	Answered bool   // Current is known
	Current  Record // the record after the exchange
}

// Done reports whether the swap is known to have happened.
func (s *Swap) Done() bool { return s.Answered && s.Current.Revision == s.Next.Revision }
