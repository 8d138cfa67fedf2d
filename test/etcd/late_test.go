package etcd_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/etcdstore"
	"github.com/lockgen/lockgen/runtime/lock"
)

// Requests that go to different members can overtake each other by any time.

var errDelayed = errors.New("the request is still on its way")

// A delayer fails one request of its store, and can deliver it later.
type delayer struct {
	*etcdstore.Store
	skip    atomic.Int32 // counts down to the request to delay
	deliver func()
}

func (s *site) delayer() *delayer {
	d := new(delayer)
	d.Store = s.store(grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		if (strings.HasSuffix(method, "/Txn") || strings.HasSuffix(method, "/DeleteRange")) && d.skip.Add(-1) == 0 {
			d.deliver = func() { must(s.tb, s.raw.ActiveConnection().Invoke(s.tb.Context(), method, req, reply)) }
			return errDelayed
		}
		return invoke(ctx, method, req, reply, conn, opts...)
	}))
	return d
}

func (d *delayer) delay(nth int32) { d.skip.Store(nth) }

func acquire(t *testing.T, store driver.Store, req driver.Request) driver.Claim {
	t.Helper()
	claim := store.Claim(req)
	_, err := claim.Acquire(t.Context())
	must(t, err)
	return claim
}

func renew(t *testing.T, store driver.Store, claim driver.Claim, lease time.Duration) error {
	renewals := []driver.Renewal{{Claim: claim, Lease: lease}}
	store.Renew(t.Context(), renewals)
	return renewals[0].Err
}

func wantLeaseAbove(t *testing.T, store driver.Inspector, least time.Duration) {
	t.Helper()
	state, err := store.Lock(t.Context(), key)
	must(t, err)
	if len(state.Holders) != 1 || state.Holders[0].LeaseLeft <= least {
		t.Fatalf("the holders are %+v, want one with more than %v left", state.Holders, least)
	}
}

var forAMinute = driver.Request{Key: key, Lease: time.Minute}

func TestLateRequestOfAWithdrawnClaimTakesNothing(t *testing.T) {
	t.Parallel()
	for _, retried := range []bool{false, true} {
		s := newSite(t)
		d := s.delayer()
		claim := d.Claim(forAMinute)
		d.delay(1)
		_, err := claim.Acquire(t.Context())
		want(t, err, errDelayed, "")
		if retried {
			_, err = claim.Acquire(t.Context())
			must(t, err)
		}
		must(t, claim.Release(t.Context()))
		d.deliver()
		s.awaitEntries(0)
	}
}

func TestLateRenewalShortensNoLease(t *testing.T) {
	t.Parallel()
	d := newSite(t).delayer()
	claim := acquire(t, d, forAMinute)
	d.delay(1)
	want(t, renew(t, d, claim, 30*time.Second), errDelayed, "")
	must(t, renew(t, d, claim, time.Hour))
	d.deliver()
	wantLeaseAbove(t, d, time.Minute)
}

func TestRenewalFollowsOneWhoseReplyWasLost(t *testing.T) {
	t.Parallel()
	d := newSite(t).delayer()
	claim := acquire(t, d, forAMinute)
	d.delay(1)
	want(t, renew(t, d, claim, 30*time.Second), errDelayed, "")
	d.deliver()
	must(t, renew(t, d, claim, time.Hour))
	wantLeaseAbove(t, d, time.Minute)
}

func TestLateReleaseSparesTheNextHolder(t *testing.T) {
	t.Parallel()
	d := newSite(t).delayer()
	for range 10 { // a name that was free again would mostly go to the next holder
		claim := acquire(t, d, forAMinute)
		d.delay(1)
		want(t, claim.Release(t.Context()), errDelayed, "")
		must(t, claim.Release(t.Context()))
		next := acquire(t, d, forAMinute)
		d.deliver()
		must(t, next.Release(t.Context()))
	}
}

func TestLateWithdrawalSparesTheGrantOfARetry(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	d, first := s.delayer(), hold(t, manager(t, s.store()), key)
	claim := d.Claim(driver.Request{Key: key, Mode: driver.Read, Lease: time.Minute, Deadline: time.Now()})
	d.delay(2)
	eventually(t, func() error { // a busy machine may miss so short a deadline
		if _, err := claim.Acquire(t.Context()); !errors.Is(err, errDelayed) {
			return errors.Join(errors.New("no request was delayed"), err)
		}
		return nil
	})
	must(t, first.Unlock())
	eventually(t, func() error { _, err := claim.Acquire(t.Context()); return err })
	d.deliver()
	want(t, manager(t, s.store()).Do(t.Context(), key, nothing, lock.Wait(time.Second)), lock.ErrBusy, "")
}
