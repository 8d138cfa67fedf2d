package zookeeper_test

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/zkstore"
	"github.com/lockgen/lockgen/test/testserver"
)

// long is a time that only a failing test waits out.
const long = time.Minute

var sharedServer = testserver.Share(func(tb testing.TB) *testserver.ZooKeeper {
	return testserver.StartZooKeeper(tb)
})

// A site is one test's own root, and a plain client to look at it.
type site struct {
	testing.TB
	addrs []string
	root  string
	raw   *zk.Conn
}

func newSite(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	return siteAt(t, sharedServer(t).Addr)
}

func siteAt(tb testing.TB, addrs ...string) *site {
	tb.Helper()
	raw, _, err := zk.Connect(addrs, long, zk.WithLogger(log.New(io.Discard, "", 0)))
	must(tb, err)
	tb.Cleanup(raw.Close)
	return &site{TB: tb, addrs: addrs, root: "/" + rand.Text(), raw: raw}
}

// store stands for a process of its own. It has a session by the time it is returned.
func (s *site) store(options ...zkstore.Option) *zkstore.Store {
	s.Helper()
	store, err := zkstore.Connect(s.addrs, append([]zkstore.Option{zkstore.WithRoot(s.root)}, options...)...)
	must(s, err)
	s.Cleanup(func() { must(s, store.Close()) })
	eventually(s, "the store has a session", func() bool {
		_, err := store.Lock(s.Context(), "any")
		return err == nil
	})
	return store
}

// tapped returns a store whose traffic the test controls.
func (s *site) tapped(options ...zkstore.Option) (*zkstore.Store, *tap) {
	s.Helper()
	wire := new(tap)
	store := s.store(append(options, zkstore.WithDialer(wire.dial))...)
	s.release(s.hold(store, "warm-up")) // creates the root and the marker
	return store, wire
}

// request asks for one of two permits if the mode is Permit.
func request(key string, mode driver.Mode, wait time.Duration) driver.Request {
	return driver.Request{Key: key, Name: "Test", Mode: mode, Permits: 2, Lease: long, Deadline: time.Now().Add(wait)}
}

// claim returns a claim that is released at the latest when the test ends.
func (s *site) claim(store driver.Store, r driver.Request) driver.Claim {
	claim := store.Claim(r)
	s.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = claim.Release(ctx) // the test has looked at the result if it cares
	})
	return claim
}

func (s *site) hold(store *zkstore.Store, key string) driver.Claim {
	s.Helper()
	claim := s.claim(store, request(key, driver.Write, long))
	s.acquire(claim)
	return claim
}

// acquire and release try again after a failure, as the manager does.
func (s *site) acquire(claim driver.Claim) (grant driver.Grant) {
	s.Helper()
	must(s, retry(func() (err error) {
		grant, err = claim.Acquire(s.Context())
		return err
	}))
	return grant
}

func (s *site) release(claim driver.Claim) {
	s.Helper()
	must(s, retry(func() error { return claim.Release(s.Context()) }))
}

func retry(try func() error) (err error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	return driver.Retry(ctx, time.Time{}, long, func() error {
		if err = try(); errors.Is(err, context.Canceled) {
			cancel()
		}
		return err
	})
}

// enqueue starts a claim and returns once its node is in the queue.
func (s *site) enqueue(store *zkstore.Store, key string, mode driver.Mode) (driver.Claim, <-chan error) {
	s.Helper()
	before := len(s.children(key))
	claim, result := s.claim(store, request(key, mode, long)), make(chan error, 1)
	returned := make(chan struct{})
	s.Cleanup(func() { <-returned })
	go func() {
		defer close(returned)
		result <- retry(func() error {
			_, err := claim.Acquire(s.Context())
			return err
		})
	}()
	eventually(s, "the claim is queued", func() bool { return len(s.children(key)) > before })
	return claim, result
}

// try reports the outcome of one attempt at key, which it does not keep.
func (s *site) try(store *zkstore.Store, key string, mode driver.Mode) error {
	s.Helper()
	claim := store.Claim(request(key, mode, 0))
	defer s.release(claim)
	return retry(func() error {
		_, err := claim.Acquire(s.Context())
		return err
	})
}

func (s *site) renew(store *zkstore.Store, claim driver.Claim, lease time.Duration) (driver.Term, error) {
	renewals := []driver.Renewal{{Claim: claim, Lease: lease}}
	err := retry(func() error {
		store.Renew(s.Context(), renewals)
		return renewals[0].Err
	})
	return renewals[0].Term, err
}

// children lists the nodes under a key, or under the root for "", but for the stores' markers.
func (s *site) children(key string) (names []string) {
	s.Helper()
	path := strings.TrimSuffix(s.root+"/"+key, "/")
	eventually(s, "the server lists "+path, func() bool {
		_, err := s.raw.Sync(path)
		if err == nil {
			names, _, err = s.raw.Children(path)
		}
		return err == nil || errors.Is(err, zk.ErrNoNode)
	})
	return slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, "%client-") })
}

func (s *site) create(path, data string, flags int32) {
	s.Helper()
	_, err := s.raw.Create(s.root+path, []byte(data), flags, zk.WorldACL(zk.PermAll))
	must(s, err)
}

func (s *site) wantEmpty() {
	s.Helper()
	if left := s.children(""); len(left) > 0 {
		s.Errorf("left behind: %q", left)
	}
}

func (s *site) awaitEmpty() {
	s.Helper()
	eventually(s, "nothing is left", func() bool { return len(s.children("")) == 0 })
}

func eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(long); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting until %s", what)
		}
	}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func wantErr(tb testing.TB, got, want error) {
	tb.Helper()
	if !errors.Is(got, want) {
		tb.Fatalf("got %v, want %v", got, want)
	}
}

func wantRefusal(tb testing.TB, err error, mention string) {
	tb.Helper()
	if !errors.Is(err, driver.ErrRefused) || !strings.Contains(err.Error(), mention) {
		tb.Fatalf("got %v, want a refusal that mentions %s", err, mention)
	}
}
