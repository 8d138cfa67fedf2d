package deployments

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/runtime/storetest/faultnet"
	"github.com/lockgen/lockgen/test/redis/redistest"
	"github.com/lockgen/lockgen/test/testserver"
)

func TestRestartWithoutDataHasNoSecondHolder(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		snapshot, cutOff bool
		lease            time.Duration
	}{
		"empty":           {lease: lock.Watchdog},
		"a fixed lease":   {lease: time.Hour},
		"from a snapshot": {lease: lock.Watchdog, snapshot: true},
		"holder cut off":  {lease: lock.Watchdog, cutOff: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testserver.StartRedis(t, testserver.RedisVolatile())
			d, link := redistest.Lone(server), faultnet.NewLink()
			a, earlier := processOn(t, redisstore.New(d.Client(t, link.Dial)), time.Minute), newProcess(t, d)
			must(t, earlier.try("warm-up"))
			if c.snapshot {
				do(t, server, "SAVE")
			}
			first, err := a.Acquire(t.Context(), lock.Call{Keys: []string{key, "other"}, Wait: patience, Lease: c.lease})
			must(t, err)

			if c.cutOff {
				link.Cut()
			}
			server.Kill(t)
			server.Restart(t)
			// One process is new, and loads its scripts. The other has seen the old server a moment ago.
			alive := make(chan bool, 2)
			for key, p := range map[string]*process{key: newProcess(t, d), "other": earlier} {
				go func() {
					second, err := p.acquire(key, lock.Write)
					alive <- first.Context().Err() == nil
					if err != nil || token(second) <= token(first) {
						t.Errorf("after token %d: %v", token(first), err)
					}
				}()
			}
			x, y := <-alive, <-alive
			if x || y {
				t.Error("safety violation: the key has two live holders")
			}
			want(t, release(first), lock.ErrLost)
		})
	}
}

func TestRestartWithAnAppendOnlyFileKeepsEverything(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	d := redistest.Lone(server)
	a, b := newProcess(t, d), newProcess(t, d)
	hold := a.hold(key)
	a.wantCharged("1", true)
	server.Kill(t)
	time.Sleep(2 * time.Second)
	server.Restart(t)
	want(t, b.try(key), lock.ErrBusy)
	b.wantCharged("1", false)
	must(t, release(hold))
}

func TestStalledServerWithoutDataKeepsItsHolders(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t, testserver.RedisVolatile())
	hold := newProcess(t, redistest.Lone(server)).hold(key)
	server.Pause(t)
	time.Sleep(4 * time.Second)
	server.Resume(t)
	time.Sleep(time.Second)
	must(t, release(hold))
}

func TestNewServerServesItsFirstCall(t *testing.T) {
	t.Parallel()
	d := redistest.Lone(testserver.StartRedis(t, testserver.RedisVolatile()))
	start := time.Now()
	must(t, newProcess(t, d).Do(t.Context(), key, func(context.Context) error { return nil }, lock.Wait(0)))
	if took := time.Since(start); took > 2*time.Second+slack {
		t.Errorf("the first call took %v", took)
	}
	wantPromptHandOver(t, newProcess(t, d), newProcess(t, d), key)
}

func TestLoneServerRestoredFromABackup(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t, testserver.RedisVolatile())
	d := redistest.Lone(server)
	running := newProcess(t, d)
	must(t, running.try(key))
	backup := exec.Command(testserver.Program(t, "redis-cli"), "-p", fmt.Sprint(server.Port), "--rdb", filepath.Join(server.Dir, "dump.rdb"))
	if out, err := backup.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	must(t, running.try(key))
	server.Kill(t)
	server.Restart(t)
	must(t, newProcess(t, d).try(key))
	must(t, running.try(key))
}

// A supervisor is quicker than the sentinels, and the replicas copy the primary's loss.
func TestPrimaryRestartsBeforeItIsReplaced(t *testing.T) {
	t.Parallel()
	for _, snapshot := range []bool{false, true} {
		t.Run(fmt.Sprint("snapshot ", snapshot), func(t *testing.T) {
			t.Parallel()
			s := testserver.StartSentinel(t, 1, time.Minute, testserver.RedisVolatile())
			d := redistest.Sentinel(s)
			a := newProcess(t, d)
			must(t, a.try("warm-up"))
			if snapshot {
				do(t, s.Primary, "SAVE")
			}
			a.hold(key) // it finds out at its renewal in 10 s

			s.Primary.Kill(t)
			s.Primary.Restart(t)
			want(t, newProcess(t, d).try(key), lock.ErrUnavailable, "restarted", "grants resume in")
			s.Primary.AwaitReplicas(t, 1)
			want(t, newProcess(t, d).try(key), lock.ErrUnavailable, "restarted", "grants resume in")
		})
	}
}

// The server may get a replica, and then restart: its holders no longer watch it,
// and it waits only 30 s for them.
func TestLongLeaseIsConfirmedOnAServerWithoutData(t *testing.T) {
	t.Parallel()
	p := newProcess(t, redistest.Lone(testserver.StartRedis(t, testserver.RedisVolatile())))
	grant, err := p.store.Claim(driver.Request{Key: key, Lease: time.Hour}).Acquire(t.Context())
	if err != nil || grant.Length > 30*time.Second {
		t.Errorf("the holder may count on %v (%v)", grant.Length, err)
	}
}

func TestRecordsNeedADurableServer(t *testing.T) {
	t.Parallel()
	d := redistest.Lone(testserver.StartRedis(t, testserver.RedisVolatile()))
	p, fixes := newProcess(t, d), []string{"appendonly", "lock.WithRecords", "WithRecordLossRisk"}
	charged, err := p.pay("1")
	want(t, err, lock.ErrRefused, fixes...)
	if charged {
		t.Error("the body ran")
	}
	_, err = idempotency.Issue(t.Context(), p.Manager, time.Hour)
	want(t, err, lock.ErrRefused, fixes...)

	p = newProcess(t, d, redisstore.WithRecordLossRisk())
	wantPaidOnce(t, p, p)
	p = newProcess(t, redistest.Lone(testserver.StartReplicated(t, 1, testserver.RedisVolatile()).Primary))
	wantPaidOnce(t, p, p)
}
