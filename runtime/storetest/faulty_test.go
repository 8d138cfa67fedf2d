//go:build go1.26

package storetest_test

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/memstore"
	"github.com/lockgen/lockgen/runtime/storetest"
)

// A bug is a way to spoil memstore, and the complaint that it must draw.
type bug struct {
	caughtBy, complaint string

	request func(*driver.Request)
	grant   func(*driver.Grant)
	release func(error) error
	renewal func(*driver.Renewal)
}

var bugs = map[string]bug{
	"writers share": {
		caughtBy: "ContendersExcludeEachOther", complaint: "began during a",
		request: func(r *driver.Request) { r.Mode = driver.Read },
	},
	"tokens repeat": {
		caughtBy: "ContendersExcludeEachOther", complaint: "the token of",
		grant: func(g *driver.Grant) { g.Token = 1 },
	},
	"spare tokens are not reserved": {
		caughtBy: "TokensAreReserved", complaint: "were given out",
		request: func(r *driver.Request) { r.ReservedTokens = 0 },
		grant:   func(g *driver.Grant) { g.ReservedTokens = 16 },
	},
	"keys ignore case": {
		caughtBy: "SimilarKeysAreSeparate", complaint: `taking "A"`,
		request: func(r *driver.Request) { r.Key = strings.ToLower(r.Key) },
	},
	"a term outlasts its lease": {
		caughtBy: "TermStartsBeforeTheRequest", complaint: "was given away",
		grant: func(g *driver.Grant) { g.Start = g.Start.Add(g.Length) },
	},
	"a renewal hides a loss": {
		caughtBy: "LostClaimStaysLost", complaint: "renewing a deleted key",
		renewal: func(r *driver.Renewal) { r.Err = nil },
	},
	"a release hides a loss": {
		caughtBy: "LostClaimStaysLost", complaint: "releasing a deleted key",
		release: func(error) error { return nil },
	},
	"a goroutine for each key": {
		caughtBy: "ManyHeldKeys", complaint: "held keys take",
		grant: func(*driver.Grant) { go func() { select {} }() },
	},
}

type faultyStore struct {
	*memstore.Store
	bug
}

type faultyClaim struct {
	driver.Claim
	bug
}

func (s faultyStore) Claim(req driver.Request) driver.Claim {
	if s.request != nil {
		s.request(&req)
	}
	return faultyClaim{s.Store.Claim(req), s.bug}
}

func (s faultyStore) Renew(ctx context.Context, renewals []driver.Renewal) {
	for i := range renewals {
		r := renewals[i : i+1]
		outer := r[0].Claim
		r[0].Claim = outer.(faultyClaim).Claim
		s.Store.Renew(ctx, r)
		if r[0].Claim = outer; s.renewal != nil {
			s.renewal(&r[0])
		}
	}
}

func (c faultyClaim) Acquire(ctx context.Context) (driver.Grant, error) {
	grant, err := c.Claim.Acquire(ctx)
	if c.grant != nil {
		c.grant(&grant)
	}
	return grant, err
}

func (c faultyClaim) Release(ctx context.Context) error {
	err := c.Claim.Release(ctx)
	if c.release != nil {
		return c.release(err)
	}
	return err
}

// The suite must fail, so each bug runs in a child process.
func TestSuiteCatchesBugs(t *testing.T) {
	if b, ok := bugs[os.Getenv("STORETEST_BUG")]; ok {
		storetest.Run(t, storetest.Harness{InProcess: true, NewBackend: func(*testing.T) storetest.Backend {
			store := faultyStore{memstore.New(), b}
			return storetest.Backend{Open: func(*testing.T, storetest.Client) driver.Store { return store }}
		}})
		return
	}
	for name, b := range bugs {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			child := exec.Command(os.Args[0], "-test.run=TestSuiteCatchesBugs/"+b.caughtBy)
			child.Env = append(os.Environ(), "STORETEST_BUG="+name)
			if out, err := child.CombinedOutput(); err == nil || !strings.Contains(string(out), b.complaint) {
				t.Errorf("%s does not complain of %q:\n%s", b.caughtBy, b.complaint, out)
			}
		})
	}
}

func TestOrderIsCheckedWithoutAnInspector(t *testing.T) {
	if os.Getenv("STORETEST_CHILD") != "" {
		storetest.Run(t, storetest.Harness{InProcess: true, NewBackend: func(*testing.T) storetest.Backend {
			store := struct{ driver.Store }{memstore.New()}
			return storetest.Backend{
				Open:      func(*testing.T, storetest.Client) driver.Store { return store },
				Leftovers: func(context.Context) ([]string, error) { return nil, nil },
			}
		}})
		return
	}
	t.Parallel()
	child := exec.Command(os.Args[0], "-test.v", "-test.run="+t.Name()+"/(InOrder|HoldsBack|LeavesTheQueue)")
	child.Env = append(os.Environ(), "STORETEST_CHILD=1")
	if out, err := child.CombinedOutput(); err != nil || strings.Count(string(out), "    --- PASS") != 4 {
		t.Errorf("want four cases to pass:\n%s", out)
	}
}
