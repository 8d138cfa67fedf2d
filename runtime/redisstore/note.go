package redisstore

import (
	"context"
	"encoding/json"
	"time"

	"github.com/redis/go-redis/v9"
)

// docs/redis.md has the argument that these figures belong to.
const (
	// replicaGrace is how long a replica is still waited for after it has gone.
	// It may have been promoted, and the others take a moment to follow it.
	replicaGrace = 5 * time.Second

	// A successor that had its primary's note within freshFor knows that the primary
	// has granted nothing alone. Any other waits for such holders to give up.
	freshFor      = 3 * time.Second
	takeoverPause = 2 * time.Second

	// maxReplicatedTerm limits the terms on a server without an append-only file. If
	// it restarts, any replicas copy its loss, and it grants nothing for that long.
	maxReplicatedTerm = 30 * time.Second

	// retireAfter is when a primary without a replica counts as a lone server.
	retireAfter = time.Hour
)

// A note is what processes have seen of a primary's replicas. They keep it in the
// primary, so it also reaches the replica that takes over. A server that never had
// a replica has none. Times are in ms, by the server's clock.
type note struct {
	RunID      string `json:"run"`
	History    string `json:"history"`
	Replicas   int    `json:"replicas"`            // in step or syncing, or gone for less than replicaGrace
	Joining    int    `json:"joining,omitempty"`   // those of them that are syncing
	Needed     bool   `json:"needed,omitempty"`    // it had a replica that could take over
	Seen       int64  `json:"seen,omitempty"`      // when one was last in step
	Short      int64  `json:"short,omitempty"`     // since when one is missing
	Sole       bool   `json:"sole,omitempty"`      // it was the only replica of its predecessor, and has had none since
	Syncs      int    `json:"syncs,omitempty"`     // that it had begun before it took over
	Sentinels  int    `json:"sentinels,omitempty"` // the most that were connected
	Witnessed  bool   `json:"witnessed,omitempty"` // some process could let it go on alone
	Resyncs    int    `json:"resyncs,omitempty"`   // that it has refused
	GrantsFrom int64  `json:"grants_from,omitempty"`
}

// An observation is what a note is brought up to date with.
type observation struct {
	facts
	now         int64
	sentinels   int
	witnessed   bool
	lostReplica bool // no note knows of it, but one has come and gone
	justStarted bool // this process has yet to see the server past its first seconds
}

// startedBy is the latest moment at which the server can have started.
func (o *observation) startedBy() int64 { return (o.now/1000 - o.uptime + 1) * 1000 }

// update returns the note as it should be now.
func (n note) update(o observation) note {
	if n.retired(o) {
		return note{}
	}
	isNew := n == note{}
	if !isNew && (n.RunID != o.runID || n.History != o.history) {
		n = n.takeOver(o)
	} else if n.Needed && !n.Sole && o.refusedResyncs > n.Resyncs && o.inStep+o.syncing == 1 {
		// The only replica is back with a history of its own. It may have been promoted
		// for a moment, and have holders that must find out.
		n.GrantsFrom = max(n.GrantsFrom, o.now+takeoverPause.Milliseconds())
	}
	// Replicas that come with another history show a restart that left no note.
	if o.refusedResyncs > 0 && !o.wasReplica && o.justStarted && (isNew || o.uptime <= 3) {
		n = n.forgotten(o)
	}
	if isNew && o.lostReplica && o.sentinels > 0 {
		n.Sentinels = 3 // a partition may hide some of them
	}
	n.Needed = n.Needed || o.inStep > 0 || o.hidden || o.lostReplica
	if !n.Needed && o.inStep+o.syncing == 0 {
		return note{}
	}
	n.RunID, n.History, n.Joining, n.Resyncs = o.runID, o.history, o.syncing, o.refusedResyncs
	n.Sentinels, n.Witnessed = max(n.Sentinels, o.sentinels), n.Witnessed || o.witnessed || o.sentinels > 0
	if o.inStep > 0 {
		n.Seen, n.Sole = o.now, false
	} else if o.syncs > n.Syncs && o.syncing == 0 && !o.hidden {
		n.Sole = false // a replica came and went while no process looked, and may have been promoted
	}

	present := o.inStep + o.syncing
	if present >= n.Replicas || n.shortFor(replicaGrace, o.now) {
		n.Replicas = max(present, 1)
	}
	if present == n.Replicas && o.inStep > 0 {
		n.Short = 0
	} else if n.Short == 0 {
		n.Short = o.now
	}
	return n
}

func (n note) shortFor(d time.Duration, now int64) bool {
	return n.Short != 0 && now-n.Short > d.Milliseconds()
}

func (n note) retired(o observation) bool {
	// A primary takes a new replication id when it drops its backlog, after repl-backlog-ttl.
	droppedBacklog := n.RunID == o.runID && n.History != o.history && !o.backlog
	return !o.hidden && !o.lostReplica && o.inStep+o.syncing == 0 && (droppedBacklog || n.RunID == o.runID && n.shortFor(retireAfter, o.now))
}

// takeOver returns the note of a server that finds that of another primary, or of
// its own earlier run. A snapshot has the same ids as a promotion leaves, but only
// a promoted replica was running when the note was written.
func (n note) takeOver(o observation) note {
	next := note{Replicas: 1, Needed: n.Needed, Seen: n.Seen, Sentinels: n.Sentinels, Witnessed: n.Witnessed, GrantsFrom: n.GrantsFrom}
	ranThrough := n.RunID == o.runID || o.wasReplica || o.uptime >= 0 && o.startedBy() <= n.Seen
	promoted := ranThrough && n.RunID != o.runID && o.formerID == n.History
	next.Sole, next.Syncs = promoted && n.Replicas == 1, o.syncs-o.syncing
	if (o.formerID != "" || o.hidden) && n.Witnessed && o.now-n.Seen > freshFor.Milliseconds() {
		next.GrantsFrom = max(next.GrantsFrom, o.now+takeoverPause.Milliseconds())
	}
	if !ranThrough && n.Needed {
		return next.forgotten(o)
	}
	return next
}

// forgotten returns the note of a primary that has restarted, and whose holders
// count on its replicas. Those will not keep what the primary has lost.
func (n note) forgotten(o observation) note {
	if until := o.startedBy() + maxReplicatedTerm.Milliseconds(); !o.appendOnly && o.uptime >= 0 && until > o.now {
		n.GrantsFrom, n.Needed = max(n.GrantsFrom, until), true
	}
	return n
}

// awaited is how many replicas must acknowledge a write, unless a witness lets the
// primary go on alone: all that are in step, since a failover may promote any of them.
func (n note) awaited(f facts) int {
	if n.Sole && f.inStep == 0 {
		return 0 // the former primary can get no acknowledgement any more
	}
	if n.Needed {
		return max(n.Replicas-f.syncing, 1)
	}
	return f.inStep
}

func parseNote(text string) (n note) {
	if json.Unmarshal([]byte(text), &n) != nil {
		return note{}
	}
	return n
}

func (n note) String() string {
	if n == (note{}) {
		return ""
	}
	text, _ := json.Marshal(n) // plain fields never fail
	return string(text)
}

// swapNote stores a note unless another process has changed it. It reports whether it did.
func swapNote(ctx context.Context, client *redis.Client, key, from, to string) (bool, error) {
	return client.Eval(ctx, noteSource, []string{key}, from, to).Bool()
}
