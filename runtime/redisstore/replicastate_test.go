//go:build go1.26

package redisstore

import (
	"strings"
	"testing"
)

const second = 1000

// primary describes a server that has been up for a day, with so many replicas in step.
func primary(run, replID string, inStep int, now int64) observation {
	return observation{serverStatus: serverStatus{runID: run, uptime: 86400, replication: replication{replID: replID, backlog: true, inStep: inStep}}, now: now}
}

func TestReplicaIsWaitedForUntilItsGraceIsOver(t *testing.T) {
	var n replicaState
	for _, step := range []struct {
		at                       int64
		inStep, syncing, awaited int
	}{
		{1, 0, 1, 0}, // a first replica cannot take over while it loads
		{2, 1, 0, 1},
		{3, 2, 0, 2},
		{4, 1, 1, 1}, // one that syncs again has not been promoted
		{5, 2, 1, 2},
		{6, 1, 1, 2}, // but one that is gone may have been, whoever else is syncing
		{11, 1, 1, 2},
		{12, 1, 1, 1},
		{13, 0, 0, 2},
		{3000, 0, 0, 1},
		{3700, 0, 0, 0}, // retired
	} {
		o := primary("p", "h", step.inStep, step.at*second)
		o.syncing = step.syncing
		if n = n.update(o); n.awaited(o.serverStatus) != step.awaited {
			t.Errorf("at %+v, %d replicas are awaited: %v", step, n.awaited(o.serverStatus), n)
		}
	}
}

func TestTakeOver(t *testing.T) {
	const written = 1_000_000 * second
	promote := func(o *observation) { o.formerReplID = "h" }
	restart := func(o *observation) { o.formerReplID, o.uptime = "h", 0 }
	for name, c := range map[string]struct {
		replicas, sentinels int
		after               int64
		edit                func(*observation)
		awaited             int
		pause               int64
	}{
		"sole replica":                          {1, 0, 60, promote, 0, 0},
		"sole replica with a fresh state":       {1, 3, 2, promote, 0, 0},
		"its primary may have gone on alone":    {1, 3, 60, promote, 0, 2},
		"one of two":                            {2, 0, 2, promote, 1, 0},
		"sole replica of another primary":       {1, 0, 2, func(o *observation) { o.formerReplID = "x" }, 1, 0},
		"young replica":                         {1, 0, 1, func(o *observation) { restart(o); o.wasReplica = true }, 0, 0},
		"primary restarted from its snapshot":   {1, 0, 1, restart, 1, 31},
		"primary restarted with an append-only": {1, 0, 1, func(o *observation) { o.uptime, o.appendOnly = 0, true }, 1, 0},
	} {
		before := primary("p", "h", c.replicas, written)
		before.sentinels = c.sentinels
		o := primary("r", "next", 0, written+c.after*second)
		c.edit(&o)
		n := parseReplicaState(replicaState{}.update(before).String()).update(o)
		if pause := max(n.GrantsFrom-o.now, 0) / second; n.awaited(o.serverStatus) != c.awaited || pause != c.pause {
			t.Errorf("%s: %d replicas are awaited after a pause of %d s, want %d and %d", name, n.awaited(o.serverStatus), pause, c.awaited, c.pause)
		}
	}
}

func TestReplicaCountsOnceItHasCaughtUp(t *testing.T) {
	r := parseInfo(strings.Join([]string{
		"connected_slaves:4",
		"slave0:ip=10.0.0.1,port=6379,state=online,offset=9000000,lag=0",
		"slave1:ip=10.0.0.2,port=6379,state=online,offset=5000,lag=0",
		"slave2:ip=10.0.0.3,port=6379,state=online,offset=0,lag=1",
		"slave3:ip=10.0.0.4,port=0,state=send_bulk,offset=0,lag=0",
		"master_repl_offset:9000000",
	}, "\r\n")).replication()
	for joining, inStep := range map[int]int{0: 2, 1: 2, 2: 1} {
		if got := r.withJoining(joining); got.inStep != inStep || got.inStep+got.syncing != 3 {
			t.Errorf("with %d that were syncing: %+v, want %d of 3 in step", joining, got, inStep)
		}
	}
}
