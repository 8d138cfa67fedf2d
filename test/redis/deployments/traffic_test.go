package deployments

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/redisstore"
	"github.com/lockgen/lockgen/runtime/storetest/referee"
	"github.com/lockgen/lockgen/test/redis/redistest"
)

// traffic is processes that fight over a few keys before a referee.
type traffic struct {
	t       *testing.T
	referee *referee.Referee
	entries [3]atomic.Int64 // per process
	failed  atomic.Int64
	stop    func()
}

// startTraffic fails the test for any error of a call but the tolerated ones.
func startTraffic(t *testing.T, d redistest.Deployment, keys []string, tolerated ...error) *traffic {
	tr := &traffic{t: t, referee: referee.New(t)}
	var stopped atomic.Bool
	var callers sync.WaitGroup
	for i := range tr.entries {
		p := processOn(t, redisstore.New(d.Client(t, nil)), 3*time.Second)
		for j := range 4 {
			random := rand.New(rand.NewPCG(uint64(i), uint64(j)))
			callers.Go(func() {
				for !stopped.Load() {
					err := tr.call(p, keys[random.IntN(len(keys))], random)
					if err == nil {
						tr.entries[i].Add(1)
						continue
					}
					if !slices.ContainsFunc(tolerated, func(kind error) bool { return errors.Is(err, kind) }) {
						t.Errorf("a call failed: %v", err)
						return
					}
					tr.failed.Add(1)
					time.Sleep(10 * time.Millisecond)
				}
			})
		}
	}
	tr.stop = sync.OnceFunc(func() {
		stopped.Store(true)
		callers.Wait()
		t.Logf("%d bodies ran, and %d calls failed", tr.referee.Bodies(), tr.failed.Load())
	})
	t.Cleanup(tr.stop)
	tr.awaitProgress()
	return tr
}

func (tr *traffic) call(p *process, key string, random *rand.Rand) error {
	mode, options := lock.Write, []lock.CallOption{lock.Wait(patience)}
	if random.IntN(5) == 0 {
		mode, options = lock.Read, append(options, lock.Shared())
	}
	// Most bodies are short, for many grants. Some are long enough to still be
	// running when a new primary starts to grant.
	length := time.Duration(random.IntN(5)) * time.Millisecond
	if random.IntN(20) == 0 {
		length = 300 * time.Millisecond
	}
	return p.Do(context.Background(), key, func(ctx context.Context) error {
		defer tr.referee.Enter(ctx, key, mode)()
		time.Sleep(length)
		return nil
	}, options...)
}

// awaitProgress waits until every process has got through several more calls
// than it could have had under way.
func (tr *traffic) awaitProgress() {
	tr.t.Helper()
	var goals [len(tr.entries)]int64
	for i := range goals {
		goals[i] = tr.entries[i].Load() + 6
	}
	eventually(tr.t, func() error {
		for i, goal := range goals {
			if tr.entries[i].Load() < goal {
				return fmt.Errorf("process %d gets no more locks", i)
			}
		}
		return nil
	})
}
