package redis_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/storetest/referee"
	"github.com/lockgen/lockgen/test/testserver"
)

var seeds = flag.Uint64("seeds", 8, "how many seeds TestSimulation runs")

// TestSimulation runs the real manager, store and scripts on a simulated clock,
// over a network that loses, delays and repeats requests, replies and messages.
func TestSimulation(t *testing.T) {
	client := testserver.StartRedis(t, testserver.RedisVolatile()).Client(t)
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			server := serveScripts(t, client)
			synctest.Test(t, func(t *testing.T) { simulate(t, seed, server) })
		})
	}
}

const (
	simulatedLease = 3 * time.Second
	stormLasts     = 60 * time.Second
)

func simulate(t *testing.T, seed uint64, server scriptServer) {
	net := newNetwork(t, seed, server)
	defer net.close()
	judge := referee.New(t)
	calmAt := time.Now().Add(stormLasts)
	time.AfterFunc(stormLasts, net.calm)

	var callers sync.WaitGroup
	var waited atomic.Int64
	for p := range uint64(5) {
		link := net.join(p)
		locks := lock.NewManager(link.store, lock.WithWatchdogLease(simulatedLease), lock.WithLogger(slog.New(slog.DiscardHandler)))
		dies := p == 0
		if dies {
			time.AfterFunc(stormLasts/2, link.die)
		}
		for c := range uint64(2) {
			random := rand.New(rand.NewPCG(seed, 100+2*p+c))
			callers.Go(func() {
				for time.Now().Before(calmAt) {
					randomCall(t, random, locks, judge, &waited)
				}
				if dies {
					return
				}
				// What is still on its way takes effect, and then one lease passes.
				time.Sleep(time.Until(calmAt) + maxDelay + 2*simulatedLease)
				if err := locks.Do(t.Context(), "k", func(context.Context) error { return nil }, lock.Wait(time.Second)); err != nil {
					t.Errorf("no progress after the faults ended: %v", err)
				}
			})
		}
	}
	callers.Wait()
	if judge.Bodies() < 30 || waited.Load() < 10 {
		t.Errorf("only %d bodies ran, %d of them after a wait", judge.Bodies(), waited.Load())
	}
}

func randomCall(t *testing.T, random *rand.Rand, locks *lock.Manager, judge *referee.Referee, waited *atomic.Int64) {
	upTo := func(d time.Duration) time.Duration { return 1 + time.Duration(random.Int64N(int64(d))) }
	time.Sleep(upTo(300 * time.Millisecond))

	mode, body, opts := lock.Write, upTo(20*time.Millisecond), []lock.CallOption{lock.Wait(upTo(15 * time.Second))}
	switch random.IntN(10) {
	case 0, 1:
		mode, opts = lock.Read, append(opts, lock.Shared())
	case 2:
		opts = append(opts, lock.Lease(time.Second))
	}
	if random.IntN(8) == 0 {
		body = upTo(simulatedLease)
	}
	ctx, cancel := context.WithTimeout(t.Context(), upTo(30*time.Second))
	defer cancel()

	asked := time.Now()
	err := locks.Do(ctx, "k", func(ctx context.Context) error {
		if time.Since(asked) > 10*time.Millisecond {
			waited.Add(1)
		}
		defer judge.Enter(ctx, "k", mode)()
		time.Sleep(body)
		return nil
	}, opts...)
	if errors.Is(err, lock.ErrRefused) {
		t.Error(err)
	}
}
