package deployments

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/test/redis/redistest"
	"github.com/lockgen/lockgen/test/testserver"
)

// wantNoFallback checks that a call fails and names the cause, with a fallback or without.
func wantNoFallback(t *testing.T, client redis.UniversalClient, kind error, words ...string) {
	t.Helper()
	defer client.Close()
	p := processOn(t, redisstore.New(client), time.Minute)
	hold, err := p.Acquire(t.Context(), lock.Call{Key: key, Wait: slack, Lease: lock.Watchdog, Fallback: true})
	if err == nil {
		t.Fatalf("the call went ahead (without its lock: %v)", hold.Unlocked())
	}
	want(t, err, kind, words...)
	want(t, p.try(key), kind, words...)
}

// takeNoMoreClients has a server turn new connections away until the test ends.
func takeNoMoreClients(t *testing.T, server *testserver.Redis) {
	must(t, server.Client(t).ConfigSet(t.Context(), "maxclients", "1").Err())
}

func TestServerWithTooManyClientsIsNotDown(t *testing.T) {
	t.Parallel()
	for name, d := range map[string]redistest.Deployment{
		"lone":    redistest.Lone(testserver.StartRedis(t, testserver.RedisVolatile())),
		"cluster": redistest.Cluster(testserver.StartCluster(t)),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hold := newProcess(t, d).hold(key)
			for _, node := range d.Nodes {
				takeNoMoreClients(t, node)
			}
			wantNoFallback(t, d.Client(t, nil), lock.ErrUnavailable, "max number of clients")
			time.Sleep(2 * time.Second) // the holder checks on a server that could forget its key
			must(t, release(hold))
		})
	}
}

// On a TLS port the server gives no reason: it closes the connection before the handshake.
func TestTLSServerWithTooManyClientsIsNotDown(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t, testserver.RedisTLS())
	hold := newProcess(t, redistest.Lone(server)).hold(key)
	takeNoMoreClients(t, server)
	dialWithoutHandshake := func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return tls.Client(conn, server.TLS), nil
	}
	clients := map[string]redis.UniversalClient{
		"TLSConfig":      redis.NewClient(&redis.Options{Addr: server.TLSAddr, TLSConfig: server.TLS}),
		"Dialer":         redis.NewClient(&redis.Options{Addr: server.TLSAddr, Dialer: dialWithoutHandshake}),
		"tls.Dialer":     redis.NewClient(&redis.Options{Addr: server.TLSAddr, Dialer: (&tls.Dialer{Config: server.TLS}).DialContext}),
		"cluster client": redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{server.TLSAddr}, TLSConfig: server.TLS}),
	}
	var calls sync.WaitGroup
	for name, client := range clients {
		calls.Go(func() {
			t.Run(name, func(t *testing.T) { wantNoFallback(t, client, lock.ErrUnavailable, "maxclients") })
		})
	}
	calls.Wait()
	must(t, release(hold))

	server.Kill(t)
	client := redis.NewClient(&redis.Options{Addr: server.TLSAddr, TLSConfig: server.TLS})
	defer client.Close()
	hold, err := processOn(t, redisstore.New(client), time.Minute).Acquire(t.Context(), lock.Call{Key: key, Lease: lock.Watchdog, Fallback: true})
	must(t, err) // a closed port is still an outage
	must(t, release(hold))
}

// wantLockOrFailure checks that a call with a fallback does not run without its lock.
func wantLockOrFailure(t *testing.T, p *process) {
	t.Helper()
	hold, err := p.Acquire(t.Context(), lock.Call{Key: key, Lease: lock.Watchdog, Fallback: true})
	if err == nil {
		if hold.Unlocked() {
			t.Error("a fallback ran while Redis was healthy")
		}
		hold.Release(nil)
	} else if !errors.Is(err, lock.ErrUnavailable) && !errors.Is(err, lock.ErrBusy) {
		t.Error(err)
	}
}

func TestSilentSeedIsNoOutage(t *testing.T) {
	t.Parallel()
	d := redistest.Cluster(testserver.StartCluster(t))
	silent := testserver.StartRedis(t)
	silent.Pause(t)
	d.Options.Addrs = []string{silent.Addr, d.Options.Addrs[0]}
	var calls sync.WaitGroup
	for range 10 { // go-redis picks a seed at random
		calls.Go(func() { wantLockOrFailure(t, newProcess(t, d)) })
	}
	calls.Wait()
}

// processOnFirstSentinel returns a process that has taken a lock, and whose client asks the
// first sentinel. go-redis keeps to the sentinel that has answered first.
func processOnFirstSentinel(t *testing.T, s *testserver.Sentinel, d redistest.Deployment) *process {
	var othersOpen atomic.Bool
	dial := func(ctx context.Context, network, addr string) (net.Conn, error) {
		if !othersOpen.Load() && (addr == s.Sentinels[1].Addr || addr == s.Sentinels[2].Addr) {
			return nil, errors.New("not yet")
		}
		return new(net.Dialer).DialContext(ctx, network, addr)
	}
	p := processOn(t, redisstore.New(d.Client(t, dial)), time.Minute)
	must(t, release(p.hold(key)))
	othersOpen.Store(true)
	return p
}

// wantNoFallbackForAWhile goes on for longer than it takes to find a silent server down.
func wantNoFallbackForAWhile(t *testing.T, p *process) {
	t.Helper()
	for start := time.Now(); time.Since(start) < 6*time.Second && !t.Failed(); time.Sleep(100 * time.Millisecond) {
		wantLockOrFailure(t, p)
	}
}

func TestSilentSentinelIsNoOutage(t *testing.T) {
	t.Parallel()
	s := testserver.StartSentinel(t, 1, time.Minute)
	d := redistest.Sentinel(s)
	d.Options.ReadTimeout = time.Minute
	disconnected := processOnFirstSentinel(t, s, d)
	do(t, s.Primary, "CLIENT", "KILL", "TYPE", "normal")
	s.Sentinels[0].Pause(t)
	defer s.Sentinels[0].Resume(t)

	var calls sync.WaitGroup
	for name, p := range map[string]*process{"new": newProcess(t, d), "disconnected": disconnected} {
		calls.Go(func() {
			t.Run(name, func(t *testing.T) { wantNoFallbackForAWhile(t, p) })
		})
	}
	calls.Wait()
}

// A machine that has both the primary and a sentinel goes off, and the others fail over.
func TestSilentSentinelHidesNoFailover(t *testing.T) {
	t.Parallel()
	for name, stopPrimary := range map[string]func(*testing.T, *testserver.Redis, *process){
		"at once": func(t *testing.T, primary *testserver.Redis, _ *process) { primary.Pause(t) },
		"after Redis has exited": func(t *testing.T, primary *testserver.Redis, p *process) {
			primary.Kill(t)
			wantFallbackSoon(t, p)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := testserver.StartSentinel(t, 2, 4*time.Second) // leaves time for a fallback before the failover
			d := redistest.Sentinel(s)
			d.Options.ReadTimeout = time.Minute
			stuck := processOnFirstSentinel(t, s, d)
			stopPrimary(t, s.Primary, stuck)
			s.Sentinels[0].Pause(t)
			defer s.Sentinels[0].Kill(t) // or closing the client would wait for it

			d.Options.Addrs = d.Options.Addrs[1:]
			other := newProcess(t, d)
			eventually(t, func() error { return other.try(key) })
			wantNoFallbackForAWhile(t, stuck)
		})
	}
}

// wantFallbackSoon calls until a fallback runs.
func wantFallbackSoon(t *testing.T, p *process) {
	t.Helper()
	eventually(t, func() error {
		hold, err := p.Acquire(t.Context(), lock.Call{Key: key, Lease: lock.Watchdog, Fallback: true})
		if err != nil {
			return err
		}
		if !hold.Unlocked() {
			t.Error("the call got its lock during an outage")
		}
		return release(hold)
	})
}

// The dial hangs, as it does when the primary's machine is off.
func TestPrimaryThatTakesNoConnectionsIsDown(t *testing.T) {
	t.Parallel()
	s := testserver.StartSentinel(t, 1, time.Minute)
	var off atomic.Bool
	dialer := net.Dialer{Timeout: 5 * time.Second, ControlContext: func(ctx context.Context, _, addr string, _ syscall.RawConn) error {
		if off.Load() && addr == s.Primary.Addr {
			<-ctx.Done()
		}
		return ctx.Err()
	}}
	p := processOn(t, redisstore.New(redistest.Sentinel(s).Client(t, dialer.DialContext)), time.Minute)
	must(t, release(p.hold(key)))
	time.Sleep(slack) // for the store to learn the primary's address
	off.Store(true)
	s.Primary.Pause(t)
	defer s.Primary.Kill(t)
	wantFallbackSoon(t, p)
}

func TestPrimaryAndSentinelsAreDown(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*testserver.Server, testing.TB){
		"crash":  (*testserver.Server).Kill,
		"freeze": (*testserver.Server).Pause,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := testserver.StartSentinel(t, 1, time.Minute)
			d := redistest.Sentinel(s)
			d.Options.ReadTimeout, d.Options.MaxRetries = time.Second, -1 // for go-redis to give up on the sentinels soon
			client := d.Client(t, nil)
			p := processOn(t, redisstore.New(client), time.Minute)
			must(t, release(p.hold(key)))
			defer redistest.FillPool(t, client)() // as in a busy service, no connection is idle
			must(t, release(p.hold(key)))
			for _, server := range append(s.Nodes(), s.Sentinels...) {
				fault(server.Server, t)
				defer server.Kill(t) // or closing the client would wait for the sentinels
			}
			start := time.Now()
			want(t, p.try(key), lock.ErrUnavailable)
			if took := time.Since(start); took > slack+driver.DeadlineGrace+slack {
				t.Errorf("a call with a wait of %v failed after %v", slack, took)
			}
			wantFallbackSoon(t, p)
		})
	}
}

func TestNewProcessFindsAFrozenPrimaryDown(t *testing.T) {
	t.Parallel()
	s := testserver.StartSentinel(t, 1, time.Minute)
	s.Primary.Pause(t)
	defer s.Primary.Resume(t)
	client := redistest.Sentinel(s).Client(t, nil)
	if err := redisstore.New(client).Monitor(key).Check(t.Context()); !errors.Is(err, driver.ErrDown) {
		t.Errorf("got %v, want an outage", err)
	}
}

func TestFailedLoginIsNoOutage(t *testing.T) {
	t.Parallel()
	deployments := map[string]redistest.Deployment{
		"lone":     redistest.Lone(testserver.StartRedis(t)),
		"cluster":  redistest.Cluster(testserver.StartCluster(t)),
		"sentinel": redistest.Sentinel(testserver.StartSentinel(t, 1, time.Minute)),
	}
	var calls sync.WaitGroup
	for fault, fail := range map[string]func() error{
		"fails":     func() error { return errors.New("no token") },
		"times out": func() error { return &net.OpError{Op: "dial", Err: os.ErrDeadlineExceeded} },
		"hangs":     func() error { <-t.Context().Done(); return t.Context().Err() },
	} {
		for name, d := range deployments {
			provider, onConnect := d, d
			provider.Options.CredentialsProviderContext = func(context.Context) (string, string, error) { return "", "", fail() }
			onConnect.Options.OnConnect = func(context.Context, *redis.Conn) error { return fail() }
			for hook, d := range map[string]redistest.Deployment{"provider": provider, "OnConnect": onConnect} {
				client := d.Client(t, nil) // closed once the hook no longer hangs
				calls.Go(func() {
					t.Run(name+" "+hook+" "+fault, func(t *testing.T) {
						p := processOn(t, redisstore.New(client), time.Minute)
						_, err := p.Acquire(t.Context(), lock.Call{Key: key, Lease: lock.Watchdog, Fallback: true})
						want(t, err, lock.ErrUnavailable)
					})
				})
			}
		}
	}
	calls.Wait()
}

func TestProxyWithNothingBehindItIsDown(t *testing.T) {
	t.Parallel()
	proxy, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer proxy.Close()
	go func() {
		for {
			conn, err := proxy.Accept()
			if err != nil {
				return
			}
			_, _ = conn.Read(make([]byte, 1))
			_ = conn.Close()
		}
	}()
	addrs := []string{proxy.Addr().String()}
	for name, options := range map[string]redis.UniversalOptions{
		"lone":     {Addrs: addrs},
		"cluster":  {Addrs: addrs, IsClusterMode: true},
		"sentinel": {Addrs: addrs, MasterName: "locks", MaxRetries: -1},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProcess(t, redistest.Deployment{Options: options})
			hold, err := p.Acquire(t.Context(), lock.Call{Key: key, Lease: lock.Watchdog, Fallback: true})
			must(t, err)
			must(t, release(hold))
		})
	}
}

func TestClientThatCanNeverConnectIsRefused(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t, testserver.RedisTLS(), testserver.RedisConfig("tls-ca-cert-file cert.pem", "tls-auth-clients yes"))
	s := testserver.StartSentinel(t, 1, time.Minute)
	tls12 := server.TLS.Clone()
	tls12.MaxVersion = tls.VersionTLS12
	for name, c := range map[string]struct {
		client redis.UniversalClient
		fix    string
	}{
		"no client certificate":          {redis.NewClient(&redis.Options{Addr: server.TLSAddr, TLSConfig: server.TLS}), "TLSConfig"},
		"no client certificate, TLS 1.2": {redis.NewClient(&redis.Options{Addr: server.TLSAddr, TLSConfig: tls12}), "TLSConfig"},
		"no TLS":                         {redis.NewClient(&redis.Options{Addr: server.TLSAddr}), "TLSConfig"},
		"a wrong master name":            {redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "wrong", SentinelAddrs: s.Addrs()}), "MasterName"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantNoFallback(t, c.client, lock.ErrRefused, c.fix)
		})
	}
}
