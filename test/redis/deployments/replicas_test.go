package deployments

import (
	"fmt"
	"testing"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/test/redis/redistest"
	"github.com/lockgen/lockgen/test/testserver"
)

func TestLoneServerIsNeverAskedToWait(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	d := redistest.Lone(server)
	wantPromptHandOver(t, newProcess(t, d), newProcess(t, d), key)
	if calls := field(do(t, server, "INFO", "commandstats"), "cmdstat_wait"); calls != "" {
		t.Errorf("WAIT was sent: %s", calls)
	}
}

func TestStalledReplicaStopsGrants(t *testing.T) {
	t.Parallel()
	servers := testserver.StartReplicated(t, 1)
	d := redistest.Lone(servers.Primary)
	old := newProcess(t, d)
	must(t, old.try(key))

	servers.Replicas[0].Pause(t)
	want(t, old.try(key), lock.ErrUnavailable)
	want(t, newProcess(t, d).try(key), lock.ErrUnavailable)
	wantNothingLeft(t, d)
	must(t, newProcess(t, d, redisstore.WithFailoverRisk()).try(key))

	servers.Replicas[0].Resume(t)
	eventually(t, func() error { return old.try(key) })
}

func TestStalledReplicaStopsHandOffs(t *testing.T) {
	t.Parallel()
	servers := testserver.StartReplicated(t, 1)
	d := redistest.Lone(servers.Primary)
	a, b := newProcess(t, d), newProcess(t, d)
	hold := a.hold(key)
	entered := make(chan error, 1)
	go func() {
		_, err := b.acquire(key, lock.Write)
		entered <- err
	}()
	b.awaitWaiter(key)

	servers.Replicas[0].Pause(t)
	must(t, release(hold))
	want(t, <-entered, lock.ErrUnavailable, "replicas")
	wantNothingLeft(t, d)
}

func TestGrantsGoOnWhenOneOfTwoReplicasDies(t *testing.T) {
	t.Parallel()
	servers := testserver.StartReplicated(t, 2)
	p := newProcess(t, redistest.Lone(servers.Primary))
	must(t, p.try(key))

	servers.Replicas[0].Kill(t)
	want(t, p.try(key), lock.ErrUnavailable) // it may have been promoted
	eventually(t, func() error { return p.try(key) })
}

func TestReplicasCanBeRetired(t *testing.T) {
	t.Parallel()
	servers := testserver.StartReplicated(t, 1)
	p := newProcess(t, redistest.Lone(servers.Primary))
	servers.Replicas[0].Kill(t)
	want(t, p.try(key), lock.ErrUnavailable)

	do(t, servers.Primary, "CONFIG", "SET", "repl-backlog-ttl", 1)
	eventually(t, func() error { return p.try(key) })
}

// The old primary is not told, and goes on taking writes.
func TestDeposedPrimaryDoesNotGrant(t *testing.T) {
	t.Parallel()
	servers := testserver.StartReplicated(t, 1)
	deposed, promoted := redistest.Lone(servers.Primary), redistest.Lone(servers.Replicas[0])
	old := processOn(t, redisstore.New(deposed.Client(t, nil)), 2*slack)
	stranded := old.hold("held")

	do(t, servers.Replicas[0], "REPLICAOF", "NO", "ONE")
	want(t, old.try(key), lock.ErrUnavailable)
	want(t, newProcess(t, deposed).try(key), lock.ErrUnavailable) // it never saw the replica

	// Nor do its renewals count, so the holder stops before the key is granted anew.
	successor := newProcess(t, promoted).hold("held")
	if stranded.Context().Err() == nil {
		t.Error("safety violation: both primaries have a live holder of one key")
	}
	want(t, release(stranded), lock.ErrLost)
	if token(successor) <= token(stranded) {
		t.Errorf("safety violation: the token went from %d to %d", token(stranded), token(successor))
	}
}

func TestReplicaThatJoinsLaterIsWaitedFor(t *testing.T) {
	t.Parallel()
	primary := testserver.StartRedis(t)
	p := newProcess(t, redistest.Lone(primary))
	must(t, p.try(key))

	replica := testserver.StartRedis(t, testserver.RedisConfig(fmt.Sprint("replicaof 127.0.0.1 ", primary.Port)))
	primary.AwaitReplicas(t, 1)
	replica.Pause(t)
	eventually(t, func() error {
		if p.try(key) == nil {
			return fmt.Errorf("a grant counts without %s", replica.Addr)
		}
		return nil
	})
}

func TestProcessThatStartsDuringAFailoverIsNotGranted(t *testing.T) {
	t.Parallel()
	servers := testserver.StartReplicated(t, 2)
	deposed, admin := redistest.Lone(servers.Primary), servers.Primary.Client(t)
	running := newProcess(t, deposed)
	eventually(t, func() error {
		if err := running.try(key); err != nil {
			return err
		}
		return admin.Get(t.Context(), "lock:~lockgen1:primary").Err()
	})

	do(t, servers.Replicas[0], "REPLICAOF", "NO", "ONE")
	want(t, newProcess(t, deposed).try(key), lock.ErrUnavailable)
	// If the replica has only died, short-lived processes get their turn too.
	eventually(t, func() error { return newProcess(t, deposed).try(key) })
}

// A failover may promote a replica that has only just joined.
func TestNewReplicaIsWaitedForAtOnce(t *testing.T) {
	t.Parallel()
	servers := testserver.StartReplicated(t, 1)
	newcomer := testserver.StartRedis(t)
	p := newProcess(t, redistest.Lone(servers.Primary))
	must(t, p.try(key))

	do(t, newcomer, "REPLICAOF", "127.0.0.1", servers.Primary.Port)
	servers.Primary.AwaitReplicas(t, 2)
	must(t, p.try(key))
	do(t, newcomer, "REPLICAOF", "NO", "ONE")
	want(t, p.try(key), lock.ErrUnavailable)
}
