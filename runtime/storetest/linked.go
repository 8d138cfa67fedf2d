//go:build go1.26

package storetest

import (
	"context"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/storetest/faultnet"
)

// A linkedStore gives a store without a network the faults of one.
type linkedStore struct {
	driver.Store
	link *faultnet.Link
}

type linkedClaim struct {
	driver.Claim
	link *faultnet.Link
	req  driver.Request
}

func (s linkedStore) Claim(req driver.Request) driver.Claim {
	return &linkedClaim{s.Store.Claim(req), s.link, req}
}

func (s linkedStore) Renew(ctx context.Context, renewals []driver.Renewal) {
	inner := make([]driver.Renewal, len(renewals))
	for i, r := range renewals {
		inner[i] = driver.Renewal{Claim: r.Claim.(*linkedClaim).Claim, Lease: r.Lease}
	}
	err := s.link.Send(ctx)
	if err == nil {
		s.Store.Renew(ctx, inner)
		err = s.link.Receive(ctx)
	}
	for i := range renewals {
		if renewals[i].Err = err; err == nil {
			renewals[i].Term, renewals[i].Err = inner[i].Term, inner[i].Err
		}
	}
}

func (c *linkedClaim) Acquire(ctx context.Context) (driver.Grant, error) {
	if err := c.patiently(ctx, c.link.Send); err != nil {
		return driver.Grant{}, err
	}
	grant, answer := c.Claim.Acquire(ctx)
	if err := c.patiently(ctx, c.link.Receive); err != nil {
		return driver.Grant{}, err
	}
	return grant, answer
}

func (c *linkedClaim) patiently(ctx context.Context, cross func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, c.req.Patience(time.Now()))
	defer cancel()
	return cross(ctx)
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
