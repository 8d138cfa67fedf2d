package etcd_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/etcdstore"
	"github.com/lockgen/lockgen/runtime/storetest"
	"github.com/lockgen/lockgen/test/testserver"
)

var harness = storetest.Harness{NewBackend: newBackend, Burst: 4000}

func TestConformance(t *testing.T) {
	sharedServer(t) // outside the cases, which time themselves
	serverWithLogin(t)
	fullServer(t)
	storetest.Run(t, harness)
}

func TestStarvedProcess(t *testing.T) {
	storetest.RunStarved(t, harness)
}

func TestRecords(t *testing.T) {
	t.Parallel()
	store := newSite(t).store()
	storetest.RunRecords(t, func(*testing.T) (driver.Store, driver.Records) { return store, store })
}

func newBackend(t *testing.T) storetest.Backend {
	s := newSite(t)
	return storetest.Backend{
		Open: func(t *testing.T, c storetest.Client) driver.Store {
			return s.storeOn(connect(t, at(s.addrs...), c.Dial))
		},
		Leftovers:     s.entries,
		Misconfigured: misconfigurations,
		PlantForeign: func(t *testing.T, key string) func() error {
			path := s.prefix + key + "/settings"
			planted, err := s.raw.Put(t.Context(), path, "precious")
			must(t, err)
			return func() error {
				now, err := s.raw.Get(t.Context(), s.prefix+key, clientv3.WithPrefix())
				if err == nil && (len(now.Kvs) != 1 || now.Kvs[0].ModRevision != planted.Header.Revision) {
					err = fmt.Errorf("the keys are now %v", now.Kvs)
				}
				return err
			}
		},
	}
}

var misconfigurations = []storetest.Misconfiguration{
	misconfigured("no login", "Username", func(t *testing.T) clientv3.Config { return at(serverWithLogin(t).Addr) }),
	misconfigured("a user of another prefix", "readwrite", func(t *testing.T) clientv3.Config { return asShop(serverWithLogin(t)) }),
	misconfigured("no space", "defragment", func(t *testing.T) clientv3.Config { return at(fullServer(t).Addr) }),
	misconfigured("an untrusted certificate", "trusted roots", func(t *testing.T) clientv3.Config {
		return clientv3.Config{Endpoints: []string{sharedServer(t).TLSAddr}, TLS: &tls.Config{RootCAs: x509.NewCertPool()}}
	}),
	{Name: "a closed client", Fix: "closed", Open: func(t *testing.T, c storetest.Client) driver.Store {
		client := connect(t, at(sharedServer(t).Addr), c.Dial)
		_ = client.Close()
		return etcdstore.New(client)
	}},
}

func misconfigured(name, fix string, config func(*testing.T) clientv3.Config) storetest.Misconfiguration {
	return storetest.Misconfiguration{Name: name, Fix: fix, Open: func(t *testing.T, c storetest.Client) driver.Store {
		return etcdstore.New(connect(t, config(t), c.Dial))
	}}
}

// serverWithLogin has the user shop, who may use only the keys under /shop/.
var serverWithLogin = testserver.Share(func(tb testing.TB) *testserver.Etcd {
	server := testserver.StartEtcd(tb)
	admin, ctx := connect(tb, at(server.Addr), nil), context.Background()
	ok := func(_ any, err error) { must(tb, err) }
	for _, name := range []string{"root", "shop"} {
		ok(admin.RoleAdd(ctx, name))
		ok(admin.UserAdd(ctx, name, "secret"))
		ok(admin.UserGrantRole(ctx, name, name))
	}
	ok(admin.RoleGrantPermission(ctx, "shop", "/shop/", clientv3.GetPrefixRangeEnd("/shop/"), clientv3.PermissionType(clientv3.PermReadWrite)))
	ok(admin.AuthEnable(ctx))
	return server
})

func asShop(server *testserver.Etcd) clientv3.Config {
	return clientv3.Config{Endpoints: []string{server.Addr}, Username: "shop", Password: "secret"}
}

const smallQuota = "--quota-backend-bytes=500000"

var fullServer = testserver.Share(func(tb testing.TB) *testserver.Etcd {
	server := testserver.StartEtcd(tb, smallQuota)
	fill(tb, connect(tb, at(server.Addr), nil))
	return server
})

// fill raises the alarm of a server with smallQuota.
func fill(tb testing.TB, client *clientv3.Client) {
	if _, err := client.Put(tb.Context(), "ballast", strings.Repeat("x", 1<<20)); !errors.Is(err, rpctypes.ErrNoSpace) {
		tb.Fatalf("filling the server: %v", err)
	}
}
