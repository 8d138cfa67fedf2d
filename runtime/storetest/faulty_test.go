//go:build go1.26

package storetest_test

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/memstore"
	"github.com/lockgen/lockgen/runtime/storetest"
)

// A bug is a way to break memstore, and the complaint that the suite must make.
type bug struct {
	caughtBy, complaint string

	request func(*driver.Request)
	grant   func(*driver.Grant)
	release func(error) error
	renewal func(*driver.Renewal)
}

var bugs = map[string]bug{
	"writers share": {
		caughtBy: "ContendersExcludeEachOther", complaint: "safety violation: a ",
		request: func(r *driver.Request) { r.Mode = driver.Read },
	},
	"tokens repeat": {
		caughtBy: "ContendersExcludeEachOther", complaint: "the token of",
		grant: func(g *driver.Grant) { g.Token = 1 },
	},
	"tokens are not reserved": {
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
		r[0].Claim = outer
		if s.renewal != nil {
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
		storetest.Run(t, storetest.Harness{InProcess: true, FakeClock: true, NewBackend: func(*testing.T) storetest.Backend {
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

// An unfairStore has each waiter join the queue later than the one after it.
type unfairStore struct {
	driver.Store
	waiters *atomic.Int64
}

type lateClaim struct {
	driver.Claim
	delay time.Duration
}

func (s unfairStore) Claim(req driver.Request) driver.Claim {
	claim := lateClaim{Claim: s.Store.Claim(req)}
	if time.Until(req.Deadline) > 20*time.Second { // only the suite's waiters wait so long
		claim.delay = 2*time.Second - time.Duration(s.waiters.Add(1))*600*time.Millisecond
	}
	return claim
}

func (s unfairStore) Renew(ctx context.Context, renewals []driver.Renewal) {
	for i := range renewals {
		renewals[i].Claim = renewals[i].Claim.(lateClaim).Claim
	}
	s.Store.Renew(ctx, renewals)
}

func (c lateClaim) Acquire(ctx context.Context) (driver.Grant, error) {
	time.Sleep(c.delay)
	return c.Claim.Acquire(ctx)
}

func TestStoreWithoutAnInspectorIsChecked(t *testing.T) {
	if kind := os.Getenv("STORETEST_STORE"); kind != "" {
		storetest.Run(t, storetest.Harness{InProcess: true, FakeClock: true, NewBackend: func(*testing.T) storetest.Backend {
			var store driver.Store = struct{ driver.Store }{memstore.New()}
			if kind == "unfair" {
				store = unfairStore{store, new(atomic.Int64)}
			}
			return storetest.Backend{
				Open:      func(*testing.T, storetest.Client) driver.Store { return store },
				Leftovers: func(context.Context) ([]string, error) { return nil, nil },
			}
		}})
		return
	}
	t.Parallel()
	run := func(kind, cases string) string {
		child := exec.Command(os.Args[0], "-test.v", "-test.run="+t.Name()+"/("+cases+")")
		child.Env = append(os.Environ(), "STORETEST_STORE="+kind)
		out, _ := child.CombinedOutput() // the output says which cases failed
		return string(out)
	}
	out := run("fair", "InOrder|HoldsBack|LeavesTheQueue|ReadersShare|PermitsAreCounted|ManyHeldKeys")
	if strings.Count(out, "    --- PASS") != 7 {
		t.Errorf("want seven cases to run to their end:\n%s", out)
	}
	out = run("fair", "InspectorDescribesLocks")
	if !strings.Contains(out, "    --- SKIP") {
		t.Errorf("want a case that needs an Inspector to be reported as skipped:\n%s", out)
	}
	out = run("unfair", "InOrder")
	if strings.Count(out, "    --- FAIL") != 2 {
		t.Errorf("want both cases to fail on a store that serves its waiters out of order:\n%s", out)
	}
}
