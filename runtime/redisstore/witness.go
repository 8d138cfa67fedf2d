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
	// Every 2 s each sentinel publishes on this channel of the primary whom it takes for the primary.
	helloChannel = "__sentinel__:hello"
	helloCounts  = 3 * time.Second

	// The primaries of a cluster are asked.
	askClusterEvery = 500 * time.Millisecond
	answerCounts    = 1500 * time.Millisecond

	// settleFor is how long a majority must stand before it counts. A primary that
	// was frozen first reads the hellos from before its replacement.
	settleFor = 300 * time.Millisecond

	witnessLingers = 30 * time.Second // after the last question, which outlasts the pause between renewals
)

// A witness says whether those who could replace a primary still stand by it: a
// majority of the sentinels, or of the cluster's primaries. Without one, a primary
// cannot tell a replica that has died from one that has been promoted.
type witness struct {
	node *node

	mu       sync.Mutex
	started  time.Time // zero unless it runs
	asked    time.Time
	voters   int
	votes    map[string]time.Time // until when each counts
	majority time.Time            // since when there is one
	vetoed   time.Time            // until when a voter's word for another primary counts
}

// ask starts to collect votes if need be, and reports whether they vouch for the
// server of info. listening says that the subscription to hellos is on that server.
func (w *witness) ask(info *serverInfo, listening bool) bool {
	collect := w.listenToSentinels
	if w.node.store.cluster != nil {
		collect, listening = w.askCluster, true
	} else if info.note.Sentinels == 0 {
		return false
	}
	w.mu.Lock()
	w.voters, w.asked = max(w.voters, info.note.Sentinels), time.Now()
	if w.started.IsZero() {
		w.started, w.votes, w.majority = w.asked, map[string]time.Time{}, time.Time{}
		go func() {
			for w.wanted() {
				collect()
				time.Sleep(askClusterEvery)
			}
		}()
	}
	w.mu.Unlock()
	return listening && w.vouches()
}

// wanted reports whether to go on. If not, the witness counts as stopped from here on.
func (w *witness) wanted() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if info := w.node.info.Load(); time.Since(w.asked) > witnessLingers || info.inStep > 0 && info.taken.After(w.asked) {
		w.started, w.votes = time.Time{}, nil
	}
	return !w.started.IsZero()
}

func (w *witness) vouches() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	return w.hasMajority(now) && now.Sub(w.majority) > settleFor
}

// undecided reports that the votes have had too little time to come in.
func (w *witness) undecided() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Since(w.started) < helloCounts
}

// The caller holds w.mu.
func (w *witness) hasMajority(now time.Time) bool {
	count := 0
	for _, until := range w.votes {
		if now.Before(until) {
			count++
		}
	}
	return 2*count > max(w.voters, len(w.votes)) && now.After(w.vetoed)
}

// vote notes what one of so many voters says.
func (w *witness) vote(voter string, voters int, inFavour bool, until time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.votes == nil {
		return
	}
	if now := time.Now(); !w.hasMajority(now) {
		w.majority = now
	}
	w.voters, w.votes[voter] = max(w.voters, voters), until
	if !inFavour {
		w.vetoed = until
	}
}

// listenToSentinels collects votes until its connection fails. They come through the
// primary, so it needs neither the addresses of the sentinels nor their passwords.
func (w *witness) listenToSentinels() {
	ctx, cancel := context.WithTimeout(context.Background(), driver.MaxReplyTimeout)
	defer cancel()
	n := w.node
	client, err := connect(ctx, n.client)
	if err != nil {
		return
	}
	defer func() { _ = client.Close() }()
	// By pattern, so as not to be counted as a sentinel. The second channel shows which server this is.
	conn := client.PSubscribe(ctx, helloChannel)
	defer func() { _ = conn.Close() }()
	for err = conn.Subscribe(ctx, n.store.scope.witness); err == nil && w.wanted(); {
		var received any
		received, err = conn.ReceiveTimeout(context.Background(), helloCounts)
		if m, ok := received.(*redis.Message); ok {
			// The sentinel's address, port, id and epoch; the primary's name, address, port and epoch.
			if hello := strings.Split(m.Payload, ","); len(hello) == 8 {
				until := time.Now().Add(helloCounts)
				w.vote(hello[2], 0, names(hello[5], hello[6], client.remote), until)
			}
		}
	}
}

// names reports whether a host and a port stand for addr.
func names(host, port string, addr net.Addr) bool {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	ips, _ := net.DefaultResolver.LookupHost(ctx, host) // a sentinel may announce a name; an unknown one is no match
	return slices.ContainsFunc(ips, func(ip string) bool { return net.JoinHostPort(ip, port) == addr.String() })
}

// askCluster collects one round of votes.
func (w *witness) askCluster() {
	ask := func(client *redis.Client) []clusterNode {
		ctx, cancel := context.WithTimeout(context.Background(), answerCounts)
		defer cancel()
		return primariesIn(client.WithTimeout(answerCounts).ClusterNodes(ctx).Val())
	}
	primaries := ask(w.node.client)
	self := slices.IndexFunc(primaries, func(p clusterNode) bool { return p.has("myself") })
	if self < 0 {
		return
	}
	voters := w.node.store.cluster.known()
	if len(voters) < len(primaries) {
		w.node.store.cluster.remap()
	}
	for _, voter := range voters {
		go func() {
			until, view := time.Now().Add(answerCounts), ask(voter.client)
			if i := slices.IndexFunc(view, func(p clusterNode) bool { return p.has("myself") }); i >= 0 {
				inFavour := slices.ContainsFunc(view, func(p clusterNode) bool {
					return p.id == primaries[self].id && !p.has("fail") && !p.has("fail?")
				})
				w.vote(view[i].id, max(len(view), len(primaries)), inFavour, until)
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

// noteKeyOnCluster names a key in the node's first slot, or none if it does not tell.
func (n *node) noteKeyOnCluster(ctx context.Context, client *redis.Client) string {
	if n.store.skipReplicas {
		return ""
	}
	for _, p := range primariesIn(client.ClusterNodes(ctx).Val()) {
		if p.has("myself") {
			n.monitor.Answered()
			return n.store.keys.note(string(appendTag(nil, p.firstSlot)))
		}
	}
	return ""
}
