package redisstore

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/driver"
)

// infoEvery is how old an INFO may be before another goes along with a batch.
const infoEvery = 2 * time.Second

// serverInfo is the cached INFO reply of a node. It never changes.
type serverInfo struct {
	taken         time.Time
	fault         error // why the node must not grant
	replicationID string
	wasPrimary    bool
	replicas      int       // how many must acknowledge a write
	fewerSince    time.Time // since when there have been fewer than that
}

func (n *node) infoIsDue(info *serverInfo, now time.Time) bool {
	return (!n.store.allowEviction || !n.store.skipReplicas) && (n.infoStale.Load() || now.Sub(info.taken) > infoEvery)
}

// askForInfo adds INFO to pipe, and returns what reads the answer.
func (n *node) askForInfo(ctx context.Context, pipe redis.Pipeliner) func() *serverInfo {
	note := new(redis.StringCmd)
	if s := n.store; s.cluster == nil && !s.skipReplicas {
		note = pipe.Get(ctx, s.keys.replicasNote())
	}
	reply := pipe.Info(ctx, "memory", "replication", "commandstats", "cluster")
	return func() *serverInfo {
		n.infoMu.Lock()
		defer n.infoMu.Unlock()
		info := *n.info.Load()
		switch err := reply.Err(); {
		case err == nil:
			fields := parseInfo(reply.Val())
			info.taken, info.wasPrimary = time.Now(), info.wasPrimary || fields["role"] == "master"
			info.fault = n.store.faultIn(fields, info.wasPrimary)
			n.countReplicas(&info, fields, note.Val())
			n.infoStale.Store(false)
		case strings.Contains(strings.ToLower(err.Error()), "'info'"): // denied, or unknown
			info.fault = driver.Refuse("INFO is needed to check for eviction and replicas; allow it, or accept both risks with redisstore.WithEvictionRisk and WithFailoverRisk: %w", err)
		case info.taken.IsZero():
			info.fault = classify(err)
		}
		n.info.Store(&info)
		return &info
	}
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

func (s *Store) faultIn(fields map[string]string, wasPrimary bool) error {
	limit, policy := fields["maxmemory"], fields["maxmemory_policy"]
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
	case wasPrimary || s.cluster != nil:
		return errors.New("the primary has become a replica")
	}
	return driver.Refuse("this Redis is a replica, and locks need the primary: check the address, and do not set ReplicaOnly")
}

// judge returns the error of o, also if its answer cannot be relied on.
// unconfirmed says why replicas may not have the answer.
func (n *node) judge(o *op, unconfirmed error) error {
	err, fault := o.err, n.info.Load().fault
	switch {
	case fault != nil && !o.finishes() && (err == nil || errors.Is(fault, driver.ErrRefused)):
		err = fault
	case err == nil && o.needsAcks():
		err = unconfirmed
	}
	if err != nil {
		n.infoStale.Store(true)
	}
	return err
}
