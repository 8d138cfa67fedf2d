package zookeeper_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/storetest"
	"github.com/lockgen/lockgen/runtime/zkstore"
	"github.com/lockgen/lockgen/test/testserver"
)

var harness = storetest.Harness{NewBackend: newBackend, Sessions: true}

var serverThatNeedsALogin = testserver.Share(func(tb testing.TB) *testserver.ZooKeeper {
	return testserver.StartZooKeeper(tb, "enforce.auth.enabled=true", "enforce.auth.schemes=digest")
})

func TestConformance(t *testing.T) {
	sharedServer(t) // outside the cases, which time themselves
	serverThatNeedsALogin(t)
	storetest.Run(t, harness)
}

func TestStarvedProcess(t *testing.T) {
	sharedServer(t)
	storetest.RunStarved(t, harness)
}

func open(t *testing.T, c storetest.Client, addr, root string) driver.Store {
	store, err := zkstore.Connect([]string{addr}, zkstore.WithRoot(root), zkstore.WithDialer(c.Dial), zkstore.WithSessionTimeout(c.Lease))
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

func (s *site) misconfigurations() []storetest.Misconfiguration {
	return []storetest.Misconfiguration{
		{Name: "an enforced login", Fix: "WithDigest", Open: func(t *testing.T, c storetest.Client) driver.Store {
			return open(t, c, serverThatNeedsALogin(t).Addr, s.root)
		}},
		{Name: "a read-only root", Fix: "WithRoot", Open: func(t *testing.T, c storetest.Client) driver.Store {
			root, err := s.raw.Create(s.root+"-read-only", nil, zk.FlagSequence, zk.WorldACL(zk.PermRead))
			must(t, err)
			return open(t, c, s.addrs[0], root)
		}},
		{Name: "an untrusted certificate", Fix: "certificate", Open: func(t *testing.T, c storetest.Client) driver.Store {
			server := httptest.NewUnstartedServer(nil) // the client gets no further than the handshake
			server.Config.ErrorLog = log.New(io.Discard, "", 0)
			server.StartTLS()
			t.Cleanup(server.Close)
			plain := c.Dial
			c.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
				conn, err := plain(ctx, network, addr)
				if err != nil {
					return nil, err
				}
				secure := tls.Client(conn, &tls.Config{ServerName: "127.0.0.1", RootCAs: x509.NewCertPool()})
				if err := secure.HandshakeContext(ctx); err != nil {
					return nil, errors.Join(err, conn.Close())
				}
				return secure, nil
			}
			return open(t, c, server.Listener.Addr().String(), s.root)
		}},
	}
}

func newBackend(t *testing.T) storetest.Backend {
	s := siteAt(t, sharedServer(t).Addr)
	s.create("", "", zk.FlagPersistent)
	return storetest.Backend{
		Open:          func(t *testing.T, c storetest.Client) driver.Store { return open(t, c, s.addrs[0], s.root) },
		Misconfigured: s.misconfigurations(),
		Leftovers:     func(context.Context) ([]string, error) { return s.children(""), nil },
		PlantForeign: func(_ *testing.T, key string) func() error {
			s.create("/"+key, "", zk.FlagPersistent)
			s.create("/"+key+"/settings", "precious", zk.FlagPersistent)
			return func() error {
				if got := s.children(key); !slices.Equal(got, []string{"settings"}) {
					return fmt.Errorf("the children are now %q", got)
				}
				return nil
			}
		},
	}
}
