package redisstore

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// replicaTimeout leaves room for an answer within driver.DeadlineGrace.
	replicaTimeout = 300 * time.Millisecond

	// replicaGrace is how long a replica is still waited for after it has gone.
	// It may have been promoted, and the others take a moment to follow it.
	replicaGrace = 5 * time.Second

	// maxReplicaLag is the silence, in seconds, after which a replica is gone.
	maxReplicaLag = 2

	// noteLasts is how long the count of replicas outlives the last process.
	noteLasts = time.Hour
)

// errServerChanged is the error of a write that went out before it was known how
// many replicas it needs. The op is sent again.
var errServerChanged = errors.New("the server or its replicas have changed")

// askToConfirm adds a WAIT to pipe, with an INFO that shows whether it waits for
// enough replicas. It returns what says why the writes before them do not count.
func (n *node) askToConfirm(ctx context.Context, pipe redis.Pipeliner, info *serverInfo, replicas int, refresh bool) func() error {
	enough := func() bool { return true }
	if refresh {
		read := n.askForInfo(ctx, pipe)
		enough = func() bool { return read().replicas <= replicas }
	} else if replicas > 0 {
		// Since the last refresh a replica may have joined, or the pool may have
		// come to have connections to both the old primary and the new.
		reply := pipe.Info(ctx, "replication")
		enough = func() bool {
			fields := parseInfo(reply.Val())
			_, inStep, _ := replicasIn(fields)
			return inStep <= replicas && fields["master_replid"] == info.replicationID
		}
	}
	acks := redis.NewIntResult(0, nil)
	if replicas > 0 {
		acks = redis.NewIntCmd(ctx, "wait", replicas, replicaTimeout.Milliseconds())
		_ = pipe.Process(ctx, acks) // only queues
	}
	return func() error {
		if !enough() {
			return errServerChanged
		}
		if acks.Err() == nil && int(acks.Val()) < replicas {
			return fmt.Errorf("%d of %d replicas acknowledged the write within %v, so a failover could lose it"+
				" (a primary that had replicas needs one; redisstore.WithFailoverRisk does without)", acks.Val(), replicas, replicaTimeout)
		}
		return acks.Err()
	}
}

// countReplicas settles how many replicas must acknowledge: all that are in
// step. One would not do, since a failover may promote another.
func (n *node) countReplicas(info *serverInfo, fields map[string]string, noted string) {
	if n.store.skipReplicas {
		return
	}
	connected, inStep, syncing := replicasIn(fields)
	// The backlog outlives the last replica by repl-backlog-ttl, so even a
	// client that has just started knows a primary that may have been deposed.
	// A backup leaves one too, but is no PSYNC.
	promoted := strings.Trim(fields["master_replid2"], "0") != ""
	hadReplica := info.replicas > 0 || promoted || numberAfter("calls=", fields["cmdstat_psync"]) > syncing
	if connected > syncing || hadReplica && fields["repl_backlog_active"] == "1" {
		inStep = max(inStep, 1)
	}
	if fields["master_replid"] != info.replicationID {
		info.replicas = min(info.replicas, 1) // what the former primary had says little
	}
	info.replicationID = fields["master_replid"]
	if n.store.cluster == nil && fields["role"] == "master" {
		n.share(info, inStep, noted)
	}
	switch {
	case inStep >= info.replicas, !info.fewerSince.IsZero() && time.Since(info.fewerSince) > replicaGrace:
		info.replicas, info.fewerSince = inStep, time.Time{}
	case info.fewerSince.IsZero():
		info.fewerSince = time.Now()
	}
}

func replicasIn(fields map[string]string) (connected, inStep, syncing int) {
	connected, _ = strconv.Atoi(fields["connected_slaves"])
	for i := range connected {
		replica := fields["slave"+strconv.Itoa(i)]
		switch {
		case !strings.Contains(replica, "state=online") || strings.Contains(replica, ",port=0,"):
			syncing++ // or fetching a backup
		case numberAfter("lag=", replica) <= maxReplicaLag:
			inStep++
		}
	}
	return connected, inStep, syncing
}

// share pools the count with other processes, through a note in Redis. One that
// starts in the middle of a failover would otherwise miss the promoted replica,
// and make do with another that has yet to follow it.
func (n *node) share(info *serverInfo, inStep int, noted string) {
	client, key := n.client, n.store.keys.replicasNote()
	// Neither write is waited for: the next refresh makes it again.
	switch others := numberAfter(info.replicationID+"=", noted); {
	case others > inStep:
		info.replicas = max(info.replicas, others)
		go client.Do(context.Background(), "pexpire", key, replicaGrace.Milliseconds(), "lt")
	case inStep > 1:
		go client.Set(context.Background(), key, info.replicationID+"="+strconv.Itoa(inStep), noteLasts)
	}
}

// numberAfter reads one item of a list such as "state=online,offset=14,lag=0".
func numberAfter(name, list string) int {
	_, rest, _ := strings.Cut(list, name)
	digits, _, _ := strings.Cut(rest, ",")
	n, _ := strconv.Atoi(digits)
	return n
}
