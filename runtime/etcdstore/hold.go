package etcdstore

import (
	"cmp"
	"context"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/internal/parallel"
)

// Renew implements [driver.Store].
func (s *Store) Renew(ctx context.Context, renewals []driver.Renewal) {
	inBatches(len(renewals), func(start, end int) {
		if err := s.renew(ctx, renewals[start:end]); err != nil {
			for i := start; i < end; i++ {
				renewals[i].Err = err
			}
		}
	})
}

// renew moves the entries of one batch to newer leases.
func (s *Store) renew(ctx context.Context, renewals []driver.Renewal) error {
	ops := make([]clientv3.Op, len(renewals))
	for i, r := range renewals {
		lease, term, err := s.lease(ctx, time.Time{}, kindFor(r.Lease, leaseMargin), r.Lease)
		if err != nil {
			return err
		}
		c := r.Claim.(*claim)
		renewals[i].Term, renewals[i].Err = term, nil
		ops[i] = clientv3.OpTxn(
			[]clientv3.Cmp{c.isUnchanged()},
			[]clientv3.Op{clientv3.OpPut(c.path, "", clientv3.WithIgnoreValue(), clientv3.WithLease(lease))},
			[]clientv3.Op{clientv3.OpGet(c.path)})
	}
	replies, err := s.doAll(ctx, new(request), ops)
	if err != nil {
		return err
	}
	outdated := false
	for i, r := range renewals {
		c, txn := r.Claim.(*claim), replies[i].Txn()
		switch entry := lastRead(txn); {
		case txn.Succeeded:
			c.modified.Store(writtenAt(txn))
		case len(entry) == 0 || entry[0].CreateRevision != c.created:
			renewals[i].Err = driver.ErrLost
		default: // an earlier renewal, whose reply was lost, has written the entry
			c.modified.Store(entry[0].ModRevision)
			outdated = true
		}
	}
	if outdated {
		return s.renew(ctx, renewals)
	}
	return nil
}

// ReleaseAll implements [driver.Batcher].
func (s *Store) ReleaseAll(ctx context.Context, all []driver.Claim, swap *driver.Swap) []error {
	claims, errs := ownClaims(all), make([]error, len(all))
	freed := 0
	if swap != nil {
		freed = copy(errs, s.remove(ctx, new(request), claims[:min(batchSize, len(claims))], swap))
		if !swap.Done() {
			return errs
		}
	}
	inBatches(len(claims)-freed, func(start, end int) {
		copy(errs[freed+start:], s.remove(ctx, new(request), claims[freed+start:freed+end], nil))
	})
	return errs
}

// withdraw removes any entries of claims that were not granted.
func (s *Store) withdraw(ctx context.Context, claims []*claim) error {
	if len(claims) == 0 {
		return nil
	}
	return cmp.Or(s.remove(ctx, &request{deadline: claims[0].req.Deadline}, claims, nil)...)
}

// remove deletes the entries of one batch, and returns what [claim.Release] would for each.
func (s *Store) remove(ctx context.Context, r *request, claims []*claim, swap *driver.Swap) []error {
	errs := make([]error, len(claims))
	var ops []clientv3.Op
	for _, c := range filter(claims, (*claim).mayHaveEntry) {
		op, err := c.deletion(ctx, r.deadline)
		if err != nil {
			return slices.Repeat([]error{err}, len(claims))
		}
		c.removals++
		ops = append(ops, op)
	}
	replies, err := s.doWithSwap(ctx, r, ops, swap, nil)
	switch {
	case err != nil:
		return slices.Repeat([]error{err}, len(claims))
	case replies == nil && swap != nil && swap.Done(): // an earlier try made the swap
		return s.remove(ctx, new(request), claims, nil)
	case replies == nil && swap != nil:
		return errs
	}
	for i, c := range claims {
		if c.mayHaveEntry() {
			// Of a request that was sent twice, the other copy may have deleted the entry.
			if c.granted && !wasThere(replies[0]) && !r.resent() {
				errs[i] = driver.ErrLost
			}
			replies = replies[1:]
		}
		if c.name != "" && !c.inDoubt && c.removals <= 1 && !r.resent() {
			name := c.name
			names.Put(&name)
		}
		c.name, c.removals, c.inDoubt, c.granted = "", 0, false, false
	}
	return errs
}

func (c *claim) mayHaveEntry() bool { return c.name != "" && (c.created != 0 || c.inDoubt) }

// deletion returns the operation that removes c's entry.
func (c *claim) deletion(ctx context.Context, deadline time.Time) (clientv3.Op, error) {
	if !c.inDoubt {
		return clientv3.OpDelete(c.path), nil
	}
	// A late request fails once its lease has ended, and the mark lasts until then.
	length := max(c.req.Lease, waiterLease) + leaseMargin
	lease, _, err := c.store.lease(ctx, deadline, kindFor(length, leaseMargin), length)
	ops := []clientv3.Op{clientv3.OpDelete(c.path), clientv3.OpPut(c.withdrawalMark(), "", clientv3.WithLease(lease))}
	return clientv3.OpTxn([]clientv3.Cmp{createdAt(c.path, c.created)}, ops, ops), err
}

// wasThere reports whether a deletion found the entry that its claim knows.
func wasThere(reply clientv3.OpResponse) bool {
	if txn := reply.Txn(); txn != nil {
		return txn.Succeeded
	}
	return reply.Del().Deleted > 0
}

// inBatches calls do for each batch of n items, side by side.
func inBatches(n int, do func(start, end int)) {
	parallel.For((n+batchSize-1)/batchSize, func(i int) { do(i*batchSize, min((i+1)*batchSize, n)) })
}
