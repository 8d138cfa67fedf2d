package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/driver"
)

// replicaTimeout leaves room for an answer within driver.DeadlineGrace.
const replicaTimeout = 300 * time.Millisecond

// askToConfirm adds to pipe a WAIT, and an INFO that shows whether the rules still
// hold. The function that it returns reads their replies, and fails if the
// writes before them must not be relied on.
func (n *node) askToConfirm(ctx context.Context, pipe redis.Pipeliner, info *serverInfo, writes, refresh bool) func(*redis.Client) error {
	check := func(*redis.Client) error { return nil }
	if refresh {
		read := n.askForInfo(ctx, pipe, info.stateKey)
		check = func(client *redis.Client) error {
			next, err := read(client, info.declareKeys)
			if err == nil && (next.rules != info.rules || next.runID != info.runID || next.fault != nil && info.fault == nil || next.state.GrantsFrom != info.state.GrantsFrom) {
				return errServerChanged
			}
			return err
		}
	} else if writes {
		// Since the last refresh a replica may have joined, or the pool may have
		// come to have connections to both the old primary and the new.
		reply := pipe.Info(ctx, "replication")
		check = func(*redis.Client) error {
			r := parseInfo(reply.Val()).replication().withJoining(info.state.Joining)
			if reply.Err() == nil && (r.inStep > info.replicas || r.replID != info.replID || r.role != info.role) {
				return errServerChanged
			}
			return reply.Err()
		}
	}
	var acks *redis.Cmd
	if writes && info.replicas > 0 {
		acks = pipe.Do(ctx, "wait", info.replicas, replicaTimeout.Milliseconds())
	}
	return func(client *redis.Client) error {
		if err := check(client); err != nil || acks == nil {
			return err
		}
		got, err := acks.Int()
		if err == nil && got < info.replicas {
			return n.unacknowledged(got, info)
		}
		return err
	}
}

// confirmsWrites reports whether a write needs more than the script's own reply.
func (n *node) confirmsWrites(info *serverInfo) bool {
	// With a backlog, Redis 6 puts its scripts in its snapshots, so they do not show a restart.
	return !n.store.skipReplicas && (info.replicas > 0 || info.alone || info.backlog && !info.appendOnly)
}

func (n *node) unacknowledged(got int, info *serverInfo) error {
	advice := "calls go on once the sentinels or the cluster confirm that this is still the primary"
	switch {
	case info.hidden && info.state.Seen == 0:
		advice = "if this server, which does not list its replicas, has none, use redisstore.WithFailoverRisk"
	case got > 0 || n.store.managedFailover:
		advice = "calls go on in a few seconds without a replica that is gone"
	case info.state.Sentinels == 0 && !info.cluster:
		advice = "bring a replica back, or use redisstore.WithManagedFailover if your provider stops the old primary before it promotes a replica"
	}
	return fmt.Errorf("redisstore: %d of %d replicas acknowledged the write within %v, so a failover could lose it: %s", got, info.replicas, replicaTimeout, advice)
}

// replicaReplies are what an observation needs beside INFO.
type replicaReplies struct {
	time        *redis.TimeCmd
	state       *redis.StringCmd
	subscribers *redis.MapStringIntCmd
}

func (n *node) askAboutReplicas(ctx context.Context, pipe redis.Pipeliner, stateKey string) replicaReplies {
	r := replicaReplies{pipe.Time(ctx), new(redis.StringCmd), new(redis.MapStringIntCmd)}
	if stateKey != "" {
		r.state = pipe.Get(ctx, stateKey)
	}
	if n.store.cluster == nil {
		r.subscribers = pipe.PubSubNumSub(ctx, helloChannel, n.store.scope.quorum) // none, if it is denied
	}
	return r
}

// applyReplicaState brings the node's replica state up to date, and sets the rules that follow from it.
func (n *node) applyReplicaState(ctx context.Context, client *redis.Client, info, last *serverInfo, r replicaReplies) error {
	s, err := n.store, r.state.Err()
	if moved, _ := redirection(err); moved != "" {
		info.stateKey = "" // its slot is migrating
	} else if err := cmp.Or(r.time.Err(), err); err != nil && !errors.Is(err, redis.Nil) {
		return err
	}
	// What this process remembers counts if a restart has lost the stored state, or if it cannot be written.
	info.storedState = r.state.Val()
	before := parseReplicaState(info.storedState)
	if sameRun := info.runID == last.runID; sameRun && info.storedState == last.storedState || info.storedState == "" && (!sameRun || info.stateKey == "") {
		before = last.state
	}

	info.serverTime, info.replication = r.time.Val().UnixMilli(), info.withJoining(before.Joining)
	if info.hidden {
		info.inStep, err = n.countHidden(ctx, client, last)
		if err != nil {
			return err
		}
	}
	o := observation{
		serverStatus: info.serverStatus, now: info.serverTime,
		sentinels: int(r.subscribers.Val()[helloChannel]), mayRunAlone: s.managedFailover || s.cluster != nil,
		justStarted: info.runID != last.runID || last.taken.Before(last.startGrace),
	}
	if !before.Needed && info.backlog && info.inStep == 0 {
		// A primary keeps its replication backlog for repl-backlog-ttl after its last replica has
		// left. A backup also creates a backlog, but only a replica sends the command PSYNC.
		o.lostReplica = numberAfter("calls=", parseInfo(client.Info(ctx, "commandstats").Val())["cmdstat_psync"]) > info.syncing
	}
	info.state = before.update(o)
	if err := n.storeReplicaState(ctx, client, info); err != nil {
		return err
	}

	if wait := time.Duration(info.state.GrantsFrom-o.now) * time.Millisecond; wait > max(time.Until(info.grantsFrom), 0) {
		info.grantsFrom = time.Now().Add(wait)
	}
	info.replicas = info.state.awaited(info.serverStatus)
	if info.replicas > 0 && info.inStep == 0 {
		confirmed := s.managedFailover || n.quorum.ask(info, r.subscribers.Val()[s.scope.quorum] > 0)
		if confirmed && info.state.shortFor(replicaGrace, o.now) {
			info.replicas, info.byQuorum = 0, !s.managedFailover
		}
	}
	info.alone = info.replicas == 0 && info.state.Needed
	return nil
}

// countHidden returns 1 if a server that does not list its replicas has any.
func (n *node) countHidden(ctx context.Context, client *redis.Client, last *serverInfo) (int, error) {
	if last.inStep > 0 && !n.infoStale.Load() {
		return 1, nil // no WAIT has failed since
	}
	got, err := client.Do(ctx, "wait", 1, (replicaTimeout / 3).Milliseconds()).Int()
	if err == nil {
		n.monitor.Answered()
	}
	return min(got, 1), err
}

// storeReplicaState writes the state, ahead of any grant that relies on it.
func (n *node) storeReplicaState(ctx context.Context, client *redis.Client, info *serverInfo) error {
	key, from, to := info.stateKey, info.storedState, info.state.String()
	if key == "" || from == to {
		return nil
	}
	swap := func(ctx context.Context, client *redis.Client) (bool, error) {
		return client.Eval(ctx, replicaStateSource, []string{key}, from, to).Bool()
	}
	// If only the time has changed, no grant has to wait for the write.
	unchanged := parseReplicaState(from)
	if unchanged.Seen > 0 {
		unchanged.Seen = info.state.Seen
	}
	if unchanged == info.state {
		go func() {
			ctx, cancel := context.WithTimeout(context.Background(), driver.MaxReplyTimeout)
			defer cancel()
			_, _ = swap(ctx, n.client.WithTimeout(driver.MaxReplyTimeout)) // an older time is on the safe side
		}()
		return nil
	}
	swapped, err := swap(ctx, client)
	switch {
	case swapped:
		info.storedState = to
	case err == nil:
		return errServerChanged
	case !errors.As(err, new(redis.Error)):
		return err
	}
	return nil
}
