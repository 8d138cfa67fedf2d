//go:build interop

package redisson

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/test/interop/internal/java"
	"github.com/lockgen/lockgen/test/redis/redistest"
	"github.com/lockgen/lockgen/test/testserver"
)

// Java names a lock by its whole Redis key.
const prefix = "lock:"

const patience = 20 * time.Second

// A pair is a Go service and a Java service on one deployment.
type pair struct {
	redis redistest.Deployment
	store *redisstore.Store
	locks *lock.Manager
	java  *java.Peer
}

func TestStandalone(t *testing.T) {
	t.Parallel()
	testPair(t, redistest.Lone(testserver.StartRedis(t)), "single")
}

func TestCluster(t *testing.T) {
	t.Parallel()
	testPair(t, redistest.Cluster(testserver.StartCluster(t)), "cluster")
}

func testPair(t *testing.T, d redistest.Deployment, kind string) {
	store := redisstore.New(d.Client(t, nil), redisstore.WithRedisson())
	p := &pair{d, store, lock.NewManager(store), java.Start(t, kind, d.Nodes[0].Addr)}
	_ = t.Run("ExcludeEachOther", p.excludeEachOther) && // a failure leaves Java in mid-command
		t.Run("ForceEachOtherOut", p.forceEachOtherOut) &&
		t.Run("LeaveReadWriteLocksAlone", p.leaveReadWriteLocksAlone) &&
		t.Run("WakeEachOther", p.wakeEachOther) &&
		t.Run("ShareACounter", p.shareACounter(4, 2)) &&
		t.Run("OneJavaThreadAmongMany", p.shareACounter(1, 8))
}

func (p *pair) acquire(t *testing.T, key string, mode lock.Mode, wait time.Duration) (*lock.Hold, error) {
	return p.locks.Acquire(t.Context(), lock.Call{Name: "interop", Key: key, Mode: mode, Permits: 2, Wait: wait, Lease: lock.Watchdog})
}

func (p *pair) hold(t *testing.T, key string, mode lock.Mode) *lock.Hold {
	t.Helper()
	hold, err := p.acquire(t, key, mode, patience)
	want(t, err, nil)
	return hold
}

func release(hold *lock.Hold) (err error) {
	hold.Release(&err)
	return err
}

func want(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func (p *pair) excludeEachOther(t *testing.T) {
	for _, key := range []string{"order:1", "order:{1}", "订单:1"} {
		for _, mode := range []lock.Mode{lock.Write, lock.Read, lock.Permit} {
			hold := p.hold(t, key, mode)
			p.java.Send(t, "try", prefix+key)
			p.java.Expect(t, false)
			want(t, release(hold), nil)

			p.java.Do(t, "try", prefix+key)
			p.java.Do(t, "try", prefix+key) // re-enters
			p.java.Do(t, "unlock", prefix+key)
			_, err := p.acquire(t, key, mode, 100*time.Millisecond)
			want(t, err, lock.ErrBusy)
			p.java.Do(t, "unlock", prefix+key)
		}
	}
}

func (p *pair) forceEachOtherOut(t *testing.T) {
	const key = "stuck"
	hold := p.hold(t, key, lock.Write)
	p.java.Do(t, "force", prefix+key)
	want(t, release(hold), lock.ErrLost)

	p.java.Do(t, "try", prefix+key)
	state, err := p.store.Lock(t.Context(), key)
	want(t, err, nil)
	if len(state.Holders) != 1 || state.Holders[0].LeaseLeft <= 0 {
		t.Fatalf("Java's lock is described as %+v", state)
	}
	if held, err := p.store.Evict(t.Context(), key, state.Holders[0].Owner); err != nil || !held {
		t.Fatalf("Evict = %v, %v", held, err)
	}
	want(t, release(p.hold(t, key, lock.Write)), nil)
}

// An RReadWriteLock is not shared, but Go must not walk into one or delete it.
func (p *pair) leaveReadWriteLocksAlone(t *testing.T) {
	const key = "catalogue"
	p.java.Do(t, "write", prefix+key)
	for _, mode := range []lock.Mode{lock.Write, lock.Read} {
		_, err := p.acquire(t, key, mode, 100*time.Millisecond)
		want(t, err, lock.ErrBusy)
	}
}

// Without a message Java would sleep for the 30 s of the lease, and Go until
// its next beat, 250 ms on average.
func (p *pair) wakeEachOther(t *testing.T) {
	const asleep = 70 * time.Millisecond
	for _, key := range []string{"wake:1", "wake:{1}"} {
		var toJava, toGo []time.Duration
		hold := p.hold(t, key, lock.Write)
		for range 9 {
			p.java.Send(t, "lock", prefix+key)
			time.Sleep(asleep)
			start := time.Now()
			want(t, release(hold), nil)
			p.java.Expect(t, true)
			toJava = append(toJava, time.Since(start))

			entered := make(chan error, 1)
			go func() {
				var err error
				hold, err = p.acquire(t, key, lock.Write, patience)
				entered <- err
			}()
			time.Sleep(asleep)
			start = time.Now()
			p.java.Do(t, "unlock", prefix+key)
			want(t, <-entered, nil)
			toGo = append(toGo, time.Since(start))
		}
		want(t, release(hold), nil)

		for side, times := range map[string][]time.Duration{"Java": toJava, "Go": toGo} {
			slices.Sort(times)
			median := times[len(times)/2]
			t.Logf("%s woke for %q after a median of %v, and at most %v", side, key, median, slices.Max(times))
			if median > 100*time.Millisecond {
				t.Errorf("%s is slow to wake", side)
			}
		}
	}
}

// Each side reads a counter, pauses and writes it back, as often as it can.
// Go has two processes.
func (p *pair) shareACounter(javaThreads, goroutinesEach int) func(*testing.T) {
	return func(t *testing.T) {
		const key, period = "shared", 4 * time.Second
		counter := "counter:" + t.Name()
		client := p.redis.Client(t, nil)
		increment := func(ctx context.Context) error {
			seen, err := client.Get(ctx, counter).Int64()
			if err != nil && !errors.Is(err, redis.Nil) {
				return err
			}
			time.Sleep(time.Millisecond)
			return client.Set(ctx, counter, seen+1, 0).Err()
		}

		p.java.Send(t, "count", prefix+key, counter, fmt.Sprint(javaThreads), fmt.Sprint(period.Milliseconds()))
		end := time.Now().Add(period)
		var goTurns atomic.Int64
		var callers sync.WaitGroup
		for range 2 {
			locks := lock.NewManager(redisstore.New(p.redis.Client(t, nil), redisstore.WithRedisson()))
			for range goroutinesEach {
				callers.Go(func() {
					for ; time.Now().Before(end); goTurns.Add(1) {
						if err := locks.Do(t.Context(), key, increment, lock.Wait(patience)); err != nil {
							t.Error(err)
							return
						}
					}
				})
			}
		}
		callers.Wait()
		javaTurns, err := strconv.ParseInt(p.java.Answer(t), 10, 64)
		want(t, err, nil)

		total, err := client.Get(t.Context(), counter).Int64()
		want(t, err, nil)
		t.Logf("Go had %d turns and Java %d", goTurns.Load(), javaTurns)
		if lost := goTurns.Load() + javaTurns - total; lost != 0 {
			t.Errorf("%d updates were lost", lost)
		}
		if min(goTurns.Load(), javaTurns) < total/10 {
			t.Error("one side got under a tenth of the turns")
		}
	}
}
