package redisstore

import (
	"context"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/driver"
)

const (
	// Every 2 s each sentinel publishes the primary's address on this channel of the
	// primary. Such a hello counts as a vote for helloCounts.
	helloChannel = "__sentinel__:hello"
	helloCounts  = 3 * time.Second

	// The primaries of a cluster have to be asked, and an answer counts for answerCounts.
	askClusterEvery = 500 * time.Millisecond
	answerCounts    = 1500 * time.Millisecond

	// settleFor is how long a majority must stand before it counts. A primary that
	// was frozen first reads the hellos from before its replacement.
	settleFor = 300 * time.Millisecond

	quorumLingers = 30 * time.Second // after the last call of ask; longer than the pause between renewals
)

// A quorum collects the votes of those who could replace a primary: the sentinels, or
// the cluster's primaries. Unless a majority confirms that it is still the primary, it
// cannot tell a replica that has died from one that has been promoted.
type quorum struct {
	node *node

	mu       sync.Mutex
	started  time.Time // zero unless it runs
	asked    time.Time
	voters   int
	votes    map[string]time.Time // until when each counts
	majority time.Time            // since when there is one
	vetoed   time.Time            // until when a vote for another primary counts
}

// ask starts to collect votes if need be, and reports whether they confirm the
// server of info. listening says that the subscription to hellos is on that server.
func (q *quorum) ask(info *serverInfo, listening bool) bool {
	collect := q.listenToSentinels
	if q.node.store.cluster != nil {
		collect, listening = q.askCluster, true
	} else if info.state.Sentinels == 0 {
		return false
	}
	q.mu.Lock()
	q.voters, q.asked = max(q.voters, info.state.Sentinels), time.Now()
	if q.started.IsZero() {
		q.started, q.votes, q.majority = q.asked, map[string]time.Time{}, time.Time{}
		go func() {
			for q.wanted() {
				collect()
				time.Sleep(askClusterEvery)
			}
		}()
	}
	q.mu.Unlock()
	return listening && q.confirms()
}

// wanted reports whether to go on. If not, the quorum counts as stopped from here on.
func (q *quorum) wanted() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if info := q.node.info.Load(); time.Since(q.asked) > quorumLingers || info.inStep > 0 && info.taken.After(q.asked) {
		q.started, q.votes = time.Time{}, nil
	}
	return !q.started.IsZero()
}

func (q *quorum) confirms() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := time.Now()
	return q.hasMajority(now) && now.Sub(q.majority) > settleFor
}

// undecided reports that the votes have had too little time to come in.
func (q *quorum) undecided() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return time.Since(q.started) < helloCounts
}

// The caller holds q.mu.
func (q *quorum) hasMajority(now time.Time) bool {
	count := 0
	for _, until := range q.votes {
		if now.Before(until) {
			count++
		}
	}
	return 2*count > max(q.voters, len(q.votes)) && now.After(q.vetoed)
}

// vote records what one of so many voters says.
func (q *quorum) vote(voter string, voters int, inFavour bool, until time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.votes == nil {
		return
	}
	if now := time.Now(); !q.hasMajority(now) {
		q.majority = now
	}
	q.voters, q.votes[voter] = max(q.voters, voters), until
	if !inFavour {
		q.vetoed = until
	}
}

// listenToSentinels collects votes until its connection fails. They come through the
// primary, so it needs neither the addresses of the sentinels nor their passwords.
func (q *quorum) listenToSentinels() {
	ctx, cancel := context.WithTimeout(context.Background(), driver.MaxReplyTimeout)
	defer cancel()
	n := q.node
	client, err := connect(ctx, n.client)
	if err != nil {
		return
	}
	defer func() { _ = client.Close() }()
	// By pattern, so as not to be counted as a sentinel. The second channel shows which server this is.
	conn := client.PSubscribe(ctx, helloChannel)
	defer func() { _ = conn.Close() }()
	for err = conn.Subscribe(ctx, n.store.scope.quorum); err == nil && q.wanted(); {
		var received any
		received, err = conn.ReceiveTimeout(context.Background(), helloCounts)
		if m, ok := received.(*redis.Message); ok {
			// The sentinel's address, port, id and epoch; the primary's name, address, port and epoch.
			if hello := strings.Split(m.Payload, ","); len(hello) == 8 {
				until := time.Now().Add(helloCounts)
				q.vote(hello[2], 0, isAddressOf(hello[5], hello[6], client.remote), until)
			}
		}
	}
}

// isAddressOf reports whether a host and a port stand for addr.
func isAddressOf(host, port string, addr net.Addr) bool {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	ips, _ := net.DefaultResolver.LookupHost(ctx, host) // a sentinel may announce a name; an unknown one is no match
	return slices.ContainsFunc(ips, func(ip string) bool { return net.JoinHostPort(ip, port) == addr.String() })
}

// askCluster collects one round of votes.
func (q *quorum) askCluster() {
	ask := func(client *redis.Client) []clusterNode {
		ctx, cancel := context.WithTimeout(context.Background(), answerCounts)
		defer cancel()
		return primariesIn(client.WithTimeout(answerCounts).ClusterNodes(ctx).Val())
	}
	primaries := ask(q.node.client)
	self := slices.IndexFunc(primaries, func(p clusterNode) bool { return p.has("myself") })
	if self < 0 {
		return
	}
	voters := q.node.store.cluster.known()
	if len(voters) < len(primaries) {
		q.node.store.cluster.remap()
	}
	for _, voter := range voters {
		go func() {
			until, view := time.Now().Add(answerCounts), ask(voter.client)
			if i := slices.IndexFunc(view, func(p clusterNode) bool { return p.has("myself") }); i >= 0 {
				inFavour := slices.ContainsFunc(view, func(p clusterNode) bool {
					return p.id == primaries[self].id && !p.has("fail") && !p.has("fail?")
				})
				q.vote(view[i].id, max(len(view), len(primaries)), inFavour, until)
			}
		}()
	}
}

// A clusterNode is a line of CLUSTER NODES.
type clusterNode struct {
	id        string
	flags     []string
	firstSlot uint16
}

func (c clusterNode) has(flag string) bool { return slices.Contains(c.flags, flag) }

// primariesIn returns the nodes that have slots, which are those that vote on a failover.
func primariesIn(reply string) (primaries []clusterNode) {
	for _, line := range strings.Split(reply, "\n") {
		if words := strings.Fields(line); len(words) > 8 {
			first, _, _ := strings.Cut(words[8], "-")
			if slot, err := strconv.ParseUint(first, 10, 14); err == nil {
				primaries = append(primaries, clusterNode{words[0], strings.Split(words[2], ","), uint16(slot)})
			}
		}
	}
	return primaries
}

// stateKeyOnCluster names a key in the node's first slot, or none if it does not tell.
func (n *node) stateKeyOnCluster(ctx context.Context, client *redis.Client) string {
	if n.store.skipReplicas {
		return ""
	}
	for _, p := range primariesIn(client.ClusterNodes(ctx).Val()) {
		if p.has("myself") {
			n.monitor.Answered()
			return n.store.keys.replicaState(string(appendTag(nil, p.firstSlot)))
		}
	}
	return ""
}
