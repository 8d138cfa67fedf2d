package etcd_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/namespace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/etcdstore"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/test/testserver"
)

func TestStoredFormat(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	store := s.store()
	token, _ := lock.FencingToken(hold(t, manager(t, store), "a/50%", lock.Name("Pay")).Context())
	record := driver.Record{Key: "pay/1", Name: "Pay", Fingerprint: []byte{1}, Result: []byte("a\nb"), Revision: driver.Revision{Attempt: "x", State: driver.Succeeded}}
	_, err := store.SwapRecord(t.Context(), driver.Revision{}, record, time.Hour)
	must(t, err)

	stored, err := s.raw.Get(t.Context(), s.prefix, clientv3.WithPrefix())
	must(t, err)
	var got strings.Builder
	for _, kv := range stored.Kvs {
		fmt.Fprintf(&got, "%s = %s\n", kv.Key[len(s.prefix):], kv.Value)
	}
	const format = `^%lockgen/records/pay/1 = lockgen/1 succeeded "x"
{"name":"Pay","fingerprint":"AQ==","updated":\d{13}}
a
b
a%2F50%25/[0-9a-f]{32} = {"lockgen":1,"mode":"write","name":"Pay","host":".*","pid":\d+,"since":\d{13}}
$`
	if !regexp.MustCompile(format).MatchString(got.String()) {
		t.Fatalf("etcd has\n%s", got.String())
	}
	if created := stored.Kvs[1].CreateRevision; token != 100*created {
		t.Errorf("the entry of revision %d has the token %d", created, token)
	}
}

func TestAnotherVersionIsNeverMisread(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	store := s.store()
	_, err := s.raw.Put(t.Context(), s.prefix+key+"/new", `{"lockgen":2,"mode":"read"}`, clientv3.WithLease(s.session().Lease()))
	must(t, err)
	want(t, manager(t, store).Do(t.Context(), key, nothing, lock.Shared(), lock.Wait(time.Second)), lock.ErrBusy, "")

	_, err = s.raw.Put(t.Context(), s.prefix+"%lockgen/records/pay", "lockgen/2 failed \"x\"\n{}\n")
	must(t, err)
	_, err = store.SwapRecord(t.Context(), driver.Revision{Attempt: "x", State: driver.Failed}, driver.Record{Key: "pay"}, 0)
	want(t, err, driver.ErrRefused, "upgrade lockgen")
}

func TestAFreeKeyTakesTwoRequests(t *testing.T) {
	t.Parallel()
	var requests atomic.Int64
	m := manager(t, newSite(t).store(grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		if !strings.HasSuffix(method, "/Range") { // a ping
			requests.Add(1)
		}
		return invoke(ctx, method, req, reply, conn, opts...)
	})))
	const calls = 30
	for _, opt := range []lock.CallOption{lock.Name("write"), lock.Shared(), lock.Permits(3), lock.AlsoKeys("a", "b")} {
		requests.Store(0)
		for range calls {
			must(t, m.Do(t.Context(), key, nothing, opt))
		}
		if n := requests.Load(); n > 2*calls+3 { // now and then, a lease
			t.Errorf("%d calls sent %d requests", calls, n)
		}
	}
}

func TestCompactionDuringAWait(t *testing.T) {
	t.Parallel()
	s := siteAt(t, testserver.StartEtcd(t).Addr)
	store, link := s.linkedStore()
	first, second := hold(t, manager(t, s.store()), key), manager(t, s.store())
	done := waitFor(t, manager(t, store), key)
	s.awaitEntries(2)
	wantWaiting(t, done)

	// The waiter's watch can neither see the release nor resume before it.
	link.StallReplies()
	must(t, first.Unlock())
	must(t, second.Do(t.Context(), "another key", nothing))
	now, err := s.raw.Get(t.Context(), "any")
	must(t, err)
	_, err = s.raw.Compact(t.Context(), now.Header.Revision, clientv3.WithCompactPhysical())
	must(t, err)
	link.Cut()
	link.Heal()
	must(t, <-done)
}

func TestRevokedLeases(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	m := manager(t, s.store())
	revoke := func(opts []clientv3.OpOption) {
		reply, err := s.raw.Get(t.Context(), s.prefix+key+"/", opts...)
		must(t, err)
		_, err = s.raw.Revoke(t.Context(), clientv3.LeaseID(reply.Kvs[0].Lease))
		must(t, err)
	}
	first := hold(t, m, key)
	done := waitFor(t, manager(t, s.store()), key)
	s.awaitEntries(2)
	revoke(clientv3.WithLastCreate())
	s.awaitEntries(2) // the waiter has queued again
	wantWaiting(t, done)

	revoke(clientv3.WithFirstCreate())
	must(t, <-done)
	want(t, first.Unlock(), lock.ErrLost, "")
	must(t, m.Do(t.Context(), key, nothing))
}

func TestWaiterKeepsItsPlaceWithoutWriting(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	first := hold(t, manager(t, s.store()), key)
	done := waitFor(t, manager(t, s.store()), key)
	s.awaitEntries(2)
	written := func() int64 {
		reply, err := s.raw.Get(t.Context(), s.prefix+key+"/", clientv3.WithLastCreate()...)
		must(t, err)
		return reply.Kvs[0].ModRevision
	}
	before := written()
	time.Sleep(4 * time.Second) // longer than a waiter's lease
	if after := written(); after != before {
		t.Errorf("the waiter's entry went from revision %d to %d", before, after)
	}
	must(t, first.Unlock())
	must(t, <-done)
}

func TestAFullServerStillFreesKeys(t *testing.T) {
	t.Parallel()
	s := siteAt(t, testserver.StartEtcd(t, smallQuota).Addr)
	h := hold(t, manager(t, s.store()), key)
	fill(t, s.raw)
	must(t, h.Unlock())
	s.awaitEntries(0)
}

func TestALoginOverTLSInANamespace(t *testing.T) {
	t.Parallel()
	server := serverWithLogin(t)
	config := asShop(server)
	config.Endpoints, config.TLS = []string{server.TLSAddr}, server.TLS
	client := connect(t, config, nil)
	client.KV, client.Watcher = namespace.NewKV(client.KV, "/shop"), namespace.NewWatcher(client.Watcher, "/shop")
	store := etcdstore.New(client)
	must(t, store.Monitor(key).Check(t.Context()))

	elsewhere := manager(t, etcdstore.New(connect(t, asShop(server), nil)))
	want(t, elsewhere.Do(t.Context(), "a", nothing, lock.AlsoKeys("b")), lock.ErrRefused, "readwrite")

	// etcd would take this for a token of its own.
	ctx := metadata.AppendToOutgoingContext(t.Context(), "token", "for another service")
	first, err := manager(t, store).Lock(ctx, key)
	must(t, err)
	done := waitFor(t, manager(t, etcdstore.New(connect(t, asShop(server), nil), etcdstore.WithPrefix("/shop/lockgen/"))), key)
	wantWaiting(t, done)
	must(t, first.Unlock())
	must(t, <-done)
}

func TestDisagreeingOnTLSIsNoOutage(t *testing.T) {
	t.Parallel()
	server := sharedServer(t)
	strict := testserver.StartEtcd(t, "--client-cert-auth", "--trusted-ca-file=cert.pem")
	for _, config := range []clientv3.Config{
		at("https://" + server.Addr),
		at(server.TLSAddr),
		{Endpoints: []string{strict.TLSAddr}, TLS: strict.TLS}, // without a certificate
	} {
		err := etcdstore.New(connect(t, config, nil)).Monitor(key).Check(t.Context())
		if err == nil || errors.Is(err, driver.ErrDown) || !strings.Contains(err.Error(), "TLS") {
			t.Errorf("%s: got error %v, want one that names TLS and allows no fallback", config.Endpoints, err)
		}
	}
}

// In each case the cluster may well serve, and other processes hold keys there.
func TestUnclearAnswerBesideADeadMemberIsNoOutage(t *testing.T) {
	t.Parallel()
	type member func(context.Context) (net.Conn, error)
	hangsUp := func(context.Context) (net.Conn, error) {
		client, server := net.Pipe()
		return client, server.Close()
	}
	silent := func(ctx context.Context) (net.Conn, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	fails := func(err error) member { return func(context.Context) (net.Conn, error) { return nil, err } }
	const live, dead = "127.0.0.1:1", "127.0.0.1:2" // never dialled
	for name, members := range map[string]map[string]member{
		"a member that hangs up": {live: hangsUp, dead: silent},
		"no local ports":         {live: fails(syscall.EADDRNOTAVAIL), dead: fails(syscall.ECONNREFUSED)},
		"no file descriptors":    {live: fails(syscall.EMFILE), dead: silent},
	} {
		client := connect(t, at(live, dead), func(ctx context.Context, _, addr string) (net.Conn, error) { return members[addr](ctx) })
		if err := etcdstore.New(client).Monitor(key).Check(t.Context()); err == nil || errors.Is(err, driver.ErrDown) {
			t.Errorf("%s: got error %v, want one that allows no fallback", name, err)
		}
	}
}

func TestListingSkipsWhatIsNoLock(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	store := s.store()
	m := manager(t, store)
	hold(t, m, "!")
	for range 120 { // more than a page
		hold(t, m, "z", lock.Permits(200))
	}
	for _, path := range []string{"settings", "app/settings", "%lockgen/records/x"} {
		_, err := s.raw.Put(t.Context(), s.prefix+path, "")
		must(t, err)
	}
	var got strings.Builder
	for state, err := range store.AllLocks(t.Context()) {
		must(t, err)
		fmt.Fprintf(&got, "%s:%d ", state.Key, len(state.Holders))
	}
	if got.String() != "!:1 z:120 " {
		t.Errorf("the listing is %q", got.String())
	}
}

func TestCluster(t *testing.T) {
	t.Parallel()
	cluster := testserver.StartEtcdCluster(t, "--heartbeat-interval=50", "--election-timeout=500")
	s := siteAt(t, cluster.Addrs()...)
	store := s.store()
	m := manager(t, store, lock.WithWatchdogLease(6*time.Second))
	held := hold(t, m, key)
	next := waitFor(t, manager(t, s.store()), key)
	s.awaitEntries(2)

	// A third of the requests go to a member that hangs.
	leader, followers := cluster.Roles(t)
	followers[0].Pause(t)
	for i := range 6 {
		start := time.Now()
		must(t, m.Do(t.Context(), fmt.Sprint("other:", i), nothing, lock.Wait(patience)))
		if took := time.Since(start); took >= driver.MaxReplyTimeout {
			t.Errorf("beside a member that hangs, a call took %v", took)
		}
	}
	must(t, store.Monitor(key).Check(t.Context()))
	followers[0].Resume(t)
	cluster.AwaitHealthy(t)

	leader.Kill(t)
	eventually(t, func() error { return m.Do(t.Context(), "other", nothing) })
	must(t, context.Cause(held.Context()))
	select {
	case err := <-next: // a slow election is an outage to a waiter
		want(t, err, lock.ErrUnavailable, "")
		next = waitFor(t, m, key)
	default:
	}
	must(t, held.Unlock())
	must(t, <-next)

	followers[0].Kill(t)
	eventually(t, func() error {
		if err := store.Monitor(key).Check(t.Context()); !errors.Is(err, driver.ErrDown) {
			return errors.Join(errors.New("a cluster without a quorum is not down"), err)
		}
		return nil
	})
	lone := manager(t, etcdstore.New(connect(t, at(followers[1].Addr), nil)))
	eventually(t, func() error {
		err := lone.Do(t.Context(), key, nothing, lock.Wait(0))
		if !errors.Is(err, lock.ErrUnavailable) || !strings.Contains(err.Error(), "no leader") {
			return errors.Join(errors.New("want an outage that says there is no leader"), err)
		}
		return nil
	})
}
