package etcdstore_test

import (
	"log"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lockgen/lockgen/runtime/etcdstore"
	"github.com/lockgen/lockgen/runtime/lock"
)

// This example has no output to check, since it needs an etcd cluster.
func ExampleNew() {
	client, err := clientv3.New(clientv3.Config{
		Endpoints:            []string{"etcd1:2379", "etcd2:2379", "etcd3:2379"},
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: 3 * time.Second,
	})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	locks := lock.NewManager(etcdstore.New(client))
	defer locks.Close()
}
