package redisstore

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/lockgen/lockgen/runtime/driver"
)

const (
	maxReplicaLag = 2         // the silence, in seconds, after which a replica is gone
	maxBehind     = 256 << 10 // the bytes that a replica makes up for in a few ms
)

// A serverStatus is what a server says of itself in INFO. Hosted services leave some
// fields out, which then get the value that is safe.
type serverStatus struct {
	replication
	runID      string
	uptime     int64 // in whole seconds; -1 if unknown
	cluster    bool
	appendOnly bool
	eviction   string // the policy, if there is a limit on memory; "unknown" if INFO does not say

	wasReplica     bool // in this run
	refusedResyncs int  // how often a replica asked to go on from data that this server lacks
	syncs          int  // how often it has begun to feed a replica
}

// replication is that section of INFO.
type replication struct {
	role                 string
	replID, formerReplID string // the replication id, and the one before a promotion
	backlog              bool

	hidden  bool // the replicas are not listed, so only WAIT can tell of them
	inStep  int  // replicas that have the data, and acknowledge writes
	syncing int  // connected, but still fetching or loading the data
	behind  int  // those of inStep that are far behind another
}

type infoFields map[string]string

func parseInfo(info string) infoFields {
	fields := infoFields{}
	for _, line := range strings.Split(info, "\n") {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fields[name] = value
		}
	}
	return fields
}

func (f infoFields) positive(name string) bool { return f[name] != "" && f[name] != "0" }

func (f infoFields) status() serverStatus {
	uptime, err := strconv.ParseInt(f["uptime_in_seconds"], 10, 64)
	if err != nil {
		uptime = -1
	}
	eviction := f["maxmemory_policy"]
	if f["maxmemory"] == "0" || eviction == "noeviction" {
		eviction = ""
	} else if eviction == "" {
		eviction = "unknown"
	}
	// Before Redis 7 there is no such counter, and a restarted primary has no former id.
	r := f.replication()
	wasReplica := f.positive("total_net_repl_input_bytes") || r.formerReplID != "" && strings.HasPrefix(f["redis_version"], "6.")
	return serverStatus{
		replication: r, runID: f["run_id"], uptime: uptime, eviction: eviction,
		cluster: f.positive("cluster_enabled"), appendOnly: f.positive("aof_enabled"),
		wasReplica: wasReplica, refusedResyncs: numberAfter("", f["sync_partial_err"]),
		syncs: numberAfter("", f["sync_full"]) + numberAfter("", f["sync_partial_ok"]),
	}
}

func (f infoFields) replication() replication {
	r := replication{role: f["role"], replID: f["master_replid"], backlog: f.positive("repl_backlog_active")}
	if strings.Trim(f["master_replid2"], "0") != "" {
		r.formerReplID = f["master_replid2"]
	}
	connected, err := strconv.Atoi(f["connected_slaves"])
	r.hidden = err != nil
	var offsets []int
	for i := range connected {
		replica := f["slave"+strconv.Itoa(i)]
		offset := numberAfter("offset=", replica)
		switch {
		case replica == "" || strings.HasPrefix(replica, "ip=0.0.0.0,"):
			r.hidden = true
		case strings.Contains(replica, ",port=0,"):
			// A backup is being fetched.
		case !strings.Contains(replica, "state=online") || offset == 0 && f.positive("master_repl_offset"):
			r.syncing++ // one that loads is online and keeps its lag low, but acknowledges nothing
		case numberAfter("lag=", replica) <= maxReplicaLag:
			r.inStep++
			offsets = append(offsets, offset)
		}
	}
	for _, offset := range offsets {
		if slices.Max(offsets)-offset > maxBehind {
			r.behind++
		}
	}
	return r
}

// withJoining counts replicas as syncing until they have caught up with what was
// written while they loaded. joining is how many were syncing when last seen. Any
// other replica that falls behind is still waited for.
func (r replication) withJoining(joining int) replication {
	catchingUp := min(r.behind, max(joining-r.syncing, 0))
	r.inStep, r.syncing = r.inStep-catchingUp, r.syncing+catchingUp
	return r
}

// numberAfter reads one item of a list such as "state=online,offset=14,lag=0".
func numberAfter(name, list string) int {
	_, rest, _ := strings.Cut(list, name)
	digits, _, _ := strings.Cut(rest, ",")
	n, _ := strconv.Atoi(digits)
	return n
}

// faultIn returns why a server must not grant, or nil if it may.
func (s *Store) faultIn(f serverStatus, wasPrimary bool) error {
	switch {
	case f.cluster && s.cluster == nil:
		return driver.Refuse("redisstore: this Redis is part of a cluster: use redis.NewClusterClient")
	case !f.cluster && s.cluster != nil:
		// Its queues and counters would have other names than a plain client's.
		return driver.Refuse("redisstore: this Redis is not a cluster: use redis.NewClient or redis.NewFailoverClient")
	case strings.HasPrefix(f.eviction, "allkeys") && !s.allowEviction:
		return driver.Refuse("redisstore: this Redis may evict a held lock or a record, with maxmemory-policy %q: set it to noeviction or volatile-lru, or accept the risk with redisstore.WithEvictionRisk", f.eviction)
	case f.role == "master":
		return nil
	case wasPrimary || s.cluster != nil:
		return errors.New("redisstore: the primary has become a replica")
	}
	return driver.Refuse("redisstore: this Redis is a replica, and locks need the primary: check the address, and do not set ReplicaOnly")
}
