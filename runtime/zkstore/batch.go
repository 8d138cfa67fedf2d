package zkstore

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/parallel"
)

// This many keys of the greatest length fit in the 1 MB that a server accepts in a request.
const maxTakes, maxRenewals = 64, 200

// AcquireAll implements [driver.Batcher]. It tries for at most maxTakes keys.
func (s *Store) AcquireAll(ctx context.Context, all []driver.Claim, swap *driver.Swap) ([]driver.Grant, error) {
	if swap != nil {
		return nil, errors.ErrUnsupported
	}
	all = all[:min(maxTakes, len(all))]
	claims, grants := make([]*claim, len(all)), make([]driver.Grant, len(all))
	for i := range all {
		claims[i] = all[i].(*claim)
		claims[i].request.Deadline = time.Now() // a batch waits for replies, but for no key
	}
	rest, err := s.takeFreePrefix(ctx, claims)
	// The first of the rest goes alone. Otherwise two calls with the same
	// list could each get some of the keys, and both be turned away.
	acquire := func(c *claim) error { _, err := c.Acquire(ctx); return err }
	if err == nil && len(rest) > 0 {
		err, rest = acquire(rest[0]), rest[1:]
	}
	errs := []error{err}
	if err == nil {
		errs = parallel.Map(rest, acquire)
	}
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil && !errors.Is(err, driver.ErrBusy) }); i >= 0 {
		return nil, errs[i]
	}
	for i, c := range claims {
		grants[i] = c.grant
	}
	return grants, nil
}

// takeFreePrefix takes the keys up to the first that has a node, and returns the other claims.
func (s *Store) takeFreePrefix(ctx context.Context, claims []*claim) (rest []*claim, _ error) {
	if slices.ContainsFunc(claims, (*claim).mayHaveNode) {
		return claims, nil // a repeat: each claim goes on from where it is
	}
	for size := len(claims); size > 0 && len(claims) > 0; {
		batch := claims[:min(size, len(claims))]
		exists, err := withRoom(ctx, batch, func() (int, error) { return s.takeFree(ctx, batch) })
		switch {
		case err == nil:
			claims = claims[len(batch):]
		case errors.Is(err, zk.ErrNodeExists):
			size = exists
		default:
			return nil, withPath(batch[0].dir, err)
		}
	}
	return claims, nil
}

// ReleaseAll implements [driver.Batcher]. The requests travel together.
func (s *Store) ReleaseAll(ctx context.Context, claims []driver.Claim, swap *driver.Swap) []error {
	if swap != nil {
		return slices.Repeat([]error{errors.ErrUnsupported}, len(claims))
	}
	return parallel.Map(claims, func(c driver.Claim) error { return c.Release(ctx) })
}

// failedAt returns the index of the operation that stopped a transaction, or -1.
func failedAt(results []zk.MultiResponse) int {
	return slices.IndexFunc(results, func(r zk.MultiResponse) bool { return r.Error != nil })
}
