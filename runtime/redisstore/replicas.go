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

// errUnchecked is the error of a promise that went out before it was known how
// many replicas it needs. The op is sent again.
var errUnchecked = errors.New("the server or its replicas have changed")

type unacknowledgedError struct{ got, need int }

func (u *unacknowledgedError) Error() string {
	return fmt.Sprintf("%d of %d replicas acknowledged the write within %v, so a failover could lose it"+
		" (a primary that had replicas needs one; redisstore.WithFailoverRisk does without)", u.got, u.need, replicaTimeout)
}

// countReplicas settles how many replicas must acknowledge: all that are in
// step. One would not do, since a failover may promote another.
func (v *survey) countReplicas(fields map[string]string, noted string) {
	connected, inStep, syncing := replicasIn(fields)
	// The backlog outlives the last replica by repl-backlog-ttl, so even a
	// client that has just started knows a primary that may have been deposed.
	// A backup leaves one too, but is no PSYNC.
	promoted := strings.Trim(fields["master_replid2"], "0") != ""
	hadReplica := v.replicas > 0 || promoted || numberAfter("calls=", fields["cmdstat_psync"]) > syncing
	if connected > syncing || hadReplica && fields["repl_backlog_active"] == "1" {
		inStep = max(inStep, 1)
	}
	if fields["master_replid"] != v.history {
		v.replicas = min(v.replicas, 1) // what the former primary had says little
	}
	if v.node.store.cluster == nil && fields["role"] == "master" {
		v.share(fields["master_replid"], inStep, noted)
	}
	switch {
	case inStep >= v.replicas, !v.fewerSince.IsZero() && time.Since(v.fewerSince) > replicaGrace:
		v.replicas, v.fewerSince = inStep, time.Time{}
	case v.fewerSince.IsZero():
		v.fewerSince = time.Now()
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

// recount is the short form of ask, and goes with every WAIT between surveys.
// In that time a replica may join and be promoted, or the pool may come to have
// connections to both the old primary and the new.
func recount(ctx context.Context, pipe redis.Pipeliner, history string) (enough func(awaited int) bool) {
	info := pipe.Info(ctx, "replication")
	return func(awaited int) bool {
		fields := parseInfo(info.Val())
		_, inStep, _ := replicasIn(fields)
		return inStep <= awaited && fields["master_replid"] == history
	}
}

func checkAcks(acks *redis.Cmd, awaited int) error {
	got, err := acks.Int()
	if err == nil && got < awaited {
		return &unacknowledgedError{got, awaited}
	}
	return err
}

// share pools the count with other processes, through a note in Redis. One that
// starts in the middle of a failover would otherwise miss the promoted replica,
// and make do with another that has yet to follow it.
func (v *survey) share(history string, inStep int, noted string) {
	client, key := v.node.client, v.node.store.keys.replicasNote()
	// Neither write is waited for: the next survey makes it again.
	switch others := numberAfter(history+"=", noted); {
	case others > inStep:
		v.replicas = max(v.replicas, others)
		go client.Do(context.Background(), "pexpire", key, replicaGrace.Milliseconds(), "lt")
	case inStep > 1:
		go client.Set(context.Background(), key, history+"="+strconv.Itoa(inStep), noteLasts)
	}
}

// numberAfter reads one item of a list such as "state=online,offset=14,lag=0".
func numberAfter(name, list string) int {
	_, rest, _ := strings.Cut(list, name)
	digits, _, _ := strings.Cut(rest, ",")
	n, _ := strconv.Atoi(digits)
	return n
}
