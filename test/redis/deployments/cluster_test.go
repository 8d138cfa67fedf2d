package deployments

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/test/redis/redistest"
	"github.com/lockgen/lockgen/test/testserver"
)

func TestClusterKeysWithBraces(t *testing.T) {
	t.Parallel()
	d := redistest.Cluster(testserver.StartCluster(t))
	keys := []string{"a:{1}", "a:{1", "a:{}", "a:1}2", "{}{1}", "}{", "{{1}}", "plain"}
	const lease = 2 * time.Second
	for _, prefix := range []string{"lock:", "lock:{app}:"} {
		a := processOn(t, redisstore.New(d.Client(t, nil), redisstore.WithPrefix(prefix)), lease)
		b := newProcess(t, d, redisstore.WithPrefix(prefix))
		var holds []*lock.Hold
		var waiters []func() *lock.Hold
		for i, key := range keys {
			hold, err := a.acquire(key, lock.Mode(i%2))
			must(t, err)
			holds, waiters = append(holds, hold), append(waiters, b.queue(key))
		}
		time.Sleep(lease * 5 / 4)
		for i, hold := range holds {
			must(t, release(hold))
			must(t, release(waiters[i]()))
		}
		must(t, a.Do(t.Context(), keys[0], func(context.Context) error { return nil }, lock.AlsoKeys(keys[1:]...)))
	}
	wantNothingLeft(t, d)
}

func TestClusterReleaseIsNotBroadcast(t *testing.T) {
	t.Parallel()
	c := testserver.StartCluster(t)
	d := redistest.Cluster(c)
	wantPromptHandOver(t, newProcess(t, d), newProcess(t, d), key)
	wantPromptHandOver(t, newProcess(t, d, redisstore.WithRedisson()), newProcess(t, d, redisstore.WithRedisson()), key)

	broadcasts := func() (sent string) {
		for _, node := range c.Nodes {
			info := do(t, node, "CLUSTER", "INFO")
			sent += field(info, "cluster_stats_messages_publish_sent") + field(info, "cluster_stats_messages_publishshard_sent")
		}
		return sent
	}
	if sent := broadcasts(); sent != "" {
		t.Errorf("%s messages crossed the cluster bus", sent)
	}
	do(t, c.Nodes[0], "PUBLISH", "control", "")
	if broadcasts() == "" {
		t.Error("a real broadcast goes unnoticed")
	}
}

// A migration moves one slot the way that redis-cli does, a key at a time.
type migration struct {
	t        *testing.T
	cluster  *testserver.Cluster
	slot     int64
	from, to *testserver.Redis
}

// newMigration moves nothing yet.
func newMigration(t *testing.T, c *testserver.Cluster, key string) *migration {
	slot := do(t, c.Nodes[0], "CLUSTER", "KEYSLOT", "lock:"+key).(int64)
	owner := int(slot+1) * len(c.Nodes) / 16385
	return &migration{t, c, slot, c.Nodes[owner], c.Nodes[(owner+1)%len(c.Nodes)]}
}

func (m *migration) begin() {
	do(m.t, m.to, "CLUSTER", "SETSLOT", m.slot, "IMPORTING", do(m.t, m.from, "CLUSTER", "MYID"))
	do(m.t, m.from, "CLUSTER", "SETSLOT", m.slot, "MIGRATING", do(m.t, m.to, "CLUSTER", "MYID"))
}

func (m *migration) moveKeys() {
	for {
		keys := do(m.t, m.from, "CLUSTER", "GETKEYSINSLOT", m.slot, 1).([]any)
		if len(keys) == 0 {
			return
		}
		do(m.t, m.from, "MIGRATE", "127.0.0.1", m.to.Port, keys[0], 0, patience.Milliseconds())
		time.Sleep(10 * time.Millisecond)
	}
}

// finish also turns the migration round, so that the next one moves the slot back.
func (m *migration) finish() {
	id := do(m.t, m.to, "CLUSTER", "MYID")
	do(m.t, m.to, "CLUSTER", "SETSLOT", m.slot, "NODE", id)
	for _, node := range m.cluster.Nodes {
		if node != m.to {
			do(m.t, node, "CLUSTER", "SETSLOT", m.slot, "NODE", id)
		}
	}
	m.from, m.to = m.to, m.from
}

func TestSlotMigratesWhileHeldAndAwaited(t *testing.T) {
	t.Parallel()
	c := testserver.StartCluster(t)
	d := redistest.Cluster(c)
	const lease = 2 * time.Second
	a, b := processOn(t, redisstore.New(d.Client(t, nil)), lease), newProcess(t, d)
	m := newMigration(t, c, key)

	for _, mode := range []lock.Mode{lock.Write, lock.Read} {
		first, err := a.acquire(key, mode)
		must(t, err)
		entered := b.queue(key)

		// Renewals must get through on either side.
		m.begin()
		want(t, b.try("{lock:"+key+"}same slot"), lock.ErrUnavailable)
		m.moveKeys()
		time.Sleep(lease * 6 / 10)
		m.finish()
		time.Sleep(lease / 2)

		must(t, release(first))
		second := entered()
		if token(second) <= token(first) {
			t.Errorf("the token went from %d to %d", token(first), token(second))
		}
		must(t, release(second))
	}
	wantPromptHandOver(t, a, b, key)
	wantNothingLeft(t, d)
}

func TestSlotsMigrateUnderLoad(t *testing.T) {
	t.Parallel()
	c := testserver.StartCluster(t)
	d := redistest.Cluster(c)
	keys := []string{"{hot}1", "{hot}2", "{hot}3"}
	tr := startTraffic(t, d, keys) // no call may fail
	m := newMigration(t, c, keys[0])
	for range 10 {
		m.begin()
		m.moveKeys()
		m.finish()
		tr.awaitProgress()
	}
	tr.stop()
	wantNothingLeft(t, d)
}

// Redis drops a slot's subscribers whenever the slot is assigned, even to the
// node that has it.
func TestDroppedSubscriptionIsRestored(t *testing.T) {
	t.Parallel()
	c := testserver.StartCluster(t)
	d := redistest.Cluster(c)
	a, b := newProcess(t, d), newProcess(t, d)
	m := newMigration(t, c, "{hot}")
	// A waiter that stays keeps the subscription from being made anew.
	hold := a.hold("{hot}long")
	entered := b.queue("{hot}long")
	wantPromptHandOver(t, a, b, "{hot}short")

	do(t, m.from, "CLUSTER", "SETSLOT", m.slot, "NODE", do(t, m.from, "CLUSTER", "MYID"))
	wantPromptHandOver(t, a, b, "{hot}short")
	must(t, release(hold))
	entered()
}

func TestShardFailsOver(t *testing.T) {
	t.Parallel()
	c := testserver.StartCluster(t)
	d := redistest.Cluster(c)
	primary := newMigration(t, c, "{hot}").from
	replica := c.AddReplica(t, primary)
	a, b := newProcess(t, d), newProcess(t, d)
	hold := a.hold("{hot}held")
	tr := startTraffic(t, d, []string{"{hot}1", "{hot}2", "{hot}3"}, lock.ErrUnavailable, lock.ErrLost)

	// A takeover asks nobody, so for a moment the shard has two primaries.
	for range 3 {
		do(t, replica, "CLUSTER", "FAILOVER", "TAKEOVER")
		replica.AwaitReplicas(t, 1)
		primary, replica = replica, primary
		tr.awaitProgress()
	}
	tr.stop()
	want(t, b.try("{hot}held"), lock.ErrBusy)
	must(t, release(hold))
	must(t, b.try("{hot}held"))
}

func TestSilentShardHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	c := testserver.StartCluster(t)
	p := newProcess(t, redistest.Cluster(c))
	keyOn := map[*testserver.Redis]string{}
	for i := 0; len(keyOn) < len(c.Nodes); i++ {
		keyOn[newMigration(t, c, strconv.Itoa(i)).from] = fmt.Sprint(i)
	}
	must(t, p.try(keyOn[c.Nodes[0]]))

	c.Nodes[0].Pause(t)
	want(t, p.try(keyOn[c.Nodes[0]]), lock.ErrUnavailable)
	must(t, p.try(keyOn[c.Nodes[1]]))
	must(t, p.try(keyOn[c.Nodes[2]]))
}
