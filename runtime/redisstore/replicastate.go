package redisstore

import (
	"encoding/json"
	"time"
)

const (
	// replicaGrace is how long a replica is still waited for after it has gone.
	// It may have been promoted, and the others take a moment to follow it.
	replicaGrace = 5 * time.Second

	// A primary goes on alone no sooner than replicaGrace after it last saw a replica.
	// So a promoted replica whose state is younger than freshFor has missed no grant.
	// Any other grants nothing for takeoverPause. By then the holders of the old primary
	// have stopped, since they do so after giveUpAfter without an answer from it.
	freshFor      = 3 * time.Second
	takeoverPause = 2 * time.Second

	// maxReplicatedTerm limits the terms on a server without an append-only file. If
	// it restarts, any replicas copy its loss, and it grants nothing for that long.
	maxReplicatedTerm = 30 * time.Second

	// retireAfter is when a primary without a replica counts as a lone server.
	retireAfter = time.Hour
)

// A replicaState is what processes have seen of a primary's replicas. They keep it in the
// primary, so it also reaches the replica that takes over. A server that never had
// a replica has none. Times are in ms, by the server's clock.
type replicaState struct {
	RunID       string `json:"run"`                   // the primary's run id
	ReplID      string `json:"history"`               // the primary's replication id
	Replicas    int    `json:"replicas"`              // how many replicas are in step or syncing, or gone for less than replicaGrace
	Joining     int    `json:"joining,omitempty"`     // how many of those replicas are syncing
	Needed      bool   `json:"needed,omitempty"`      // the primary has had a replica that could take over
	Seen        int64  `json:"seen,omitempty"`        // when a replica was last in step
	Short       int64  `json:"short,omitempty"`       // since when a replica has been missing
	Sole        bool   `json:"sole,omitempty"`        // the primary was the only replica of the former primary, and has had no replica since
	Syncs       int    `json:"syncs,omitempty"`       // how often the primary had begun to feed a replica before it took over
	Sentinels   int    `json:"sentinels,omitempty"`   // the most sentinels that were connected to the primary at once
	MayRunAlone bool   `json:"witnessed,omitempty"`   // some process could let the primary grant without a replica
	Resyncs     int    `json:"resyncs,omitempty"`     // how often the primary has refused a replica's partial resync
	GrantsFrom  int64  `json:"grants_from,omitempty"` // the primary grants nothing before this time, since earlier holders may be running
}

// An observation is what one INFO, and the commands beside it, have shown.
type observation struct {
	serverStatus
	now         int64
	sentinels   int
	mayRunAlone bool
	lostReplica bool // a replica has come and gone, though the state does not say so
	justStarted bool // this process has yet to see the server past its first seconds
}

// startedBy is the latest moment at which the server can have started.
func (o *observation) startedBy() int64 { return (o.now/1000 - o.uptime + 1) * 1000 }

// update returns the state as it should be now.
func (s replicaState) update(o observation) replicaState {
	if s.retired(o) {
		return replicaState{}
	}
	isNew := s == replicaState{}
	if !isNew && (s.RunID != o.runID || s.ReplID != o.replID) {
		s = s.takeOver(o)
	} else if s.Needed && !s.Sole && o.refusedResyncs > s.Resyncs && o.inStep+o.syncing == 1 {
		// The only replica is back with writes of its own. It may have been promoted
		// for a moment, and have holders that must find out.
		s.GrantsFrom = max(s.GrantsFrom, o.now+takeoverPause.Milliseconds())
	}
	// Replicas that have data which this server lacks show that it has restarted, and lost the state.
	if o.refusedResyncs > 0 && !o.wasReplica && o.justStarted && (isNew || o.uptime <= 3) {
		s = s.afterRestart(o)
	}
	if isNew && o.lostReplica && o.sentinels > 0 {
		s.Sentinels = 3 // a partition may hide some of them
	}
	s.Needed = s.Needed || o.inStep > 0 || o.hidden || o.lostReplica
	if !s.Needed && o.inStep+o.syncing == 0 {
		return replicaState{}
	}
	s.RunID, s.ReplID, s.Joining, s.Resyncs = o.runID, o.replID, o.syncing, o.refusedResyncs
	s.Sentinels, s.MayRunAlone = max(s.Sentinels, o.sentinels), s.MayRunAlone || o.mayRunAlone || o.sentinels > 0
	if o.inStep > 0 {
		s.Seen, s.Sole = o.now, false
	} else if o.syncs > s.Syncs && o.syncing == 0 && !o.hidden {
		s.Sole = false // a replica came and went while no process looked, and may have been promoted
	}

	present := o.inStep + o.syncing
	if present >= s.Replicas || s.shortFor(replicaGrace, o.now) {
		s.Replicas = max(present, 1)
	}
	if present == s.Replicas && o.inStep > 0 {
		s.Short = 0
	} else if s.Short == 0 {
		s.Short = o.now
	}
	return s
}

func (s replicaState) shortFor(d time.Duration, now int64) bool {
	return s.Short != 0 && now-s.Short > d.Milliseconds()
}

// retired reports whether the primary counts as a lone server again.
func (s replicaState) retired(o observation) bool {
	// A primary takes a new replication id when it drops its backlog, after repl-backlog-ttl.
	droppedBacklog := s.RunID == o.runID && s.ReplID != o.replID && !o.backlog
	return !o.hidden && !o.lostReplica && o.inStep+o.syncing == 0 && (droppedBacklog || s.RunID == o.runID && s.shortFor(retireAfter, o.now))
}

// takeOver returns the state of a server that finds that of another primary, or of
// its own earlier run. A snapshot has the same ids as a promotion leaves, but only
// a promoted replica was running when the state was written.
func (s replicaState) takeOver(o observation) replicaState {
	next := replicaState{Replicas: 1, Needed: s.Needed, Seen: s.Seen, Sentinels: s.Sentinels, MayRunAlone: s.MayRunAlone, GrantsFrom: s.GrantsFrom}
	ranThrough := s.RunID == o.runID || o.wasReplica || o.uptime >= 0 && o.startedBy() <= s.Seen
	promoted := ranThrough && s.RunID != o.runID && o.formerReplID == s.ReplID
	next.Sole, next.Syncs = promoted && s.Replicas == 1, o.syncs-o.syncing
	if (o.formerReplID != "" || o.hidden) && s.MayRunAlone && o.now-s.Seen > freshFor.Milliseconds() {
		next.GrantsFrom = max(next.GrantsFrom, o.now+takeoverPause.Milliseconds())
	}
	if !ranThrough && s.Needed {
		return next.afterRestart(o)
	}
	return next
}

// afterRestart returns the state of a primary that has restarted, and whose holders
// count on its replicas. Those will not keep what the primary has lost.
func (s replicaState) afterRestart(o observation) replicaState {
	if until := o.startedBy() + maxReplicatedTerm.Milliseconds(); !o.appendOnly && o.uptime >= 0 && until > o.now {
		s.GrantsFrom, s.Needed = max(s.GrantsFrom, until), true
	}
	return s
}

// awaited is how many replicas must acknowledge a write, unless a quorum lets the
// primary go on alone: all that are in step, since a failover may promote any of them.
func (s replicaState) awaited(f serverStatus) int {
	if s.Sole && f.inStep == 0 {
		return 0 // the former primary can get no acknowledgement any more
	}
	if s.Needed {
		return max(s.Replicas-f.syncing, 1)
	}
	return f.inStep
}

func parseReplicaState(text string) (s replicaState) {
	if json.Unmarshal([]byte(text), &s) != nil {
		return replicaState{}
	}
	return s
}

func (s replicaState) String() string {
	if s == (replicaState{}) {
		return ""
	}
	text, _ := json.Marshal(s) // plain fields never fail
	return string(text)
}
