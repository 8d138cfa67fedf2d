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
// hold. It returns what says why the writes before them do not count.
func (n *node) askToConfirm(ctx context.Context, pipe redis.Pipeliner, info *serverInfo, writes, refresh bool) func(*redis.Client) error {
	check := func(*redis.Client) error { return nil }
	if refresh {
		read := n.askForInfo(ctx, pipe, info.noteKey)
		check = func(client *redis.Client) error {
			next, err := read(client, info.declareKeys)
			if err == nil && (next.rules != info.rules || next.runID != info.runID || next.fault != nil && info.fault == nil || next.note.GrantsFrom != info.note.GrantsFrom) {
				return errServerChanged
			}
			return err
		}
	} else if writes {
		// Since the last refresh a replica may have joined, or the pool may have
		// come to have connections to both the old primary and the new.
		reply := pipe.Info(ctx, "replication")
		check = func(*redis.Client) error {
			r := parseInfo(reply.Val()).replication().withJoining(info.note.Joining)
			if reply.Err() == nil && (r.inStep > info.replicas || r.history != info.history || r.role != info.role) {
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
	advice := "calls go on once the sentinels or the cluster vouch for this primary"
	switch {
	case info.hidden && info.note.Seen == 0:
		advice = "this server does not list its replicas; if it has none, use redisstore.WithFailoverRisk"
	case got > 0 || n.store.managedFailover:
		advice = "calls go on in a few seconds without a replica that is gone"
	case info.note.Sentinels == 0 && !info.cluster:
		advice = "a primary that had a replica needs one, as it may have been replaced; if your provider stops the old primary before it promotes a replica, use redisstore.WithManagedFailover"
	}
	return fmt.Errorf("%d of %d replicas acknowledged the write within %v, so a failover could lose it (%s)", got, info.replicas, replicaTimeout, advice)
}

// noteReplies are the answers that a note is made from, beside INFO.
type noteReplies struct {
	time        *redis.TimeCmd
	note        *redis.StringCmd
	subscribers *redis.MapStringIntCmd
}

func (n *node) askForNote(ctx context.Context, pipe redis.Pipeliner, noteKey string) noteReplies {
	r := noteReplies{pipe.Time(ctx), new(redis.StringCmd), new(redis.MapStringIntCmd)}
	if noteKey != "" {
		r.note = pipe.Get(ctx, noteKey)
	}
	if n.store.cluster == nil {
		r.subscribers = pipe.PubSubNumSub(ctx, helloChannel, n.store.scope.witness) // none, if it is denied
	}
	return r
}

// applyNote brings the node's note up to date, and sets the rules that follow from it.
func (n *node) applyNote(ctx context.Context, client *redis.Client, info, last *serverInfo, r noteReplies) error {
	s, err := n.store, r.note.Err()
	if moved, _ := redirection(err); moved != "" {
		info.noteKey = "" // its slot is migrating
	} else if err = cmp.Or(r.time.Err(), err); err != nil && !errors.Is(err, redis.Nil) {
		return err
	}
	// What this process remembers counts if a restart has lost the stored note, or if it cannot be written.
	info.storedNote = r.note.Val()
	before := parseNote(info.storedNote)
	if sameRun := info.runID == last.runID; sameRun && info.storedNote == last.storedNote || info.storedNote == "" && (!sameRun || info.noteKey == "") {
		before = last.note
	}

	info.serverTime, info.replication = r.time.Val().UnixMilli(), info.withJoining(before.Joining)
	if info.hidden {
		if info.inStep, err = n.countHidden(ctx, client, last); err != nil {
			return err
		}
	}
	o := observation{
		facts: info.facts, now: info.serverTime,
		sentinels: int(r.subscribers.Val()[helloChannel]), witnessed: s.managedFailover || s.cluster != nil,
		justStarted: info.runID != last.runID || last.taken.Before(last.startGrace),
	}
	if !before.Needed && info.backlog && info.inStep == 0 {
		// The backlog outlives the last replica by repl-backlog-ttl. A backup leaves one too, but is no PSYNC.
		o.lostReplica = numberAfter("calls=", parseInfo(client.Info(ctx, "commandstats").Val())["cmdstat_psync"]) > info.syncing
	}
	info.note = before.update(o)
	if err := n.storeNote(ctx, client, info); err != nil {
		return err
	}

	if wait := time.Duration(info.note.GrantsFrom-o.now) * time.Millisecond; wait > max(time.Until(info.grantsFrom), 0) {
		info.grantsFrom = time.Now().Add(wait)
	}
	info.replicas = info.note.awaited(info.facts)
	if info.replicas > 0 && info.inStep == 0 {
		vouched := s.managedFailover || n.witness.ask(info, r.subscribers.Val()[s.scope.witness] > 0)
		if vouched && info.note.shortFor(replicaGrace, o.now) {
			info.replicas, info.byWitness = 0, !s.managedFailover
		}
	}
	info.alone = info.replicas == 0 && info.note.Needed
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

// storeNote writes the note, ahead of any grant that relies on it.
func (n *node) storeNote(ctx context.Context, client *redis.Client, info *serverInfo) error {
	key, from, to := info.noteKey, info.storedNote, info.note.String()
	if key == "" || from == to {
		return nil
	}
	unchanged := parseNote(from)
	if unchanged.Seen > 0 {
		unchanged.Seen = info.note.Seen
	}
	if unchanged == info.note {
		go func() {
			ctx, cancel := context.WithTimeout(context.Background(), driver.MaxReplyTimeout)
			defer cancel()
			_, _ = swapNote(ctx, n.client.WithTimeout(driver.MaxReplyTimeout), key, from, to) // an older time is on the safe side
		}()
		return nil
	}
	swapped, err := swapNote(ctx, client, key, from, to)
	switch {
	case swapped:
		info.storedNote = to
	case err == nil:
		return errServerChanged
	case !errors.As(err, new(redis.Error)):
		return err
	}
	return nil
}
