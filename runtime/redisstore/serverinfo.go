package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/driver"
)

// infoEvery is how old an INFO may be before another goes along with a batch.
const infoEvery = 2 * time.Second

// serverInfo is what is known of a node, and what follows from it. It never changes.
type serverInfo struct {
	serverStatus
	rules
	taken       time.Time
	serverTime  int64 // then, in ms
	noInfo      bool  // the server gives no INFO, and the user has accepted that
	wasPrimary  bool
	declareKeys bool // scripts must name every key that they may touch
	scripts     *scripts
	incarnation *incarnation

	fault      error     // why the node must not grant
	grantsFrom time.Time // until then earlier holders may be running
	startGrace time.Time // the part of that which follows from the server's start

	state       replicaState
	stateKey    string
	storedState string // as this process last read or wrote it
}

// rules say how a write must be made. If the rules have changed by the time it arrives,
// the write is made again.
type rules struct {
	replicas int  // how many must acknowledge
	alone    bool // no replica acknowledges, although one may take over
	byQuorum bool // that is allowed only while a quorum confirms the primary
	evicts   bool // the server evicts keys that have a TTL
}

// errServerChanged is the error of a write that was made under the wrong rules.
// The op is sent again.
var errServerChanged = errors.New("redisstore: the server or its replicas have changed")

// mayForget reports whether the node could forget a key that it has granted, in a
// restart or a failover, so that its holders have to check on it.
func (i *serverInfo) mayForget() bool {
	return i.alone || i.role == "master" && !i.appendOnly && i.inStep == 0 && i.replicas == 0 && !i.hidden
}

// keepsRecords reports whether a record would survive a crash of the server. A
// primary keeps taking records while its replica is being replaced.
func (i *serverInfo) keepsRecords() bool {
	return i.appendOnly || i.replicas > 0 || i.state.Seen > 0 || i.inStep > 0 || i.wasReplica || i.hidden && !i.alone
}

// termOf is how long a holder may count on a lease.
func (i *serverInfo) termOf(lease time.Duration) time.Duration {
	if i.role == "master" && !i.appendOnly { // it has replicas, or may get them during the term
		return min(lease, maxReplicatedTerm)
	}
	return lease
}

// refresh asks the node about itself, in a round trip of its own.
func (n *node) refresh(ctx context.Context, client *redis.Client) (info *serverInfo, err error) {
	for range 3 {
		pipe, s, stateKey := client.Pipeline(), n.store, n.store.keys.replicaState("")
		if s.cluster != nil {
			stateKey = n.stateKeyOnCluster(ctx, client)
		} else {
			// go-redis drops a connection to a demoted primary if its first command fails to write.
			pipe.Del(ctx, s.scope.unused)
		}
		// Some servers let a script use only the keys that it has declared.
		undeclared := redis.NewCmdResult(nil, redis.Nil)
		if stateKey != "" {
			undeclared = pipe.Eval(ctx, "return redis.call('EXISTS', KEYS[1] .. '-unused')", []string{stateKey})
		}
		read := n.askForInfo(ctx, pipe, stateKey)
		execute(ctx, pipe)
		info, err = read(client, undeclared.Err() != nil)
		if !errors.Is(err, errServerChanged) {
			break
		}
	}
	return info, err
}

// askForInfo adds its questions to pipe, and returns a function that reads the
// answers and replaces the node's info.
func (n *node) askForInfo(ctx context.Context, pipe redis.Pipeliner, stateKey string) func(_ *redis.Client, declareKeys bool) (*serverInfo, error) {
	s, began := n.store, time.Now()
	reply := pipe.Info(ctx) // before Redis 7 it takes one section only
	var aboutReplicas replicaReplies
	if !s.skipReplicas {
		aboutReplicas = n.askAboutReplicas(ctx, pipe, stateKey)
	}
	return func(client *redis.Client, declareKeys bool) (*serverInfo, error) {
		last, f := n.info.Load(), parseInfo(reply.Val()).status()
		info := &serverInfo{taken: began, declareKeys: declareKeys, scripts: last.scripts, stateKey: stateKey}
		if err := reply.Err(); err != nil && (!errors.As(err, new(redis.Error)) || !infoDenied.MatchString(err.Error())) {
			return nil, err
		} else if err != nil || f.role == "" { // denied or unknown, or a stand-in for Redis
			info.noInfo = s.allowEviction && s.skipReplicas
			if !info.noInfo {
				info.fault = driver.Refuse("redisstore: the check for eviction and replicas needs INFO: allow it, or accept both risks with redisstore.WithEvictionRisk and WithFailoverRisk: %w",
					cmp.Or(err, errors.New("the server's INFO has no role")))
			}
			return n.setInfo(info), nil
		}
		n.monitor.Answered()
		if f.replID != "" && f.replID == last.formerReplID && began.Sub(last.taken) < infoEvery {
			return nil, errors.New("redisstore: the connection leads to the former primary")
		}
		if last.mayForget() && began.After(last.taken) && (f.runID != last.runID || f.role != "master") {
			n.revoke(last.incarnation, "Redis has restarted or been replaced")
		}
		info.serverStatus, info.wasPrimary = f, last.wasPrimary || f.role == "master"
		info.evicts = f.eviction != "" && !strings.HasPrefix(f.eviction, "allkeys")
		info.fault = s.faultIn(f, info.wasPrimary)
		info.applyStartGrace(last)
		if f.role != "master" || f.cluster != (s.cluster != nil) {
			info.state = last.state
		} else if !s.skipReplicas {
			if err := n.applyReplicaState(ctx, client, info, last, aboutReplicas); err != nil {
				return nil, err
			}
		}
		return n.setInfo(info), nil
	}
}

// applyStartGrace holds back the grants of a server that may have forgotten its keys in a
// restart, until their holders have found out.
func (i *serverInfo) applyStartGrace(last *serverInfo) {
	if i.appendOnly || i.runID == "" {
		return
	}
	if i.runID == last.runID && !last.appendOnly {
		i.startGrace = last.startGrace
	} else {
		// A restart empties the cache of scripts. With scripts of its own for each run,
		// a process that has missed the restart gets NOSCRIPT in place of a grant.
		i.scripts = newScripts("-- " + i.runID + "\n")
		if i.uptime >= 0 {
			i.startGrace = time.Now().Add(startGrace - time.Duration(max(i.uptime-1, 0))*time.Second)
		}
	}
	i.grantsFrom = i.startGrace
}

// setInfo makes info the node's, unless that has a later one, which it then returns.
func (n *node) setInfo(info *serverInfo) *serverInfo {
	n.infoMu.Lock()
	defer n.infoMu.Unlock()
	last := n.info.Load()
	if last.taken.After(info.taken) {
		return last
	}
	if last.alone && info.replicas > 0 && info.inStep == 0 {
		n.revoke(last.incarnation, noQuorum)
	}
	if info.runID != last.runID && n.behindSentinels() {
		go n.locatePrimary()
	}
	info.incarnation = last.incarnation
	if info.incarnation.err() != nil {
		info.incarnation = new(incarnation)
	}
	n.info.Store(info)
	n.infoStale.Store(info.fault != nil)
	n.health.confirm(info.taken)
	return info
}

// mustRefresh reports whether info is too doubtful to send anything under it.
func (n *node) mustRefresh(info *serverInfo, now time.Time) bool {
	// The first seconds of a server may have shown that it is not new.
	return !info.noInfo && (n.infoStale.Load() || info.incarnation.err() != nil || info.taken.Before(info.startGrace) && now.After(info.startGrace))
}

// A notYetError holds back a request that can go at a known time.
type notYetError struct {
	until time.Time
	why   string
}

func (e *notYetError) Error() string {
	return fmt.Sprintf("redisstore: %s: grants resume in %v", e.why, time.Until(e.until).Round(time.Second))
}

// admit returns why o must not be sent, or nil if it may.
func (n *node) admit(o *op, info *serverInfo, now time.Time) error {
	switch {
	case o.servesHolder():
		return nil
	case info.fault != nil:
		return info.fault
	case o.verb == swapRecord && o.record.next.State != driver.Absent && !info.keepsRecords() && !n.store.allowRecordLoss:
		return driver.Refuse("redisstore: this Redis has neither an append-only file nor a replica, so a crash would lose its idempotency records and tickets: " +
			"set appendonly yes, keep them in a database with lock.WithRecords, or accept the loss with redisstore.WithRecordLossRisk")
	case o.acquires() && now.Before(info.grantsFrom):
		return &notYetError{info.grantsFrom, "Redis has restarted or been replaced, and holders that it does not know of may still be running"}
	case o.verb != readRecord && info.replicas > 0 && info.inStep == 0 && info.state.shortFor(replicaGrace, info.serverTime) && n.quorum.undecided():
		n.infoStale.Store(true)
		return &notYetError{now.Add(100 * time.Millisecond), "the primary has lost its replica"}
	}
	return nil
}
