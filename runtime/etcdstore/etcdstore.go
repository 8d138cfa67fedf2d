// Package etcdstore keeps locks and idempotency records in etcd.
//
// The claims on a key form a queue, laid out as etcd's own concurrency.Mutex lays
// out its waiters, so the two exclude each other. The package is a module of its
// own, so that only the services that import it depend on gRPC.
package etcdstore

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A Store is a [driver.Store], [driver.Batcher], [driver.Records] and
// [driver.Inspector]. It runs nothing in the background, and needs no closing.
type Store struct {
	client   *clientv3.Client
	prefix   string
	monitor  *driver.Monitor
	slots    chan struct{} // one for each request for keys that is under way
	inFlight atomic.Int64  // requests of any kind

	// base is the parent of every request's context. The caller's context is not,
	// since its gRPC metadata is meant for other services.
	base context.Context

	mu     sync.Mutex
	leases map[leaseKind]*lease // the newest of each kind
}

var (
	_ driver.Batcher   = (*Store)(nil)
	_ driver.Records   = (*Store)(nil)
	_ driver.Inspector = (*Store)(nil)
)

// An Option configures a [Store].
type Option func(*Store)

// WithPrefix sets the text before all of the store's keys, "/lockgen/" by default.
// The lock on a key is that of concurrency.NewMutex(session, prefix+key).
func WithPrefix(prefix string) Option { return func(s *Store) { s.prefix = prefix } }

// New returns a store on client, which the rest of the service may share. It does no I/O.
func New(client *clientv3.Client, opts ...Option) *Store {
	if client == nil {
		panic("etcdstore: New was given a nil client")
	}
	s := &Store{
		client: client,
		prefix: "/lockgen/",
		slots:  make(chan struct{}, maxTakes),
		leases: map[leaseKind]*lease{},
		base:   clientv3.WithRequireLeader(context.Background()),
	}
	s.monitor = driver.NewMonitor(s.ping)
	for _, opt := range opts {
		opt(s)
	}
	return s
}

// Claim implements [driver.Store].
func (s *Store) Claim(req driver.Request) driver.Claim {
	return &claim{store: s, req: req, dir: s.dir(req.Key)}
}

// Monitor implements [driver.Store].
func (s *Store) Monitor(string) *driver.Monitor { return s.monitor }

// Capabilities implements [driver.Store].
func (s *Store) Capabilities() driver.Capabilities {
	return driver.Capabilities{AtLeast: true, Permits: true}
}

// What is not a lock lies under reservedDir, which no escaped key starts with.
const (
	reservedDir  = "%lockgen/"
	recordsDir   = reservedDir + "records/"
	withdrawnDir = reservedDir + "withdrawn/"
)

// Without escaping, the queue of the key "a" would include that of "a/b".
var (
	escaper   = strings.NewReplacer("%", "%25", "/", "%2F")
	unescaper = strings.NewReplacer("%25", "%", "%2F", "/")
)

// dir is the prefix of the entries in key's queue.
func (s *Store) dir(key string) string { return s.prefix + escaper.Replace(key) + "/" }
