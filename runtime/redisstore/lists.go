package redisstore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// AcquireAll implements [driver.Batcher].
func (s *Store) AcquireAll(ctx context.Context, claims []driver.Claim, swap *driver.Swap) ([]driver.Grant, error) {
	r := s.runner()
	defer r.recycle()
	ops := r.newOps(len(claims), func(i int) request { return claims[i].(*claim).acquisition() })
	err := r.runWithSwap(ctx, claims[0].(*claim).deadline, ops, swap)
	if err == nil && swap != nil && r.inDoubt && !swap.Done() {
		err = errors.New("redisstore: a reply was lost") // so the caller frees what that request took
	}
	grants, failure := make([]driver.Grant, len(claims)), err
	for i, o := range ops {
		grant, err := claims[i].(*claim).acquired(r, o, cmp.Or(err, o.failure))
		grants[i] = grant
		if !errors.Is(err, driver.ErrBusy) {
			failure = cmp.Or(failure, err)
		}
	}
	return grants, failure
}

// ReleaseAll implements [driver.Batcher].
func (s *Store) ReleaseAll(ctx context.Context, claims []driver.Claim, swap *driver.Swap) []error {
	errs := make([]error, len(claims))
	if swap == nil && !slices.ContainsFunc(claims, func(c driver.Claim) bool { return c.(*claim).reached }) {
		return errs
	}
	r := s.runner()
	defer r.recycle()
	ops := r.newOps(len(claims), func(i int) request { return claims[i].(*claim).release() })
	err := r.runWithSwap(ctx, time.Time{}, ops, swap)
	if err == nil && swap != nil && !swap.Done() {
		return errs
	}
	for i, o := range ops {
		errs[i] = claims[i].(*claim).released(r, o, cmp.Or(err, o.failure))
	}
	return errs
}

// runWithSwap runs ops, and with a swap does so in the swap's own script call. On
// a cluster they must then all be in one slot. After an error no op may be read.
func (r *runner) runWithSwap(ctx context.Context, deadline time.Time, ops []*op, swap *driver.Swap) error {
	if swap == nil {
		r.run(ctx, deadline, ops)
		return nil
	}
	record := r.newRecordRequest(swap)
	record.locks = append(record.locks, ops...)
	slices.SortStableFunc(record.locks, func(x, y *op) int { return int(x.verb) - int(y.verb) })
	if len(ops) > maxBatch || r.store.cluster != nil && slices.ContainsFunc(ops, func(o *op) bool { return o.names.slot != record.names.slot }) {
		return errors.ErrUnsupported
	}
	o := r.runOne(ctx, deadline, request{verb: swapRecord, names: &record.names, record: record})
	swap.Sent, swap.Answered = swap.Sent || r.reached, o.failure == nil
	if swap.Answered {
		swap.Current = record.current
	}
	return o.failure
}
