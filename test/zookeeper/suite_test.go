package zookeeper_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/storetest"
	"github.com/lockgen/lockgen/runtime/zkstore"
)

func TestConformance(t *testing.T) {
	sharedServer(t) // outside the cases, which time themselves
	storetest.Run(t, storetest.Harness{NewBackend: newBackend, Sessions: true})
}

func newBackend(t *testing.T) storetest.Backend {
	s := siteAt(t, sharedServer(t).Addr)
	s.create("", "", zk.FlagPersistent)
	return storetest.Backend{
		Open: func(t *testing.T, c storetest.Client) driver.Store {
			store, err := zkstore.Connect(s.addrs,
				zkstore.WithRoot(s.root), zkstore.WithDialer(c.Dial), zkstore.WithSessionTimeout(c.Lease))
			must(t, err)
			t.Cleanup(func() { must(t, store.Close()) })
			return store
		},
		Leftovers: func(context.Context) ([]string, error) { return s.children(""), nil },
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
