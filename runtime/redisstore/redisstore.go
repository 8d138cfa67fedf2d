// Package redisstore keeps locks and records in Redis or Valkey: a lone server,
// a primary with replicas under Sentinel, or a cluster.
//
// Waiters queue in Redis, and a release grants the key to the next of them.
// Where the primary has replicas, a grant counts only once they have it.
// Deadlines and cancellation hold whatever the client's own timeouts are.
package redisstore

// The way of a request: a claim makes an op (op.go), a runner routes the op to the
// node that has its key (runner.go), and that node's batcher sends it in a batch
// (batcher.go, batch.go) to a script (lua/). A waiter hears of its grant through the
// node's listener.
//
// The rest keeps a restart or a failover from giving a key to a second holder:
// serverinfo.go decides whether a node may grant, replicas.go and replicastate.go how
// many replicas must acknowledge, quorum.go whether a primary may do without them,
// and health.go when holders must stop.

import (
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/driver"
)

// A Store is a lock store on a go-redis client. It is safe for concurrent use,
// and needs no closing: its goroutines and connections end soon after its last call.
type Store struct {
	client          redis.UniversalClient
	keys            keyspace
	redisson        bool
	allowEviction   bool
	skipReplicas    bool
	managedFailover bool
	allowRecordLoss bool
	refusal         error // why no lock can be safe on this client

	id      string // names this store among all others, in owners and channels
	process string // "pid host"
	serial  atomic.Uint64
	epoch   atomic.Int64 // rises when a request is given up on; see advanceEpoch
	revoked atomicTime   // when an incarnation last ended

	single   *node // unless there is a cluster
	cluster  *cluster
	scope    scope // of the single node
	waiters  waiters
	unrouted *driver.Monitor // for a key that has no node yet
	runners  sync.Pool
}

var (
	_ driver.Store     = (*Store)(nil)
	_ driver.Batcher   = (*Store)(nil)
	_ driver.Records   = (*Store)(nil)
	_ driver.Watcher   = (*Store)(nil)
	_ driver.Inspector = (*Store)(nil)
)

// An Option configures a [Store].
type Option func(*Store)

// WithPrefix sets the start of every Redis key and channel, "lock:" by default.
func WithPrefix(prefix string) Option {
	return func(s *Store) { s.keys.prefix = prefix }
}

// WithRedisson shares keys fairly with Java services that use Redisson's RLock:
// each side wakes the other. It turns hand-offs off, since Java takes only a key
// that is absent.
func WithRedisson() Option {
	return func(s *Store) { s.redisson = true }
}

// WithEvictionRisk accepts a server with an allkeys-* eviction policy, which can
// drop a held lock or a record without notice. The volatile-* policies need no option.
func WithEvictionRisk() Option {
	return func(s *Store) { s.allowEviction = true }
}

// WithFailoverRisk counts a grant that no replica has acknowledged. A failover
// can then give a held key to a second holder.
func WithFailoverRisk() Option {
	return func(s *Store) { s.skipReplicas = true }
}

// WithManagedFailover lets a primary that has lost its replica go on alone, where
// there is no Sentinel or cluster to confirm its role. It is safe if whoever promotes
// a replica stops the old primary first.
func WithManagedFailover() Option {
	return func(s *Store) { s.managedFailover = true }
}

// WithRecordLossRisk keeps idempotency records and tickets on a server that has
// neither an append-only file nor a replica. After a crash, requests run again.
func WithRecordLossRisk() Option {
	return func(s *Store) { s.allowRecordLoss = true }
}

// New returns a store on client, which is a *redis.Client (also from
// NewFailoverClient) or a *redis.ClusterClient. It does not dial. On any other
// client every call fails with the reason.
func New(client redis.UniversalClient, opts ...Option) *Store {
	p := driver.ThisProcess()
	s := &Store{
		client:  client,
		keys:    keyspace{prefix: "lock:"},
		id:      newUUID(),
		process: strconv.Itoa(p.PID) + " " + strings.ReplaceAll(p.Host, " ", "_"),
	}
	s.unrouted = driver.NewMonitor(func(ctx context.Context) error {
		if s.refusal != nil {
			return s.refusal
		}
		return s.cluster.ping(ctx)
	})
	for _, opt := range opts {
		opt(s)
	}
	s.scope = s.keys.scope("", s.id)
	switch client := client.(type) {
	case *redis.Client:
		s.single = newNode(s, client)
	case *redis.ClusterClient:
		s.cluster = &cluster{store: s, client: client, nodes: map[string]*node{}}
	case *redis.Ring:
		s.refusal = driver.Refuse("redisstore: a redis.Ring moves keys to another shard when one fails, so two callers could hold one key: use redis.NewClient, NewFailoverClient or NewClusterClient")
	default:
		s.refusal = driver.Refuse("redisstore: a %T hides which server holds a key, so its replicas cannot be checked: pass the *redis.Client or *redis.ClusterClient underneath", client)
	}
	if err := s.keys.check(); err != nil {
		s.refusal = err
	}
	return s
}

// Monitor implements [driver.Store].
func (s *Store) Monitor(key string) *driver.Monitor {
	if s.single != nil || s.cluster != nil && s.cluster.mapped.Load() {
		if n, err := s.nodeFor(s.keys.namesOf(key).lock); err == nil {
			return n.monitor
		}
	}
	return s.unrouted
}

// Capabilities implements [driver.Store].
func (s *Store) Capabilities() driver.Capabilities {
	return driver.Capabilities{AtLeast: true, Permits: true}
}

func newUUID() string {
	var b [16]byte
	_, _ = rand.Read(b[:]) // never fails
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
