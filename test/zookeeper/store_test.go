package zookeeper_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/zkstore"
	"github.com/lockgen/lockgen/test/testserver"
)

func TestFreeKeyCostsTwoRequests(t *testing.T) {
	s := newSite(t)
	store, wire := s.tapped()
	wire.take()
	s.release(s.hold(store, "order:1"))
	if got, want := wire.take(), []int{opMulti, opMulti}; !slices.Equal(got, want) {
		t.Errorf("requests %v, want %v", got, want)
	}
	s.wantEmpty()
}

func TestNodesAreCuratorsAndTokensTheirCzxids(t *testing.T) {
	s := newSite(t)
	store := s.store()
	wantHolder := func(claim driver.Claim, sequence string) {
		t.Helper()
		token, name := s.acquire(claim).Token, s.children("order:1")[0]
		if !regexp.MustCompile(`^_c_[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}-lock-` + sequence + `$`).MatchString(name) {
			t.Errorf("the node is called %s", name)
		}
		_, stat, err := s.raw.Get(s.root + "/order:1/" + name)
		must(t, err)
		if stat.Czxid != token || stat.EphemeralOwner == 0 {
			t.Errorf("token %d for the node %+v", token, stat)
		}
	}
	first := s.hold(store, "order:1")
	wantHolder(first, "0000000000")
	second, granted := s.enqueue(store, "order:1", driver.Write)
	s.release(first)
	must(t, <-granted)
	wantHolder(second, "0000000001")
	s.release(second)
	s.wantEmpty()
}

func TestWritersExcludeEveryoneAndTokensRise(t *testing.T) {
	s := newSite(t)
	var writers, readers, lastToken atomic.Int64
	write := func(ctx context.Context) error {
		defer writers.Add(-1)
		token, _ := lock.FencingToken(ctx)
		if writers.Add(1) > 1 || readers.Load() > 0 || lastToken.Swap(token) >= token {
			return errors.New("a writer was not alone, or its token did not rise")
		}
		time.Sleep(time.Millisecond)
		return nil
	}
	read := func(context.Context) error {
		defer readers.Add(-1)
		readers.Add(1)
		time.Sleep(time.Millisecond)
		if writers.Load() > 0 {
			return errors.New("a reader met a writer")
		}
		return nil
	}
	var all sync.WaitGroup
	for process := range 4 {
		locks := lock.NewManager(s.store())
		defer locks.Close()
		all.Go(func() {
			for i := range 40 {
				body, options := write, []lock.CallOption{lock.Wait(long)}
				if (i+process)%3 == 0 {
					body, options = read, append(options, lock.Shared())
				}
				if err := locks.Do(t.Context(), "k", body, options...); err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
	s.awaitEmpty()
}

func TestEveryByteMakesAKeyOfItsOwn(t *testing.T) {
	s := newSite(t)
	store := s.store()
	keys := []string{"..", "...", "a/b", "a%2Fb", "%client-", "订单", "😀", "\ud7ff", "\ue000", "\uf8ff", "\uf900", "\uffef",
		"\ufffd", "\uffff", "\u0085", "\u00a0", "\xed\xa0\x80", strings.Repeat("\x00", driver.MaxKeyLen)}
	for b := range 256 {
		keys = append(keys, string([]byte{byte(b)}))
	}
	for _, key := range keys {
		s.hold(store, key)
	}
	var listed []string
	for lock, err := range store.AllLocks(t.Context()) {
		must(t, err)
		listed = append(listed, lock.Key)
	}
	slices.Sort(keys)
	slices.Sort(listed)
	if !slices.Equal(listed, keys) {
		t.Errorf("listed %q, want %q", listed, keys)
	}
}

func TestTermFollowsTheNegotiatedTimeout(t *testing.T) {
	s := newSite(t)
	store := s.store(zkstore.WithSessionTimeout(time.Hour)) // the server grants two minutes
	claim := s.hold(store, "k")
	for lease, want := range map[time.Duration]time.Duration{time.Hour: 80 * time.Second, long: long} {
		before := time.Now()
		term, err := s.renew(store, claim, lease)
		must(t, err)
		if term.Length != want || term.Start.Before(before) || term.Start.After(time.Now()) {
			t.Errorf("lease %v: term %+v, want %v from %v", lease, term, want, before)
		}
	}
}

func TestUnrenewedLeaseEndsWithItsTerm(t *testing.T) {
	s := newSite(t)
	store := s.store()
	overrun := s.hold(store, "k")
	next, granted := s.enqueue(s.store(), "k", driver.Write)
	term, err := s.renew(store, overrun, 500*time.Millisecond)
	must(t, err)
	must(t, <-granted)
	if early := time.Until(term.End()); early > 0 {
		t.Errorf("the key was free %v early", early)
	}
	_, err = s.renew(store, overrun, long)
	wantErr(t, err, driver.ErrLost)
	wantErr(t, overrun.Release(t.Context()), driver.ErrLost)
	s.release(next)
	s.awaitEmpty()
}

func TestRenewalsAreBatchedAndSingleOutTheLost(t *testing.T) {
	s := newSite(t)
	store, wire := s.tapped()
	renewals := make([]driver.Renewal, 250)
	key := func(i int) string { return fmt.Sprint("k", i) }
	for i := range renewals {
		renewals[i] = driver.Renewal{Claim: s.hold(store, key(i)), Lease: long}
	}
	wire.take()
	store.Renew(t.Context(), renewals)
	if got := wire.take(); len(got) != 2 {
		t.Errorf("%d renewals took %d requests, want 2", len(renewals), len(got))
	}

	deleted := []int{0, 7, 8, 249}
	for _, i := range deleted {
		must(t, s.raw.Delete(s.root+"/"+key(i)+"/"+s.children(key(i))[0], -1))
	}
	store.Renew(t.Context(), renewals)
	for i, r := range renewals {
		if slices.Contains(deleted, i) {
			wantErr(t, r.Err, driver.ErrLost)
		} else if r.Err != nil || r.Term.Length == 0 {
			t.Errorf("renewal %d: %+v", i, r)
		}
	}
}

func TestReleaseOfADeletedNodeIsALoss(t *testing.T) {
	s := newSite(t)
	claim := s.hold(s.store(), "k")
	must(t, s.raw.Delete(s.root+"/k/"+s.children("k")[0], -1))
	wantErr(t, claim.Release(t.Context()), driver.ErrLost)
	s.wantEmpty()
}

func TestOtherPeoplesNodesAreLeftAlone(t *testing.T) {
	s := newSite(t)
	store := s.store()
	s.create("", "", zk.FlagPersistent)
	s.create("/settings", "precious", zk.FlagPersistent)
	s.create("/tree", "", zk.FlagPersistent)
	s.create("/tree/leaf", "", zk.FlagPersistent)
	s.create("/member", "", zk.FlagEphemeral)

	must(t, s.try(store, "settings", driver.Write))
	if data, _, err := s.raw.Get(s.root + "/settings"); err != nil || string(data) != "precious" {
		t.Errorf("the node with data now has %q, %v", data, err)
	}
	wantRefusal(t, s.try(store, "tree", driver.Write), `"leaf"`)
	if got := s.children("tree"); !slices.Equal(got, []string{"leaf"}) {
		t.Errorf("the children are now %q", got)
	}
	wantRefusal(t, s.try(store, "member", driver.Write), "ephemeral")
}

func TestRoots(t *testing.T) {
	s := newSite(t)
	s.hold(s.store(zkstore.WithRoot(s.root+"/a/b/")), "k")
	if got := s.children("a/b/k"); len(got) != 1 {
		t.Errorf("under a deep root: %q", got)
	}
	top := s.root[1:] + "-top"
	s.hold(s.store(zkstore.WithRoot("/")), top)
	if got, _, err := s.raw.Children("/" + top); err != nil || len(got) != 1 {
		t.Errorf("under the top: %q, %v", got, err)
	}
}

func TestDigestKeepsOthersOutAndSurvivesReconnection(t *testing.T) {
	s := newSite(t)
	store, wire := s.tapped(zkstore.WithDigest("orders", "right"))
	wantRefusal(t, s.try(s.store(), "k", driver.Write), "WithDigest")
	wantRefusal(t, s.try(s.store(zkstore.WithDigest("orders", "wrong")), "k", driver.Write), "WithDigest")
	wire.cut()
	wire.restore()
	must(t, s.try(store, "k", driver.Write))
}

func TestAtLeastAndRecordsAreNotOffered(t *testing.T) {
	s := newSite(t)
	locks := lock.NewManager(s.store())
	defer locks.Close()
	err := locks.Do(t.Context(), "k", func(context.Context) error { return errors.New("the body ran") }, lock.AtLeast(time.Second))
	wantErr(t, err, lock.ErrRefused)
	if _, ok := driver.Store(s.store()).(driver.Records); ok {
		t.Error("the store claims to keep records")
	}
}

func TestCloseFreesNoKeyUnderItsHolder(t *testing.T) {
	s := newSite(t)
	store, other := s.store(), s.store()
	holder := s.hold(store, "k")
	waiter, waited := s.enqueue(store, "k", driver.Write)
	must(t, store.Close())
	wantRefusal(t, <-waited, "closed")
	s.release(waiter)
	wantRefusal(t, s.try(store, "another", driver.Write), "closed")

	_, err := s.renew(store, holder, long)
	must(t, err)
	wantErr(t, s.try(other, "k", driver.Write), driver.ErrBusy)
	s.release(holder)
	must(t, other.Close())
	if left, _, err := s.raw.Children(s.root); err != nil || len(left) > 0 {
		t.Errorf("the sessions left %q, %v", left, err)
	}
}

func TestDeadServerIsNamedInTheError(t *testing.T) {
	t.Parallel()
	addr := fmt.Sprint("127.0.0.1:", testserver.FreePort(t))
	store, err := zkstore.Connect([]string{addr})
	must(t, err)
	defer store.Close()
	locks := lock.NewManager(store)
	defer locks.Close()
	err = locks.Do(t.Context(), "k", func(context.Context) error { return nil }, lock.Wait(2*time.Second))
	if !errors.Is(err, lock.ErrUnavailable) || !strings.Contains(err.Error(), addr) {
		t.Errorf("got %v, want unavailable at %s", err, addr)
	}
}

func TestConnectNamesABadArgument(t *testing.T) {
	t.Parallel()
	good := []string{fmt.Sprint("127.0.0.1:", testserver.FreePort(t))}
	for _, c := range []struct {
		addrs  []string
		option zkstore.Option
		want   string
	}{
		{nil, zkstore.WithRoot("/a"), "no server address"},
		{[]string{""}, zkstore.WithRoot("/a"), `address ""`},
		{[]string{good[0] + "," + good[0]}, zkstore.WithRoot("/a"), "one by one"},
		{[]string{good[0] + "/app"}, zkstore.WithRoot("/a"), "WithRoot"},
		{good, zkstore.WithRoot(""), `root ""`},
		{good, zkstore.WithRoot("locks"), `root "locks"`},
		{good, zkstore.WithRoot("//"), `root "//"`},
		{good, zkstore.WithRoot("/a/../b"), `root "/a/../b"`},
		{good, zkstore.WithRoot("/a\n"), `root "/a\n"`},
		{good, zkstore.WithRoot(strings.Repeat("/a", 600)), "1200 bytes"},
		{good, zkstore.WithSessionTimeout(30), "30ns"},
		{good, zkstore.WithDialer(nil), "dialer"},
	} {
		if _, err := zkstore.Connect(c.addrs, c.option); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want an error with %s", err, c.want)
		}
	}
}
