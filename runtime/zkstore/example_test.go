package zkstore_test

import (
	"context"
	"crypto/tls"
	"log"
	"os"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/zkstore"
)

// This example has no output to check, since it needs a ZooKeeper ensemble.
func ExampleConnect() {
	store, err := zkstore.Connect([]string{"zk1:2181", "zk2:2181", "zk3:2181"})
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	locks := lock.NewManager(store)
	defer locks.Close()

	err = locks.Do(context.Background(), "order:1001", func(context.Context) error {
		return nil // holds /lockgen/order:1001
	})
	if err != nil {
		log.Print(err)
	}
}

// This example has no output to check, since it needs a ZooKeeper ensemble with TLS.
func ExampleConnect_secured() {
	store, err := zkstore.Connect([]string{"zk1:2281", "zk2:2281", "zk3:2281"},
		zkstore.WithRoot("/shop/locks"),
		zkstore.WithSessionTimeout(10*time.Second),
		zkstore.WithDigest("shop", os.Getenv("ZOOKEEPER_PASSWORD")),
		zkstore.WithDialer(new(tls.Dialer).DialContext),
	)
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
}
