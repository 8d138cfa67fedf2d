//go:build go1.26

package storetest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/storetest/referee"
)

// A crowd is a set of callers in several processes, whose bodies a referee watches.
type crowd struct {
	w         *world
	referee   *referee.Referee
	processes []*process
}

func (w *world) crowd(processes int) *crowd {
	c := &crowd{w: w, referee: referee.New(w)}
	for range processes {
		c.processes = append(c.processes, w.process())
	}
	return c
}

// run has each caller take its turns, with a seeded source of its own.
func (c *crowd) run(callers, turns int, turn func(*process, *rand.Rand) error) {
	var running sync.WaitGroup
	for i := range callers {
		running.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(i)))
			for range turns {
				if err := turn(c.processes[i%len(c.processes)], random); err != nil {
					c.w.Errorf("a call under load: %v", err)
					return
				}
			}
		})
	}
	running.Wait()
}

func (c *crowd) call(ctx context.Context, p *process, mode driver.Mode, keys ...string) error {
	return p.Do(ctx, keys[0], func(ctx context.Context) error {
		for _, key := range slices.Compact(keys) {
			defer c.referee.Enter(ctx, key, mode)()
		}
		time.Sleep(200 * time.Microsecond)
		return nil
	}, lock.AlsoKeys(keys[1:]...), inMode(mode), lock.Wait(2*waitLimit))
}

// callAndCancel cancels at any time from 10 µs to 80 ms, so that whatever the
// speed of the store, some calls end in each of their steps.
func (c *crowd) callAndCancel(p *process, random *rand.Rand, mode driver.Mode, keys ...string) error {
	delay := 10 * time.Microsecond << random.IntN(13)
	ctx, cancel := context.WithTimeout(p.ctx, delay+time.Duration(random.Int64N(int64(delay))))
	defer cancel()
	if err := c.call(ctx, p, mode, keys...); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil
}

func randomMode(random *rand.Rand) driver.Mode {
	if random.IntN(4) == 0 {
		return driver.Read
	}
	return driver.Write
}

func contendersExcludeEachOther(w *world) {
	const callers, turns = 9, 20
	c := w.crowd(3)
	c.run(callers, turns, func(p *process, random *rand.Rand) error {
		return c.call(p.ctx, p, randomMode(random), key)
	})
	if ran := c.referee.Bodies(); ran != callers*turns {
		w.Errorf("%d bodies ran, want %d", ran, callers*turns)
	}
}

func busyProcessStarvesNobody(w *world) {
	c := w.crowd(2)
	greedy, modest := c.processes[0], c.processes[1]
	var done atomic.Bool
	defer done.Store(true)
	for range 8 {
		greedy.waiting.Go(func() {
			for !done.Load() {
				if err := c.call(greedy.ctx, greedy, driver.Write, key); err != nil && !done.Load() {
					w.Errorf("a call of the busy process: %v", err)
					return
				}
			}
		})
	}
	for range 5 {
		time.Sleep(20 * time.Millisecond)
		start := time.Now()
		w.must("a call beside a busy process", c.call(modest.ctx, modest, driver.Write, key))
		w.within("a call beside a busy process", start, 5*time.Second)
	}
}

func randomCancels(w *world) {
	keys := []string{"a", "b", "c", "d"}
	c := w.crowd(2)
	c.run(8, 125, func(p *process, random *rand.Rand) error {
		return c.callAndCancel(p, random, randomMode(random), keys[random.IntN(len(keys))])
	})
	for _, key := range keys {
		c.processes[0].wantFreeSoon(key)
	}
}

func crossedLists(w *world) {
	lists := [][]string{{"a", "b"}, {"b", "a"}, {"a", "a"}}
	c := w.crowd(3)
	c.run(6, 30, func(p *process, random *rand.Rand) error {
		list := slices.Clone(lists[random.IntN(len(lists))])
		if random.IntN(2) == 0 {
			return c.callAndCancel(p, random, driver.Write, list...)
		}
		return c.call(p.ctx, p, driver.Write, list...)
	})
}

func releaseRacesRenewal(w *world) {
	c := w.crowd(1)
	c.run(4, 125, func(p *process, random *rand.Rand) error {
		key := fmt.Sprint(key, random.Int())
		claim := p.store.Claim(driver.Request{Key: key, Lease: longLease})
		if _, err := claim.Acquire(p.ctx); err != nil {
			return err
		}
		var renewing sync.WaitGroup
		renewing.Go(func() { p.renew(claim) })
		time.Sleep(time.Duration(random.IntN(200)) * time.Microsecond)
		err := claim.Release(p.ctx)
		renewing.Wait()
		// A renewal that came second must not have brought the key back.
		return errors.Join(err, p.isFree(key))
	})
}

func manyHeldKeys(w *world) {
	const keys = 300
	a := w.process()
	for i := range keys {
		a.hold(fmt.Sprint(key, i))
	}
	if n, stacks := w.goroutines(); n > keys/10 {
		w.Errorf("%d held keys take %d goroutines:\n%s", keys, n, stacks)
	}
	if !w.hasInspector() {
		return
	}
	if listed := len(w.allLocks()); listed != keys {
		w.Errorf("AllLocks lists %d of %d held keys", listed, keys)
	}
}
