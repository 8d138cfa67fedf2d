// Package etcd_test tests etcdstore on real servers.
package etcd_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/etcdstore"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/storetest/faultnet"
	"github.com/lockgen/lockgen/test/testserver"
)

const (
	key      = "order:1001"
	patience = 15 * time.Second
)

var sharedServer = testserver.Share(func(tb testing.TB) *testserver.Etcd { return testserver.StartEtcd(tb) })

type dialer = func(ctx context.Context, network, addr string) (net.Conn, error)

func connect(tb testing.TB, config clientv3.Config, dial dialer) *clientv3.Client {
	tb.Helper()
	config.Logger = zap.NewNop()
	if dial != nil {
		config.DialOptions = append(config.DialOptions, grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
			return dial(ctx, "tcp", addr)
		}))
	}
	client, err := clientv3.New(config)
	must(tb, err)
	tb.Cleanup(func() { _ = client.Close() })
	return client
}

func at(addrs ...string) clientv3.Config { return clientv3.Config{Endpoints: addrs} }

// A site is a prefix of its own on a cluster.
type site struct {
	tb     testing.TB
	addrs  []string
	prefix string
	raw    *clientv3.Client
}

func newSite(tb testing.TB) *site { return siteAt(tb, sharedServer(tb).Addr) }

func siteAt(tb testing.TB, addrs ...string) *site {
	return &site{tb: tb, addrs: addrs, prefix: "/" + rand.Text()[:8] + "/", raw: connect(tb, at(addrs...), nil)}
}

func (s *site) storeOn(client *clientv3.Client) *etcdstore.Store {
	return etcdstore.New(client, etcdstore.WithPrefix(s.prefix))
}

// store has a client of its own.
func (s *site) store(options ...grpc.DialOption) *etcdstore.Store {
	return s.storeOn(connect(s.tb, clientv3.Config{Endpoints: s.addrs, DialOptions: options}, nil))
}

func (s *site) linkedStore() (*etcdstore.Store, *faultnet.Link) {
	link := faultnet.NewLink()
	s.tb.Cleanup(link.Cut)
	return s.storeOn(connect(s.tb, at(s.addrs...), link.Dial)), link
}

// entries lists what is under the prefix, but for records and the marks of withdrawn claims.
func (s *site) entries(ctx context.Context) (paths []string, _ error) {
	reply, err := s.raw.Get(ctx, s.prefix, clientv3.WithPrefix(), clientv3.WithKeysOnly())
	if err != nil {
		return nil, err
	}
	for _, kv := range reply.Kvs {
		if path := string(kv.Key); !strings.HasPrefix(path, s.prefix+"%lockgen/") {
			paths = append(paths, path)
		}
	}
	return paths, nil
}

func (s *site) awaitEntries(n int) {
	s.tb.Helper()
	eventually(s.tb, func() error {
		paths, err := s.entries(s.tb.Context())
		if err == nil && len(paths) != n {
			err = fmt.Errorf("the entries are %q, want %d", paths, n)
		}
		return err
	})
}

func manager(tb testing.TB, store driver.Store, opts ...lock.Option) *lock.Manager {
	m := lock.NewManager(store, append(opts, lock.WithLogger(slog.New(slog.DiscardHandler)))...)
	tb.Cleanup(func() { _ = m.Close() })
	return m
}

func hold(tb testing.TB, m *lock.Manager, key string, opts ...lock.CallOption) *lock.Hold {
	tb.Helper()
	h, err := m.Lock(tb.Context(), key, append(opts, lock.Wait(patience))...)
	must(tb, err)
	tb.Cleanup(func() { _ = h.Unlock() })
	return h
}

func nothing(context.Context) error { return nil }

func inBackground(work func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	return done
}

func waitFor(tb testing.TB, m *lock.Manager, key string) <-chan error {
	return inBackground(func() error { return m.Do(tb.Context(), key, nothing, lock.Wait(2*patience)) })
}

func wantWaiting(tb testing.TB, done <-chan error) {
	tb.Helper()
	select {
	case err := <-done:
		tb.Fatalf("a call stopped waiting for a held key, with error %v", err)
	case <-time.After(200 * time.Millisecond):
	}
}

func eventually(tb testing.TB, check func() error) {
	tb.Helper()
	err := check()
	for deadline := time.Now().Add(patience); err != nil && time.Now().Before(deadline); err = check() {
		time.Sleep(20 * time.Millisecond)
	}
	must(tb, err)
}

func must(tb testing.TB, err error) {
	tb.Helper()
	want(tb, err, nil, "")
}

func want(tb testing.TB, err, kind error, text string) {
	tb.Helper()
	if !errors.Is(err, kind) || !strings.Contains(fmt.Sprint(err), text) {
		tb.Fatalf("got error %v, want %v with %q", err, kind, text)
	}
}
