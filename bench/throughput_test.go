package bench

import (
	"context"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A client is one instance of a service, with connections of its own.
type client struct {
	call  func(ctx context.Context, u *user) error
	close func()
}

// A user is one goroutine that makes calls in a loop.
type user struct {
	number  int
	random  *rand.Rand
	sleeper sleeper
	work    time.Duration
	inside  []atomic.Int32 // per key, shared by all users
	faults  *atomic.Int64
}

// hold is a body that checks that it has its keys to itself.
func (u *user) hold(keys ...int) {
	for _, key := range keys {
		if u.inside[key].Add(1) != 1 {
			u.faults.Add(1)
		}
	}
	u.sleeper.sleep(u.work)
	for _, key := range keys {
		u.inside[key].Add(-1)
	}
}

// maxKeys is the number of keys of the widest workload.
const maxKeys = 10_000

// throughput is a contender that is judged by its calls a second alone.
func throughput(name string, baseline bool, open func(tb testing.TB, addr string) client) contender {
	return contender{name: name, peer: baseline, measure: func(tb testing.TB, w workload, addr string, d time.Duration) result {
		var clients []client
		for range w.instances {
			c := open(tb, addr)
			defer c.close()
			clients = append(clients, c)
		}
		w.count(tb, clients, d/10) // connects, and loads scripts
		runtime.GC()
		return w.count(tb, clients, d)
	}}
}

// count has every user call in a loop for d.
func (w workload) count(tb testing.TB, clients []client, d time.Duration) result {
	var calls, faults atomic.Int64
	var running sync.WaitGroup
	inside, began := make([]atomic.Int32, maxKeys), time.Now()
	ctx, cancel := context.WithTimeout(context.Background(), d+time.Minute)
	defer cancel()
	for i := range len(clients) * w.callers {
		running.Go(func() {
			u := &user{i, rand.New(rand.NewPCG(uint64(i), 0)), newSleeper(tb), w.body, inside, &faults}
			defer u.sleeper.close()
			for time.Since(began) < d {
				if err := clients[i%len(clients)].call(ctx, u); err != nil {
					tb.Error(err)
					return
				}
				calls.Add(1)
			}
		})
	}
	running.Wait()
	return result{PerSecond: float64(calls.Load()) / time.Since(began).Seconds(), Faults: faults.Load()}
}

// compare prints the calls a second of ours and of its baseline, and their ratio beside the target.
func compare(b *testing.B, w workload, addr string, ratio float64, contenders ...contender) {
	b.Run(w.name, func(b *testing.B) {
		standings := race(b, w, delayed(b, addr, w.rtt), contenders)
		printTable(w, standings, perSecond)
		printVerdict(target{perSecond, ratio, true}, standings)
	})
}
