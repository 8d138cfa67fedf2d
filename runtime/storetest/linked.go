//go:build go1.26

package storetest

import (
	"cmp"
	"context"
	"errors"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/storetest/faultnet"
)

// A linkedStore gives a store without a network the faults of one.
type linkedStore struct {
	driver.Store
	link    *faultnet.Link
	monitor *driver.Monitor
}

func newLinkedStore(store driver.Store, link *faultnet.Link) linkedStore {
	return linkedStore{store, link, driver.NewMonitor(func(ctx context.Context) error {
		if err := errors.Join(link.Send(ctx), link.Receive(ctx)); err != nil {
			return driver.Down(err)
		}
		return nil
	})}
}

func (s linkedStore) Monitor(string) *driver.Monitor { return s.monitor }

type linkedClaim struct {
	driver.Claim
	link    *faultnet.Link
	req     driver.Request
	monitor *driver.Monitor
}

func (s linkedStore) Claim(req driver.Request) driver.Claim {
	return &linkedClaim{s.Store.Claim(req), s.link, req, s.monitor}
}

func (s linkedStore) Renew(ctx context.Context, renewals []driver.Renewal) {
	inner := make([]driver.Renewal, len(renewals))
	for i, r := range renewals {
		inner[i] = driver.Renewal{Claim: r.Claim.(*linkedClaim).Claim, Lease: r.Lease, Last: r.Last}
	}
	err := s.link.Send(ctx)
	if err == nil {
		s.Store.Renew(ctx, inner)
		err = s.link.Receive(ctx)
	}
	for i := range renewals {
		renewals[i].Err = err
		if err == nil {
			renewals[i].Term, renewals[i].Err = inner[i].Term, inner[i].Err
		}
	}
}

func (c *linkedClaim) Acquire(ctx context.Context) (driver.Grant, error) {
	if err := c.await(ctx, c.link.Send); err != nil {
		return driver.Grant{}, err
	}
	grant, answer := c.Claim.Acquire(ctx)
	if err := c.await(ctx, c.link.Receive); err != nil {
		return driver.Grant{}, err
	}
	return grant, answer
}

func (c *linkedClaim) await(ctx context.Context, cross func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	crossed := make(chan error, 1)
	go func() {
		err := cross(ctx)
		if err == nil {
			c.monitor.Answered() // as a real store does, or a burst would look like silence
		}
		crossed <- err
	}()
	failure, err := driver.Await(ctx, c.monitor, c.req.Deadline, c.monitor, crossed)
	return cmp.Or(err, failure)
}

func (c *linkedClaim) Release(ctx context.Context) error {
	if err := c.link.Send(ctx); err != nil {
		return err
	}
	answer := c.Claim.Release(ctx)
	if err := c.link.Receive(ctx); err != nil {
		return err
	}
	return answer
}
