package etcdstore

import (
	"context"
	"errors"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lockgen/lockgen/runtime/driver"
)

// batchSize keeps a transaction within etcd's default limits of 128 operations and 1.5 MiB.
const batchSize = 40

// AcquireAll implements [driver.Batcher]. It tries for at most batchSize keys.
func (s *Store) AcquireAll(ctx context.Context, all []driver.Claim, swap *driver.Swap) ([]driver.Grant, error) {
	claims := ownClaims(all)
	// The swap needs one transaction whose conditions say that every key is free. Only writers have such conditions.
	if swap != nil && (len(claims) > batchSize || slices.ContainsFunc(claims, func(c *claim) bool { return c.req.Mode != driver.Write })) {
		return nil, errors.ErrUnsupported
	}
	batch := claims[:min(batchSize, len(claims))]
	grants, err := s.take(ctx, batch, swap)
	if err != nil {
		return nil, err
	}
	return grants, s.withdraw(ctx, filter(batch, func(c *claim) bool { return !c.granted }))
}

// take tries for the keys of one batch. A claim is granted by a transaction that
// both puts its entry on a lease of the full length and finds it among the holders.
func (s *Store) take(ctx context.Context, claims []*claim, swap *driver.Swap) ([]driver.Grant, error) {
	// A removal that an earlier try left unanswered could delete the entry of a holder.
	if err := s.withdraw(ctx, filter(claims, func(c *claim) bool { return c.removals > 0 })); err != nil {
		return nil, err
	}
	for {
		grants, ops := make([]driver.Grant, len(claims)), make([]clientv3.Op, len(claims))
		var allFree []clientv3.Cmp
		for i, c := range claims {
			need := c.req.Lease
			if !c.req.Fixed {
				need -= need / 4 // the watchdog renews sooner, and more calls share a lease
			}
			lease, term, err := s.lease(ctx, c.req.Deadline, kindFor(c.req.Lease, leaseMargin), need)
			if err != nil {
				return nil, err
			}
			op, conditions := c.put(lease, false)
			c.granted, grants[i].Term, ops[i], allFree = false, term, op, append(allFree, conditions...)
		}
		replies, err := s.write(ctx, claims, ops, swap, allFree)
		switch {
		case err != nil:
			return nil, err
		case replies == nil && swap.Done(): // an earlier try made the swap, and took the keys
			swap = nil
			continue
		case replies == nil:
			return make([]driver.Grant, len(claims)), nil
		}

		outdated := false
		for i, c := range claims {
			known, wrote := c.modified.Load(), replies[i].Txn().Succeeded
			if err := c.noteReply(replies[i].Txn()); err != nil {
				return nil, err
			}
			outdated = outdated || !wrote && c.modified.Load() != known
			c.granted, c.queue = wrote && c.position() == 0, nil
			if c.granted {
				grants[i].Token = c.created * tokensPerRevision
				grants[i].ReservedTokens = min(c.req.ReservedTokens, tokensPerRevision-1)
			} else {
				grants[i] = driver.Grant{}
			}
		}
		if !outdated {
			return grants, nil
		}
	}
}

// write sends the transactions from [claim.put]. It returns as [Store.doWithSwap] does.
func (s *Store) write(ctx context.Context, claims []*claim, ops []clientv3.Op, swap *driver.Swap, conditions []clientv3.Cmp) ([]clientv3.OpResponse, error) {
	r := &request{deadline: claims[0].req.Deadline, needsSlot: true}
	replies, err := s.doWithSwap(ctx, r, ops, swap, conditions)
	for _, c := range claims {
		c.inDoubt = c.inDoubt || r.resent() || err != nil && r.copies.Load() > 0
	}
	return replies, err
}

func ownClaims(all []driver.Claim) []*claim {
	claims := make([]*claim, len(all))
	for i, c := range all {
		claims[i] = c.(*claim)
	}
	return claims
}

func filter(claims []*claim, keep func(*claim) bool) (kept []*claim) {
	for _, c := range claims {
		if keep(c) {
			kept = append(kept, c)
		}
	}
	return kept
}
