package redisstore

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/driver"
)

// surveyEvery is how old an INFO may be before another goes along with a batch.
const surveyEvery = 2 * time.Second

// A survey is what is known of whether a node can keep its promises.
type survey struct {
	node *node

	mu         sync.Mutex
	taken      time.Time // zero if another is due
	unsafe     error     // why the node must not grant
	history    string    // the node's replication id
	wasPrimary bool
	replicas   int       // how many must acknowledge a promise
	fewerSince time.Time // since when there have been fewer than that
}

// plan says whether the next batch takes an INFO along, and how many replicas
// it waits for if it reaches the primary with this history.
func (v *survey) plan() (due bool, replicas int, history string) {
	if v.node.store.allowEviction && v.node.store.skipReplicas {
		return false, 0, ""
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.taken.IsZero() || time.Since(v.taken) > surveyEvery, v.replicas, v.history
}

// replicated reports whether a grant needs replicas' acknowledgement.
func (v *survey) replicated() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.replicas > 0
}

// ask adds the survey's questions to pipe, and returns what reads the answers
// and says whether the batch awaited enough replicas.
func (v *survey) ask(ctx context.Context, pipe redis.Pipeliner) (enough func(awaited int) bool) {
	note := new(redis.StringCmd)
	if s := v.node.store; s.cluster == nil && !s.skipReplicas {
		note = pipe.Get(ctx, s.keys.replicasNote())
	}
	info := pipe.Info(ctx, "memory", "replication", "commandstats", "cluster")
	return func(awaited int) bool {
		err := info.Err()
		// MOVED comes from a cluster, which the INFO is about to refuse in better words.
		if _, moved := redirection("MOVED", note.Err()); err == nil && !moved && !errors.Is(note.Err(), redis.Nil) {
			err = note.Err()
		}
		v.mu.Lock()
		defer v.mu.Unlock()
		v.record(info.Val(), note.Val(), err)
		return awaited >= v.replicas
	}
}

func (v *survey) record(info, noted string, err error) {
	if err != nil {
		// On a broken connection the script has failed too, with the same error.
		if text := err.Error(); strings.Contains(strings.ToLower(text), "'info'") { // denied, or unknown
			v.unsafe = driver.Refuse("INFO is needed to check for eviction and replicas; allow it, or accept both risks with redisstore.WithEvictionRisk and WithFailoverRisk: %w", err)
		} else if v.history == "" {
			v.unsafe = refusalOf(err)
		}
		return
	}
	fields := parseInfo(info)
	v.taken, v.unsafe = time.Now(), v.fault(fields)
	v.wasPrimary = v.wasPrimary || fields["role"] == "master"
	if !v.node.store.skipReplicas {
		v.countReplicas(fields, noted)
	}
	v.history = fields["master_replid"]
}

func parseInfo(info string) map[string]string {
	fields := map[string]string{}
	for _, line := range strings.Split(info, "\n") {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fields[name] = value
		}
	}
	return fields
}

func (v *survey) fault(fields map[string]string) error {
	s, limit, policy := v.node.store, fields["maxmemory"], fields["maxmemory_policy"]
	switch {
	case fields["cluster_enabled"] == "1" && s.cluster == nil:
		return driver.Refuse("this Redis is part of a cluster, so use redis.NewClusterClient")
	case fields["cluster_enabled"] != "1" && s.cluster != nil:
		// Its queues and counters would have other names than a plain client's.
		return driver.Refuse("this Redis is not a cluster, so use redis.NewClient or redis.NewFailoverClient")
	case !s.allowEviction && limit != "0" && policy != "noeviction":
		return driver.Refuse("this Redis may evict a held lock, with maxmemory %q and maxmemory-policy %q: set maxmemory-policy to noeviction, or accept the risk with redisstore.WithEvictionRisk", limit, policy)
	case fields["role"] == "master":
		return nil
	case v.wasPrimary || s.cluster != nil:
		return errors.New("the primary has become a replica")
	}
	return driver.Refuse("this Redis is a replica, and locks need the primary: check the address, and do not set ReplicaOnly")
}

// judge fails the ops whose answers cannot be relied on. unconfirmed says why
// replicas may not have them.
func (v *survey) judge(ops []*op, unconfirmed error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, o := range ops {
		switch {
		case v.unsafe != nil && !o.verb.releases() && !o.verb.renews() && (o.err == nil || errors.Is(v.unsafe, driver.ErrRefused)):
			o.err = v.unsafe
		case o.err == nil && o.promises():
			o.err = unconfirmed
		}
		if o.err != nil {
			v.taken = time.Time{} // the node may be another by now
		}
	}
}
