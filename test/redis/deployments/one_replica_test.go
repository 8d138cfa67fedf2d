package deployments

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/runtime/storetest/faultnet"
	"github.com/lockgen/lockgen/test/redis/redistest"
	"github.com/lockgen/lockgen/test/testserver"
)

// goesOnWithin is the time that docs/redis.md states for a replica that dies.
const goesOnWithin = 10 * time.Second

func wantToGoOn(t *testing.T, p *process, key string) {
	t.Helper()
	start := time.Now()
	eventually(t, func() error { return p.try(key) })
	if took := time.Since(start); took > goesOnWithin+2*slack {
		t.Errorf("calls went on after %v", took)
	}
}

// Both servers are as a hosted service has them.
func TestPromotedReplicaGrantsAtOnce(t *testing.T) {
	t.Parallel()
	servers := testserver.StartReplicated(t, 1, testserver.RedisVolatile(), volatileLRU)
	d, proxy := behindProxy(t, servers.Primary)
	a := newProcess(t, d)
	hold := a.hold(key)
	a.wantCharged("1", true)

	servers.Primary.Kill(t)
	do(t, servers.Replicas[0], "REPLICAOF", "NO", "ONE")
	proxy.Switch(servers.Replicas[0].Addr)
	for _, p := range []*process{newProcess(t, d), a} {
		must(t, p.try("free"))
		want(t, p.try(key), lock.ErrBusy)
		p.wantCharged("1", false)
	}
	a.wantCharged("2", true)
	must(t, release(hold))
}

// It shows no trace of its replica, which may have replaced it.
func TestRestartedPrimaryStillNeedsItsReplica(t *testing.T) {
	t.Parallel()
	servers := testserver.StartReplicated(t, 1)
	d := redistest.Lone(servers.Primary)
	must(t, newProcess(t, d).try(key))
	do(t, servers.Replicas[0], "REPLICAOF", "NO", "ONE")
	servers.Primary.Restart(t)
	must(t, newProcess(t, redistest.Lone(servers.Replicas[0])).try(key))
	want(t, newProcess(t, d).try(key), lock.ErrUnavailable, "0 of 1 replicas")
}

func TestReplicaDiesAtAPlainAddress(t *testing.T) {
	t.Parallel()
	servers := testserver.StartReplicated(t, 1)
	d := redistest.Lone(servers.Primary)
	plain, managed := newProcess(t, d), newProcess(t, d, redisstore.WithManagedFailover())
	must(t, plain.try(key))
	servers.Replicas[0].Kill(t)
	want(t, plain.try(key), lock.ErrUnavailable, "WithManagedFailover")
	wantToGoOn(t, managed, key)
	want(t, plain.try(key), lock.ErrUnavailable, "WithManagedFailover")
}

// A watchedShard is a primary with one replica, and those who decide on a failover.
type watchedShard struct {
	redistest.Deployment
	primary, replica *testserver.Redis
	voters           []*testserver.Redis // other than the primary
}

func forEachQuorum(t *testing.T, test func(*testing.T, watchedShard)) {
	t.Run("sentinels", func(t *testing.T) {
		t.Parallel()
		s := testserver.StartSentinel(t, 1, time.Minute)
		d := asUser(t, redistest.Sentinel(s), documentedRules(t, "Locks", "Sentinel")...)
		defer wantNoDenials(t, redistest.Lone(s.Primary))
		test(t, watchedShard{d, s.Primary, s.Replicas[0], s.Sentinels[1:]})
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		c := testserver.StartCluster(t)
		m := newMigration(t, c, "{hot}")
		shard := watchedShard{Deployment: redistest.Cluster(c), primary: m.from, replica: c.AddReplica(t, m.from)}
		for _, node := range c.Nodes {
			if node != m.from {
				shard.voters = append(shard.voters, node)
			}
		}
		test(t, shard)
	})
}

func TestPrimaryGoesOnAloneWhileAMajorityConfirms(t *testing.T) {
	t.Parallel()
	forEachQuorum(t, func(t *testing.T, s watchedShard) {
		a, b := newProcess(t, s.Deployment), newProcess(t, s.Deployment)
		across := a.hold("{hot}across")
		must(t, b.try("{hot}free"))
		s.replica.Kill(t)
		wantToGoOn(t, b, "{hot}free")
		must(t, newProcess(t, s.Deployment).try("{hot}free"))
		want(t, b.try("{hot}across"), lock.ErrBusy)
		must(t, release(across))

		// Now the majority could be promoting the replica.
		alone := b.hold("{hot}alone")
		for _, voter := range s.voters {
			voter.Pause(t)
		}
		select {
		case <-alone.Context().Done():
			want(t, release(alone), lock.ErrLost, "no quorum confirms")
		case <-time.After(3*time.Second + 2*slack):
			t.Error("a hold goes on though no quorum confirms its primary")
		}
		want(t, b.try("{hot}free"), lock.ErrUnavailable)
	})
}

// The old primary is not told, and has a client that knows no better.
func TestPrimaryWhoseReplicaWasPromotedIsNotConfirmed(t *testing.T) {
	t.Parallel()
	s := testserver.StartSentinel(t, 1, time.Minute)
	do(t, s.Primary, "ACL", "SETUSER", "default", "-slaveof", "-replicaof") // so the sentinels cannot demote it
	stale := newProcess(t, redistest.Lone(s.Primary))
	must(t, stale.try(key))
	forceFailover(t, s, s.Primary)
	awaitNewPrimary(t, s, s.Primary)
	must(t, newProcess(t, redistest.Sentinel(s)).try(key))
	for end := time.Now().Add(goesOnWithin); time.Now().Before(end); {
		want(t, stale.try(key), lock.ErrUnavailable)
	}
}

func TestSuccessorWaitsForHoldersThatItMissed(t *testing.T) {
	t.Parallel()
	servers := testserver.StartReplicated(t, 1)
	primary, replica := servers.Primary, servers.Replicas[0]
	a := newProcess(t, redistest.Lone(primary), redisstore.WithManagedFailover())
	must(t, a.try(key))
	replica.Pause(t)
	do(t, primary, "CLIENT", "KILL", "TYPE", "replica")
	wantToGoOn(t, a, key)
	missed := a.hold(key)

	primary.Pause(t)
	replica.Resume(t)
	do(t, replica, "REPLICAOF", "NO", "ONE")
	newProcess(t, redistest.Lone(replica), redisstore.WithManagedFailover()).hold(key)
	if missed.Context().Err() == nil {
		t.Error("safety violation: the key has two live holders")
	}
}

// Sentinels that have not heard of a failover undo it.
func TestPromotionThatIsUndoneHasNoSecondHolder(t *testing.T) {
	t.Parallel()
	servers := testserver.StartReplicated(t, 1)
	primary, replica := servers.Primary, servers.Replicas[0]
	must(t, newProcess(t, redistest.Lone(primary)).try(key))
	do(t, replica, "REPLICAOF", "NO", "ONE")
	link := faultnet.NewLink()
	missed := processOn(t, redisstore.New(redistest.Lone(replica).Client(t, link.Dial)), time.Minute).hold(key)

	link.Cut()
	do(t, replica, "REPLICAOF", "127.0.0.1", primary.Port)
	primary.AwaitReplicas(t, 1)
	newProcess(t, redistest.Lone(primary)).hold(key)
	if missed.Context().Err() == nil {
		t.Error("safety violation: the key has two live holders")
	}
}

func TestLoadingReplicaFailsNoCall(t *testing.T) {
	t.Parallel()
	servers := testserver.StartReplicated(t, 1)
	primary := servers.Primary
	needRedis7(t, primary, "it can be told to load slowly")
	do(t, primary, "EVAL", "for i = 1, 400 do redis.call('SET', 'page:' .. i, string.rep(i, 500)) end return 0", 0)
	tr := startTraffic(t, redistest.Lone(primary), hotKeys) // no call may fail

	// It takes 10 ms over each key, and sends its newlines in between.
	slow := testserver.StartRedis(t, testserver.RedisConfig("key-load-delay 10000", "loading-process-events-interval-bytes 1024", "repl-diskless-load disabled"))
	do(t, slow, "REPLICAOF", "127.0.0.1", primary.Port)
	eventually(t, func() error {
		if info := fmt.Sprint(do(t, primary, "INFO", "replication")); !strings.Contains(info, "state=online,offset=0,") {
			return fmt.Errorf("no replica is loading:\n%s", info)
		}
		return nil
	})
	must(t, newProcess(t, redistest.Lone(primary)).try(key))
	primary.AwaitReplicas(t, 2)
	tr.awaitProgress()
	tr.stop()
}

// No call is made while the second primary has its replica, so no process sees that.
func TestPromotedReplicaIsReplacedInTurn(t *testing.T) {
	t.Parallel()
	servers := testserver.StartReplicated(t, 1)
	first, second := servers.Primary, servers.Replicas[0]
	must(t, newProcess(t, redistest.Lone(first)).try(key))
	do(t, second, "REPLICAOF", "NO", "ONE")
	must(t, newProcess(t, redistest.Lone(second)).try(key))

	do(t, first, "REPLICAOF", "127.0.0.1", second.Port)
	second.AwaitReplicas(t, 1)
	do(t, first, "REPLICAOF", "NO", "ONE")
	newProcess(t, redistest.Lone(first)).hold(key)
	want(t, newProcess(t, redistest.Lone(second)).try(key), lock.ErrUnavailable, "0 of 1 replicas")
}
